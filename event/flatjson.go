package event

import "bytes"

// ParseFlat sets the fields that it finds, and requires none. It reads JSON as nearly every producer writes it:
// one line of known names, plain strings and decimals. That takes a third of the time of a full decoder. It
// is not ok for anything else, or for any fault, which the full decoder then names.
func (cs Columns[T]) ParseFlat(data []byte, event *T) (ok bool) {
	next := 0
	for separator := byte('{'); len(data) > 1 && data[0] == separator; separator = ',' {
		c, rest := cs.cutMember(data[1:], &next)
		if c == nil {
			return false
		}
		data = skipSpace(rest)
		size := c.setFlat(event, data)
		if size == 0 {
			return false
		}
		if data = data[size:]; string(data) == "}" {
			return true
		}
	}
	return false
}

// cutMember splits a column's name off the start of data. It is nil for any other text. See [Columns.find] for next.
func (cs Columns[T]) cutMember(data []byte, next *int) (c *Column[T], rest []byte) {
	data = skipSpace(data)
	if *next < len(cs) {
		c = &cs[*next]
		if expected := c.member[len(","):]; hasPrefix(data, expected) {
			*next++
			return c, data[len(expected):]
		}
	}
	name, rest := cutName(data)
	return cs.find(name, next), rest
}

// setFlat reads the value that data starts with, and returns its size, or 0 if it is not plain and sound.
func (c *Column[T]) setFlat(event *T, data []byte) (size int) {
	if c.kind == flagsKind && hasPrefix(data, "[]") {
		return len("[]")
	}
	if number, size := leadingDecimal(data); size > 0 && setNumber(c.Field(event), number) {
		return size
	}
	text, size := flatValue(data)
	if text != nil && c.Set(event, text) != nil {
		return 0
	}
	return size
}

// setNumber reports whether a field takes a number as it is.
func setNumber(field Value, number float64) bool {
	switch field := field.(type) {
	case *Float:
		*field = FloatOf(number)
	case *Money:
		*field = Dollars(number)
	case *Int:
		*field = IntOf(int64(number))
		return float64(field.Value) == number
	default:
		return false
	}
	return true
}

func hasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}

// cutName splits "name": off the start of data. The name is nil if that is not there.
func cutName(data []byte) (name, rest []byte) {
	if len(data) == 0 || data[0] != '"' {
		return nil, nil
	}
	end := 1 + bytes.IndexByte(data[1:], '"')
	if end == 0 || end+1 == len(data) || data[end+1] != ':' {
		return nil, nil
	}
	return data[1:end], data[end+2:]
}

func skipSpace(data []byte) []byte {
	if len(data) > 0 && data[0] == ' ' {
		return data[1:]
	}
	return data
}

// flatValue returns the text of the value that data starts with, nil for a null, and
// its size in bytes, 0 if it is not a plain one.
func flatValue(data []byte) (text []byte, size int) {
	if len(data) == 0 {
		return nil, 0
	}
	switch data[0] {
	case '"':
		end := 1 + unescapedBytes(data[1:])
		if !hasPrefix(data[end:], `"`) {
			return nil, 0
		}
		return data[1:end], end + 1
	case 'n':
		size = sizeOfWord(data, "null")
		return nil, size
	case 't':
		size = sizeOfWord(data, "true")
	case 'f':
		size = sizeOfWord(data, "false")
	default:
		size = sizeOfDecimal(data)
	}
	return data[:size], size
}

func sizeOfWord(data []byte, word string) int {
	if !hasPrefix(data, word) {
		return 0
	}
	return len(word)
}

func sizeOfDecimal(data []byte) int {
	start := sizeOfWord(data, "-")
	_, end := readDigits(data, start, 0)
	if end == start || data[start] == '0' && end > start+1 {
		return 0
	}
	if _, fraction := readDigits(data, end+1, 0); fraction > end+1 && data[end] == '.' {
		return fraction
	}
	return end
}

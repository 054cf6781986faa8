package event

import "bytes"

// ParseFlat sets the fields that it finds, and requires none. It reads JSON as nearly every producer writes it:
// one line of known names, plain strings and decimals. That takes a third of the time of a full decoder. It
// is not ok for anything else, or for any fault, which the full decoder then names.
func (cs Columns[T]) ParseFlat(data []byte, event *T) (ok bool) {
	next := 0
	for separator := byte('{'); len(data) > 1 && data[0] == separator; separator = ',' {
		name, rest := cutName(skipSpace(data[1:]))
		c := cs.find(name, &next)
		if c == nil {
			return false
		}
		data = skipSpace(rest)
		text, size := flatValue(data)
		if c.kind == flagsKind && bytes.HasPrefix(data, []byte("[]")) {
			size = len("[]")
		}
		if size == 0 || text != nil && c.Set(event, text) != nil {
			return false
		}
		if data = data[size:]; string(data) == "}" {
			return true
		}
	}
	return false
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
		for i, c := range data[1:] {
			if c == '"' {
				return data[1 : i+1], i + 2
			} else if c < ' ' || c == '\\' {
				break
			}
		}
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
	if len(data) < len(word) || string(data[:len(word)]) != word {
		return 0
	}
	return len(word)
}

func sizeOfDecimal(data []byte) int {
	pastDigits := func(i int) int {
		for i < len(data) && data[i]-'0' <= 9 {
			i++
		}
		return i
	}
	start := sizeOfWord(data, "-")
	end := pastDigits(start)
	if end == start || data[start] == '0' && end > start+1 {
		return 0
	}
	if fraction := pastDigits(end + 1); fraction > end+1 && data[end] == '.' {
		return fraction
	}
	return end
}

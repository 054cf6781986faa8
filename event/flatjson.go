package event

import "bytes"

// parseFlat reads JSON as nearly every producer writes it: one line of known names,
// plain strings and decimals. That takes a third of the time of a full decoder. It
// is not ok for anything else, or for any fault, which the full decoder then names.
func (cs Columns[T]) parseFlat(data []byte, event *T) (ok bool) {
	next := 0
	for separator := byte('{'); len(data) > 1 && data[0] == separator; separator = ',' {
		data = skipSpace(data[1:])
		// Producers mostly keep our order, so the search starts after the last hit.
		var c *Column[T]
		for tried := 0; c == nil; tried++ {
			if tried == len(cs) {
				return false
			} else if next == len(cs) {
				next = 0
			}
			if name := cs[next].member[1:]; len(data) > len(name) && string(data[:len(name)]) == name {
				c, data = &cs[next], skipSpace(data[len(name):])
			}
			next++
		}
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

package decode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-faster/jx"
)

// SetJSON adds the fields of one JSON object. It also takes the bare NaN and Infinity that Python writes,
// which no JSON library does.
func (r *Record) SetJSON(value []byte) error { return r.SetJSONText(string(value)) }

// SetJSONText is [Record.SetJSON] for a string, whose memory the fields share.
func (r *Record) SetJSONText(text string) error {
	s := jsonScanner{rest: strings.TrimPrefix(text, "\ufeff"), into: r}
	if !s.object("", 0) {
		return fmt.Errorf("not a JSON object: %s", quote(strings.TrimSpace(text)))
	}
	if s.skipSpace(); s.rest != "" {
		return errors.New("more follows the JSON object: send one object a record")
	}
	return nil
}

func quote(text string) string {
	const most = 40
	if len(text) > most {
		return fmt.Sprintf("%q…", text[:most])
	}
	return fmt.Sprintf("%q", text)
}

// An object that lies deeper than this, or has a longer path, stays one value, as a list does.
const deepest, longestPath = 8, 256

// jsonScanner's methods report whether what they read was sound.
type jsonScanner struct {
	rest string
	into *Record
}

func (s *jsonScanner) skipSpace() {
	for len(s.rest) > 0 && (s.rest[0] == ' ' || s.rest[0] == '\n' || s.rest[0] == '\t' || s.rest[0] == '\r') {
		s.rest = s.rest[1:]
	}
}

func (s *jsonScanner) next() byte {
	if s.skipSpace(); s.rest == "" {
		return 0
	}
	return s.rest[0]
}

func (s *jsonScanner) take(c byte) bool {
	if s.next() != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *jsonScanner) object(path string, depth int) bool {
	if !s.take('{') {
		return false
	}
	if s.take('}') {
		return true
	}
	for {
		name, ok := s.text()
		if !ok || !s.take(':') || !s.value(s.into.path(path, name), depth) {
			return false
		}
		if !s.take(',') {
			return s.take('}')
		}
	}
}

func (s *jsonScanner) value(path string, depth int) (ok bool) {
	var cell string
	switch s.next() {
	case '"':
		cell, ok = s.text()
	case '{':
		if depth < deepest && len(path) < longestPath && path != connectSchema {
			return s.object(path, depth+1)
		}
		cell, ok = s.nested()
	case '[':
		cell, ok = s.nested()
	default:
		cell, ok = s.word()
	}
	s.into.Add(path, cell)
	return ok
}

func (s *jsonScanner) text() (string, bool) {
	if s.next() != '"' {
		return "", false
	}
	escaped := false
	for i := 1; i < len(s.rest) && s.rest[i] >= ' '; i++ {
		switch s.rest[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			quoted := s.rest[:i+1]
			s.rest = s.rest[i+1:]
			if !escaped {
				return quoted[1:i], true
			}
			text, err := jx.DecodeStr(quoted).Str()
			return text, err == nil
		}
	}
	return "", false
}

// nested returns a list or an object as it is written. Only its brackets and strings are checked.
func (s *jsonScanner) nested() (string, bool) {
	start := s.rest
	for depth := 0; s.rest != ""; {
		switch s.rest[0] {
		case '"':
			if _, ok := s.text(); !ok {
				return "", false
			}
			continue
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if s.rest = s.rest[1:]; depth == 0 {
			return start[:len(start)-len(s.rest)], true
		}
	}
	return "", false
}

func (s *jsonScanner) word() (string, bool) {
	end, numeric := 0, true
	for ; end < len(s.rest) && s.rest[end] > ' ' && s.rest[end] != ',' && s.rest[end] != '}'; end++ {
		c := s.rest[end]
		numeric = numeric && (c-'0' <= 9 || c == '.' || c == '-' || c == '+' || c|0x20 == 'e')
	}
	word := s.rest[:end]
	s.rest = s.rest[end:]
	switch word {
	case "null", "NaN":
		return "", true
	case "true", "false", "Infinity", "-Infinity":
		return word, true
	}
	return word, numeric && word != ""
}

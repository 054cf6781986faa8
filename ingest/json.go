package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tipstream/tipstream/event/decode"
)

// readJSON reads objects that are rows, whether one a line, in an array, or spread over lines.
func readJSON(text *bufio.Reader, m *matcher, yield func(*record) bool) error {
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start = bytes.TrimSpace(start)
	firstLine, _, _ := bytes.Cut(start, []byte("\n"))
	var first jsonRecord
	if first.set(1, string(firstLine)); first.fault == nil {
		if _, err := m.layoutOf(first.names); err == nil && !pandasColumns.Match(start) {
			return readJSONLines(text, yield)
		}
	}
	switch err := otherShape(start); {
	case socrataStart.Match(start):
		return readSocrata(text, yield)
	case err != nil:
		return err
	case start[0] == '[' || string(bytes.TrimSpace(firstLine)) == "{":
		return readJSONObjects(text, yield)
	}
	return readJSONLines(text, yield)
}

// readJSONLines reads one object a line, so a damaged one spoils only itself.
func readJSONLines(text io.Reader, yield func(*record) bool) error {
	in := newLines(text)
	var r jsonRecord
	for line, ok := in.read(); ok; line, ok = in.read() {
		if blank(line) {
			continue
		}
		if r.set(in.number, line); !yield(&r.record) {
			return nil
		}
	}
	return in.err()
}

// readJSONObjects reads objects in an array, or one after another. Its "lines" count the objects.
func readJSONObjects(text io.Reader, yield func(*record) bool) error {
	var splitter objectSplitter
	objects := bufio.NewScanner(text)
	objects.Buffer(make([]byte, 64<<10), MaxRowBytes)
	objects.Split(splitter.split)
	var r jsonRecord
	for objects.Scan() {
		if r.set(r.line+1, objects.Text()); !yield(&r.record) {
			return nil
		}
	}
	err := objects.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("it is over the limit of %d bytes", MaxRowBytes)
	}
	if err != nil {
		return fmt.Errorf("object %d of the JSON array: %w", r.line+1, err)
	}
	return nil
}

// objectSplitter finds where objects end by their braces. A JSON library would refuse Python's NaN.
type objectSplitter struct{ inArray bool }

func (s *objectSplitter) split(data []byte, atEOF bool) (advance int, object []byte, err error) {
	for start, c := range data {
		switch {
		case c == '{':
			if length := objectLength(data[start:]); length > 0 {
				return start + length, data[start : start+length], nil
			} else if atEOF {
				return 0, nil, io.ErrUnexpectedEOF
			}
			return start, nil, nil
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c != ',' && c > ' ':
			return 0, nil, fmt.Errorf("%q stands where an object should", c)
		}
	}
	if atEOF && s.inArray {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return len(data), nil, nil
}

// objectLength returns 0 if the object does not end within the data.
func objectLength(data []byte) int {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '{' && !quoted:
			depth++
		case c == '}' && !quoted:
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// jsonRecord is a record whose fields are read as those of an event are.
type jsonRecord struct {
	record
	fields decode.Record
}

func (r *jsonRecord) set(line int, object string) {
	r.fields.Reset()
	r.record = record{line: line, text: object}
	if r.fields.SetJSONText(object) != nil {
		r.fault = errors.New("not one JSON object")
	}
	r.names, r.cells = r.fields.Names, r.fields.Cells
}

// rowLimit fails once a decoder has read far more than a row without finishing one.
type rowLimit struct {
	io.Reader
	read int
}

func (l *rowLimit) reset() { l.read = 0 }

func (l *rowLimit) Read(p []byte) (int, error) {
	const ahead = 4096 // A decoder may have read this much of the next row.
	if l.read > MaxRowBytes {
		return 0, fmt.Errorf("it is over the limit of %d bytes", MaxRowBytes)
	}
	n, err := l.Reader.Read(p[:min(len(p), ahead)])
	l.read += n
	return n, err
}

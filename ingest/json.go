package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// readJSONLines reads one object a line.
func readJSONLines(text io.Reader, yield func(*record) bool) error {
	in := newLines(text)
	var r record
	for line, ok := in.read(); ok; line, ok = in.read() {
		if blank(line) {
			continue
		}
		if r.setObject(in.number, line); !yield(&r) {
			return nil
		}
	}
	return in.err()
}

// readJSONArray reads an array of objects. Its "lines" count the objects.
func readJSONArray(text io.Reader, yield func(*record) bool) error {
	limited := &rowLimit{Reader: text}
	decoder := json.NewDecoder(limited)
	_, err := decoder.Token()
	var r record
	for err == nil && decoder.More() {
		var object json.RawMessage
		if err = decoder.Decode(&object); err == nil {
			limited.reset()
			if r.setObject(r.line+1, string(bytes.TrimSpace(object))); !yield(&r) {
				return nil
			}
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err != nil {
		return fmt.Errorf("object %d of the JSON array: %w", r.line+1, err)
	}
	return nil
}

func (r *record) setObject(line int, object string) {
	r.empty()
	r.line, r.text = line, object
	d := jx.DecodeStr(object)
	err := d.Obj(func(d *jx.Decoder, name string) (err error) {
		var cell string
		switch d.Next() {
		case jx.String:
			cell, err = d.Str()
		case jx.Null:
			err = d.Null()
		default:
			var raw jx.Raw
			raw, err = d.Raw()
			cell = string(raw)
		}
		r.names, r.cells = append(r.names, name), append(r.cells, cell)
		return err
	})
	if err != nil || d.Skip() != io.EOF { //nolint:errorlint // A wrapped EOF is a second value, cut short.
		r.fault = errors.New("not one JSON object")
	}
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

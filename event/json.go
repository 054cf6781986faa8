package event

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// AppendJSON appends an event as one JSON object with every column, but for those of [OwnColumns] that are null.
func (cs Columns[T]) AppendJSON(b []byte, event *T) []byte { return cs.appendJSON(b, event, true) }

// AppendSparseJSON is like [Columns.AppendJSON], but leaves out null fields.
func (cs Columns[T]) AppendSparseJSON(b []byte, event *T) []byte {
	return cs.appendJSON(b, event, false)
}

func (cs Columns[T]) appendJSON(b []byte, event *T, withNulls bool) []byte {
	start := len(b)
	for i := range cs {
		if field := cs[i].Field(event); !field.Null() {
			b = appendJSONValue(append(b, cs[i].member...), field)
		} else if withNulls && !cs[i].sparse {
			b = append(append(b, cs[i].member...), "null"...)
		}
	}
	if len(b) == start {
		return append(b, "{}"...)
	}
	b[start] = '{' // over the first comma
	return append(b, '}')
}

func appendJSONValue(b []byte, field Value) []byte {
	switch field := field.(type) {
	case *Text:
		return appendJSONString(b, string(*field))
	case *Time, *ID:
		return append(field.AppendTo(append(b, '"')), '"')
	case *Flags:
		b = append(b, '[')
		for i, flag := range *field {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendJSONString(b, flag)
		}
		return append(b, ']')
	default:
		return field.AppendTo(b)
	}
}

func appendJSONString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			w := jx.Writer{Buf: b} // which costs an allocation
			w.Str(s)
			return w.Buf
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// ParseJSON replaces an event with the one in a JSON object that has our own names. Unknown fields are
// ignored, and a number may come as a string. The error names the field.
func (cs Columns[T]) ParseJSON(data []byte, event *T) error {
	if err := cs.parseJSON(data, event); err != nil {
		return err
	}
	return cs.Check(event)
}

func (cs Columns[T]) parseJSON(data []byte, event *T) error {
	var zero T
	*event = zero
	if len(data) > MaxRecordBytes {
		return fmt.Errorf("record of %d bytes is over the limit of %d", len(data), MaxRecordBytes)
	}
	if data = bytes.TrimSpace(data); len(data) == 0 {
		return errors.New("empty record")
	}
	if cs.ParseFlat(data, event) {
		return nil
	}
	*event = zero
	return cs.parseAny(data, event)
}

func (cs Columns[T]) parseAny(data []byte, event *T) error {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	var badField error
	next := 0
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		if c := cs.find(name, &next); c != nil {
			return c.readJSON(d, event, &badField)
		}
		return d.Skip()
	})
	switch {
	case badField != nil:
		return badField
	case err != nil:
		return fmt.Errorf("not a JSON object: %s", quote(data))
	case d.Skip() != io.EOF: //nolint:errorlint // A wrapped EOF is a second value, cut short.
		return errors.New("more follows the JSON object: send one object a record")
	}
	return nil
}

// find returns the named column, or nil. Producers mostly keep our order, so the
// search starts at next, which it leaves after the hit.
func (cs Columns[T]) find(name []byte, next *int) *Column[T] {
	for range cs {
		if *next == len(cs) {
			*next = 0
		}
		c := &cs[*next]
		if *next++; c.Name == string(name) {
			return c
		}
	}
	return nil
}

// readJSON reads one value. Broken JSON is its error; a value that is sound
// JSON but wrong for the column is also stored in badField.
func (c *Column[T]) readJSON(d *jx.Decoder, event *T, badField *error) (err error) {
	var text []byte
	switch found := d.Next(); found {
	case jx.Null:
		return d.Null()
	case jx.String:
		text, err = d.StrBytes()
	case jx.Array, jx.Object:
		if c.kind == flagsKind && found == jx.Array {
			return d.Arr(func(d *jx.Decoder) error { return c.readJSON(d, event, badField) })
		}
		if c.kind != attributesKind {
			*badField = &FieldError{c.Name, fmt.Errorf("an %s is not a single value", found)}
			return *badField
		}
		text, err = d.Raw()
	default:
		text, err = d.Raw()
	}
	if err != nil {
		return err
	}
	*badField = c.Set(event, text)
	return *badField
}

package event

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"unsafe"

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
		c := &cs[i]
		if field := c.in(unsafe.Pointer(event)); !c.kind.null(field) {
			b = c.kind.appendJSON(append(b, c.member...), field)
		} else if withNulls {
			b = append(b, c.nullMember...)
		}
	}
	if len(b) == start {
		return append(b, "{}"...)
	}
	b[start] = '{' // over the first comma
	return append(b, '}')
}

// appendJSON appends a field that is not null.
func (k kind) appendJSON(b []byte, field unsafe.Pointer) []byte {
	switch k {
	case textKind:
		return appendJSONString(b, *(*string)(field))
	case intKind:
		return (*Int)(field).AppendTo(b)
	case moneyKind:
		return (*Money)(field).AppendTo(b)
	case timeKind, idKind:
		return append(k.at(field).AppendTo(append(b, '"')), '"')
	case flagsKind:
		return appendJSONStrings(b, *(*Flags)(field))
	default:
		return k.at(field).AppendTo(b)
	}
}

func appendJSONStrings(b []byte, list []string) []byte {
	b = append(b, '[')
	for i, s := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendJSONString(b, s)
	}
	return append(b, ']')
}

func appendJSONString(b []byte, s string) []byte {
	if unescapedBytes(s) < len(s) {
		w := jx.Writer{Buf: b} // which costs an allocation
		w.Str(s)
		return w.Buf
	}
	return append(append(append(b, '"'), s...), '"')
}

// unescapedBytes counts the bytes at the start of a text that a JSON string holds as they are.
func unescapedBytes[Bytes string | []byte](text Bytes) (count int) {
	const eachByte = 0x0101010101010101
	for ; count+8 <= len(text); count += 8 {
		word := binary.LittleEndian.Uint64([]byte(text[count : count+8]))
		// A subtraction borrows from the top bit of a byte that is a control character, a quote or a backslash.
		borrows := (word - eachByte*' ') | ((word ^ eachByte*'"') - eachByte) | ((word ^ eachByte*'\\') - eachByte)
		if found := borrows &^ word & (eachByte * 0x80); found != 0 {
			return count + bits.TrailingZeros64(found)/8
		}
	}
	for count < len(text) && text[count] >= ' ' && text[count] != '"' && text[count] != '\\' {
		count++
	}
	return count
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

package event

import (
	"bytes"
	"unsafe"
)

// Column is one named field of an event of type T.
type Column[T any] struct {
	Name     string
	Required bool

	place
	tag        byte      // see [Column.Tagged]
	member     string    // how it starts in a JSON object, after a comma
	nullMember string    // all that the object has of it where it is null
	codes      spellings // nil unless the field is a code
}

// NewColumn returns the column of a field, which must lie within the event itself.
func NewColumn[T any](name string, field func(*T) Value) Column[T] {
	event := new(T)
	return Column[T]{place: placeOf(event, field(event))}.named(name)
}

func (c Column[T]) named(name string) Column[T] {
	c.Name, c.member = name, `,"`+name+`":`
	c.nullMember = c.member + "null"
	return c
}

// Field returns the column's field in an event.
func (c *Column[T]) Field(event *T) Value { return c.kind.at(c.in(unsafe.Pointer(event))) }

// Set parses text into the column's field. Blank text leaves it as it is, and
// a code takes our spelling. The error names the column.
func (c *Column[T]) Set(event *T, text []byte) error {
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return nil
	}
	field := c.Field(event)
	if c.codes != nil {
		if ours, ok := c.codes.find(text); ok {
			*field.(*Text) = Text(ours)
			return nil
		}
	}
	if err := field.Parse(text); err != nil {
		return &FieldError{c.Name, err}
	}
	return nil
}

// FieldError is a value that its column cannot hold.
type FieldError struct {
	Column string
	Err    error
}

func (e *FieldError) Error() string { return e.Column + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

// Columns lists the fields of an event of type T, in the order of its output.
type Columns[T any] []Column[T]

// Index returns the position of the named column, or -1.
func (cs Columns[T]) Index(name string) int {
	for i := range cs {
		if cs[i].Name == name {
			return i
		}
	}
	return -1
}

// Only returns the named columns, in that order. It panics if one is not there.
func (cs Columns[T]) Only(names ...string) Columns[T] {
	only := make(Columns[T], len(names))
	for i, name := range names {
		only[i] = cs[cs.Index(name)]
	}
	return only
}

// MissingError is the name of a required field that is null.
type MissingError string

func (e MissingError) Error() string { return string(e) + " is missing" }

// ErrNoMedallion is the fault that the report on quality counts.
const ErrNoMedallion = MissingError("medallion")

// Check names the first required field that is null.
func (cs Columns[T]) Check(event *T) error {
	for i := range cs {
		if cs[i].Required && cs[i].Field(event).Null() {
			return MissingError(cs[i].Name)
		}
	}
	return nil
}

func required[T any](name string, field func(*T) Value) Column[T] {
	c := NewColumn(name, field)
	c.Required = true
	return c
}

// sparse returns a column that JSON leaves out where it is null.
func sparse[T any](name string, field func(*T) Value) Column[T] {
	c := NewColumn(name, field)
	c.nullMember = ""
	return c
}

func code[T any](name string, codes spellings, field func(*T) Value) Column[T] {
	c := NewColumn(name, field)
	c.codes = codes
	return c
}

// lift turns the columns of a part into columns of the whole that holds it.
func lift[Part, Whole any](columns Columns[Part], part func(*Whole) *Part) Columns[Whole] {
	lifted := make(Columns[Whole], len(columns))
	for i, c := range columns {
		lifted[i] = Column[Whole](c)
		lifted[i].place = NewColumn(c.Name, func(w *Whole) Value { return c.Field(part(w)) }).place
	}
	return lifted
}

func optional[T any](columns Columns[T]) Columns[T] {
	for i := range columns {
		columns[i].Required = false
	}
	return columns
}

func prefixed[T any](prefix string, columns Columns[T]) Columns[T] {
	for i := range columns {
		columns[i] = columns[i].named(prefix + columns[i].Name)
	}
	return columns
}

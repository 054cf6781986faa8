package event

import (
	"github.com/tipstream/tipstream/internal/codec"
)

// A packed event is each field that is not null, as its column's tag and its value, and then a zero.
// Checkpoints hold this form, and ids and digests are made of it. So a tag never changes its meaning:
// a new column takes a number that its list has never used.
const endTag = 0

// Tagged returns the column with the number, from 1 on, that stands for it in a packed event.
func (c Column[T]) Tagged(tag byte) Column[T] {
	c.tag = tag
	return c
}

// numbered tags a list that joins others, whose own tags would clash, by position.
// What it packs must not outlive the process.
func numbered[T any](columns Columns[T]) Columns[T] {
	for i := range columns {
		columns[i].tag = byte(i + 1)
	}
	return columns
}

// withTag returns the column that has a tag, or nil.
func (cs Columns[T]) withTag(tag byte) *Column[T] {
	// Most lists are in the order of their tags.
	if i := int(tag) - 1; i < len(cs) && cs[i].tag == tag {
		return &cs[i]
	}
	for i := range cs {
		if cs[i].tag == tag {
			return &cs[i]
		}
	}
	return nil
}

// Pack appends an event in a compact form. It panics on a column that has no tag.
func (cs Columns[T]) Pack(b []byte, event *T) []byte {
	for i := range cs {
		c := &cs[i]
		if c.tag == endTag {
			panic("event: the column " + c.Name + " has no tag to be packed with")
		}
		if field := c.Field(event); !field.Null() {
			b = field.pack(append(b, c.tag))
		}
	}
	return append(b, endTag)
}

// Unpack sets the fields that [Columns.Pack] wrote, leaves the others as they
// are, and returns what follows. Text fields share memory with packed.
//
// It trusts its input. What was stored must pass [Columns.CheckPacked] first.
func (cs Columns[T]) Unpack(packed string, event *T) (rest string) {
	for packed[0] != endTag {
		packed = cs.withTag(packed[0]).Field(event).unpack(packed[1:])
	}
	return packed[1:]
}

// CheckPacked returns an error unless packed is one event that is safe to unpack and to write.
func (cs Columns[T]) CheckPacked(packed []byte) error {
	r := codec.NewReader(packed)
	cs.skipPacked(r)
	return r.End()
}

func (cs Columns[T]) skipPacked(r *codec.Reader) {
	for tag := r.Byte(); tag != endTag; tag = r.Byte() {
		if c := cs.withTag(tag); c != nil {
			c.kind.skipPacked(r)
		} else {
			r.UnknownTag("field", int64(tag))
		}
	}
}

func (k kind) skipPacked(r *codec.Reader) {
	switch k {
	case textKind, flagsKind, attributesKind:
		r.Block()
	case intKind, moneyKind:
		r.Int()
	case floatKind:
		r.Float()
	case boolKind:
		r.Byte()
	case idKind:
		r.Raw(len(ID{}))
	case timeKind:
		if !unpackTime(r.Int()).possible() {
			r.Damaged("a time is not one that the clocks can show")
		}
	}
}

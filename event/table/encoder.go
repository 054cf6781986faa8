package table

import (
	"cmp"

	"github.com/tipstream/tipstream/event"
)

// encoder adds one column of each batch to the file's columns.
type encoder interface {
	encode(v *vector, rows int)
}

// orderedEncoder is that of a column with bounds.
type orderedEncoder interface {
	// summary counts the nulls of the finished row groups, and gives their least and greatest value.
	summary() (nulls int64, ends *vector)
}

// newEncoder returns the encoder of a kind of field, which takes its columns from nextChunk.
func newEncoder(field event.Value, nextChunk func(values) *chunk) encoder {
	list := func(withoutElements byte) *listEncoder {
		texts := newTexts()
		return &listEncoder{nextChunk(texts), texts, withoutElements}
	}
	switch field.(type) {
	case *event.Text:
		return newScalarEncoder(newTexts(), nextChunk, func(v *vector) *[]string { return &v.texts })
	case *event.Float:
		return newScalarEncoder(newNumbers[float64](), nextChunk, func(v *vector) *[]float64 { return &v.floats })
	case *event.Bool:
		bools := &booleans{}
		return &boolEncoder{nextChunk(bools), bools}
	case *event.ID:
		ids := &hexIDs{}
		return &idEncoder{nextChunk(ids), ids}
	case *event.Flags:
		return list(emptyLevel)
	case *event.Attributes:
		return &mapEncoder{names: list(nullLevel), values: list(nullLevel)}
	default:
		return newScalarEncoder(newNumbers[int64](), nextChunk, func(v *vector) *[]int64 { return &v.integers })
	}
}

// scalarEncoder encodes numbers, times or text.
type scalarEncoder[V cmp.Ordered] struct {
	chunk    *chunk
	values   *scalars[V]
	valuesOf func(*vector) *[]V
}

func newScalarEncoder[V cmp.Ordered](s *scalars[V], nextChunk func(values) *chunk, of func(*vector) *[]V) encoder {
	return &scalarEncoder[V]{nextChunk(s), s, of}
}

func (e *scalarEncoder[V]) encode(v *vector, rows int) {
	values := *e.valuesOf(v)
	e.chunk.addRows(v.defined[:rows], len(values))
	e.values.add(values)
}

func (e *scalarEncoder[V]) summary() (nulls int64, ends *vector) {
	ends = new(vector)
	*e.valuesOf(ends) = e.values.ofFile
	return e.chunk.nullsInFile, ends
}

type boolEncoder struct {
	chunk  *chunk
	values *booleans
}

func (e *boolEncoder) encode(v *vector, rows int) {
	e.chunk.addRows(v.defined[:rows], len(v.integers))
	e.values.add(v.integers)
}

type idEncoder struct {
	chunk  *chunk
	values *hexIDs
}

func (e *idEncoder) encode(v *vector, rows int) {
	e.chunk.addRows(v.defined[:rows], len(v.ids))
	e.values.add(v.ids)
}

// The definition levels of a list or a map that has no elements.
const nullLevel, emptyLevel = 0, 1

// listEncoder encodes lists of text.
type listEncoder struct {
	chunk           *chunk
	values          *scalars[string]
	withoutElements byte // the level of such a row
}

func (e *listEncoder) encode(v *vector, _ int) {
	for _, length := range v.integers {
		e.chunk.addList(int(length), e.withoutElements)
	}
	e.values.add(v.texts)
}

func (e *listEncoder) add(list []string) {
	e.chunk.addList(len(list), e.withoutElements)
	e.values.add(list)
}

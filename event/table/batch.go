package table

import (
	"iter"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/tipstream/tipstream/event"
)

// BatchRows is how many rows a [Batch] holds.
const BatchRows = 512

// Batch holds some rows as columns. It is worth reusing.
type Batch[T any] struct {
	columns event.Columns[T]
	vectors []vector // one for each column
	rows    int

	// With the vectors sorted by type, gathering a row makes no choice but whether a field is null.
	texts  []source[string] // and attributes
	ints   []source[event.Int]
	moneys []source[event.Money]
	times  []source[event.Time]
	bools  []source[event.Bool]
	floats []source[event.Float]
	ids    []source[event.ID]
	lists  []source[event.Flags]
}

// vector is one column of a batch. Its values are those that are not null, as Parquet takes them.
type vector struct {
	integers []int64 // also cents, microseconds, 0 or 1 for booleans, and the lengths of lists
	floats   []float64
	texts    []string // also the elements of lists
	ids      []event.ID
	defined  [BatchRows]byte // 1 for a row that is not null
}

// init starts the slices at a size that doubles to no power of two. Those are aligned alike, and so
// would compete for a few lines of the CPU's cache as a row is added to them all.
func (v *vector) init() {
	const capacity = 9
	v.integers = make([]int64, 0, capacity)
	v.floats = make([]float64, 0, capacity)
	v.texts = make([]string, 0, capacity)
}

func (v *vector) isAllNull() bool { return len(v.integers)+len(v.floats)+len(v.texts)+len(v.ids) == 0 }

func (v *vector) addInteger(row int, n int64) {
	v.integers, v.defined[row] = append(v.integers, n), 1
}

// source is where in a row the values of a vector are, as fields of type F.
type source[F any] struct {
	offset uintptr
	*vector
}

func (s source[F]) in(row unsafe.Pointer) *F { return (*F)(unsafe.Add(row, s.offset)) }

// NewBatch returns an empty batch of some columns.
func NewBatch[T any](columns event.Columns[T]) *Batch[T] {
	b := &Batch[T]{columns: columns, vectors: make([]vector, len(columns))}
	row := new(T)
	for i := range columns {
		field, v := columns[i].Field(row), &b.vectors[i]
		v.init()
		offset := reflect.ValueOf(field).Pointer() - reflect.ValueOf(row).Pointer()
		switch field.(type) {
		case *event.Text, *event.Attributes:
			b.texts = append(b.texts, source[string]{offset, v})
		case *event.Int:
			b.ints = append(b.ints, source[event.Int]{offset, v})
		case *event.Money:
			b.moneys = append(b.moneys, source[event.Money]{offset, v})
		case *event.Time:
			b.times = append(b.times, source[event.Time]{offset, v})
		case *event.Bool:
			b.bools = append(b.bools, source[event.Bool]{offset, v})
		case *event.Float:
			b.floats = append(b.floats, source[event.Float]{offset, v})
		case *event.ID:
			b.ids = append(b.ids, source[event.ID]{offset, v})
		case *event.Flags:
			b.lists = append(b.lists, source[event.Flags]{offset, v})
		}
	}
	return b
}

// Len returns the number of rows.
func (b *Batch[T]) Len() int { return b.rows }

// Full reports whether the batch has [BatchRows] rows.
func (b *Batch[T]) Full() bool { return b.rows == BatchRows }

// IsAllNull reports whether no row has a value in one of the batch's columns.
func (b *Batch[T]) IsAllNull(name string) bool { return b.vector(name).isAllNull() }

// Integers returns the values, without the nulls, of one of the batch's columns of [event.Int].
func (b *Batch[T]) Integers(name string) []int64 { return b.vector(name).integers }

// IDs is [Batch.Integers] for a column of [event.ID].
func (b *Batch[T]) IDs(name string) []event.ID { return b.vector(name).ids }

func (b *Batch[T]) vector(name string) *vector { return &b.vectors[b.columns.Index(name)] }

// Append adds a row to a batch that is not full. It keeps only the row's strings.
func (b *Batch[T]) Append(row *T) {
	if b.Full() {
		panic("table: a row was appended to a full batch")
	}
	fields, i := unsafe.Pointer(row), b.rows
	b.rows++
	for _, s := range b.texts {
		if text := *s.in(fields); text != "" {
			s.texts = append(s.texts, text)
			s.defined[i] = 1
		}
	}
	for _, s := range b.ints {
		if n := s.in(fields); n.Valid {
			s.addInteger(i, n.Value)
		}
	}
	for _, s := range b.moneys {
		if money := s.in(fields); money.Valid {
			s.addInteger(i, money.Cents)
		}
	}
	for _, s := range b.times {
		if t := s.in(fields); !t.Null() {
			s.addInteger(i, t.Seconds()*microseconds)
		}
	}
	for _, s := range b.bools {
		if truth := s.in(fields); truth.Valid {
			s.addInteger(i, bit(truth.Value))
		}
	}
	for _, s := range b.floats {
		if f := s.in(fields); f.Valid {
			s.floats = append(s.floats, f.Value)
			s.defined[i] = 1
		}
	}
	for _, s := range b.ids {
		if id := s.in(fields); !id.Null() {
			s.ids = append(s.ids, *id)
			s.defined[i] = 1
		}
	}
	for _, s := range b.lists {
		list := *s.in(fields)
		s.addInteger(i, int64(len(list)))
		s.texts = append(s.texts, list...)
	}
}

// microseconds is how many of those make a second.
const microseconds = int64(time.Second / time.Microsecond)

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// Reset empties the batch.
func (b *Batch[T]) Reset() {
	for i := range b.vectors {
		if v := &b.vectors[i]; !v.isAllNull() {
			clear(v.defined[:b.rows])
			clear(v.texts) // or they would keep their rows' memory
			v.integers, v.floats, v.texts, v.ids = v.integers[:0], v.floats[:0], v.texts[:0], v.ids[:0]
		}
	}
	b.rows = 0
}

// Rows puts rows together again as they would be read from a file. A row is valid only until the next.
func (b *Batch[T]) Rows() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		row, unread := new(T), slices.Clone(b.vectors)
		for n := range b.rows {
			*row = *new(T)
			for i := range unread {
				if unread[i].defined[n] == 1 {
					unread[i].take(b.columns[i].Field(row))
				}
			}
			if !yield(row) {
				return
			}
		}
	}
}

// take moves the vector's first value to a field.
func (v *vector) take(field event.Value) {
	switch field := field.(type) {
	case *event.Text:
		*field = event.Text(shift(&v.texts))
	case *event.Attributes:
		*field = event.Attributes(shift(&v.texts))
	case *event.Int:
		*field = event.IntOf(shift(&v.integers))
	case *event.Money:
		*field = event.Cents(shift(&v.integers))
	case *event.Time:
		*field = event.Wall(time.UnixMicro(shift(&v.integers)).UTC())
	case *event.Bool:
		*field = event.BoolOf(shift(&v.integers) == 1)
	case *event.Float:
		*field = event.FloatOf(shift(&v.floats))
	case *event.ID:
		*field = shift(&v.ids)
	case *event.Flags:
		for range shift(&v.integers) {
			*field = append(*field, shift(&v.texts))
		}
	}
}

func shift[V any](values *[]V) V {
	first := (*values)[0]
	*values = (*values)[1:]
	return first
}

package table

import (
	"cmp"
	"io"
	"unsafe"

	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/compress"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/schema"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
)

const (
	// batchRows of one column are encoded at a time, which is enough to keep its dictionary in the CPU's cache.
	batchRows = 4096
	// groupRows bounds memory: a row group is held until it is complete.
	groupRows = 64 << 10
)

// parquetWriter gathers rows into a batch for each of the file's columns. Another goroutine
// encodes those into row groups, while the next are gathered.
type parquetWriter[T any] struct {
	columns             event.Columns[T]
	gathering, encoding []batch
	rows                int
	encoder             errgroup.Group

	group file.BufferedRowGroupWriter
	file  *file.Writer
	sink  *sink
}

func newParquetWriter[T any](out io.Writer, columns event.Columns[T]) (*parquetWriter[T], error) {
	var nodes schema.FieldList
	options := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDataPageSize(64 << 10)}
	for _, column := range columns {
		field := column.Field(new(T))
		nodes = append(nodes, nodeOf(column.Name, field))
		switch field.(type) {
		case *event.ID, *event.Float, *event.Time: // whose values seldom repeat
			options = append(options, parquet.WithDictionaryFor(column.Name, false))
		}
		if _, isHash := field.(*event.ID); isHash { // whose bounds rule nothing out
			options = append(options, parquet.WithStatsFor(column.Name, false))
		}
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	sink := &sink{out: out}
	writer := file.NewParquetWriter(sink, root, file.WithWriterProps(parquet.NewWriterProperties(options...)))
	leaves := writer.Schema.NumColumns()
	return &parquetWriter[T]{
		columns:   columns,
		gathering: make([]batch, leaves),
		encoding:  make([]batch, leaves),
		file:      writer,
		sink:      sink,
	}, nil
}

// sink keeps the first error of a file from the library, which would drop it or panic.
type sink struct {
	out io.Writer
	err error
}

func (s *sink) Write(b []byte) (int, error) {
	if s.err == nil {
		_, s.err = s.out.Write(b)
	}
	return len(b), nil
}

func nodeOf(name string, field event.Value) schema.Node {
	leaf := func(logical schema.LogicalType, physical parquet.Type) schema.Node {
		return schema.Must(schema.NewPrimitiveNodeLogical(name, parquet.Repetitions.Optional, logical, physical, -1, -1))
	}
	switch field.(type) {
	case *event.Int:
		return leaf(schema.NoLogicalType{}, parquet.Types.Int64)
	case *event.Float:
		return leaf(schema.NoLogicalType{}, parquet.Types.Double)
	case *event.Money:
		return leaf(schema.NewDecimalLogicalType(14, 2), parquet.Types.Int64)
	case *event.Bool:
		return leaf(schema.NoLogicalType{}, parquet.Types.Boolean)
	case *event.Time:
		const inUTC = false // Readers then see a wall clock.
		return leaf(schema.NewTimestampLogicalType(inUTC, schema.TimeUnitMicros), parquet.Types.Int64)
	case *event.Flags:
		list := schema.Must(schema.NewGroupNode("list", parquet.Repetitions.Repeated, schema.FieldList{nodeOf("element", new(event.Text))}, -1))
		return schema.Must(schema.NewGroupNodeLogical(name, parquet.Repetitions.Optional, schema.FieldList{list}, schema.NewListLogicalType(), -1))
	case *event.Attributes:
		return mapNode(name)
	default:
		return leaf(schema.StringLogicalType{}, parquet.Types.ByteArray)
	}
}

func (w *parquetWriter[T]) Write(row *T) error {
	leaf := 0
	for i := range w.columns {
		field := w.columns[i].Field(row)
		if attributes, isMap := field.(*event.Attributes); isMap {
			addMap(&w.gathering[leaf], &w.gathering[leaf+1], *attributes)
			leaf += 2
		} else {
			w.gathering[leaf].add(field)
			leaf++
		}
	}
	if w.rows++; w.rows%batchRows != 0 {
		return nil
	}
	return w.flush(w.rows%groupRows == 0)
}

func (w *parquetWriter[T]) Close() error {
	if err := cmp.Or(w.flush(true), w.encoder.Wait()); err != nil {
		return err
	}
	err := w.file.Close()
	return cmp.Or(w.sink.err, err)
}

func (w *parquetWriter[T]) flush(endGroup bool) error {
	if err := w.encoder.Wait(); err != nil || w.sink.err != nil {
		return cmp.Or(err, w.sink.err)
	}
	w.gathering, w.encoding = w.encoding, w.gathering
	w.encoder.Go(func() error { return w.encode(endGroup) })
	return nil
}

func (w *parquetWriter[T]) encode(endGroup bool) error {
	for i := 0; i < len(w.encoding) && len(w.encoding[i].defined) > 0; i++ {
		if w.group == nil {
			w.group = w.file.AppendBufferedRowGroup()
		}
		column, err := w.group.Column(i)
		if err == nil {
			err = w.encoding[i].writeTo(column)
		}
		if err != nil {
			return err
		}
	}
	if group := w.group; endGroup && group != nil {
		w.group = nil
		return group.Close()
	}
	return nil
}

// batch is a run of one column's values, as Parquet takes them: those that are
// not null, in the slice of their type, and levels that say where they belong.
type batch struct {
	defined, repeated []int16

	texts    []parquet.ByteArray
	integers []int64
	floats   []float64
	bools    []bool
}

func (b *batch) add(field event.Value) {
	if field.Null() {
		b.defined = append(b.defined, 0)
		return
	}
	switch field := field.(type) {
	case *event.Text:
		b.addText(string(*field))
	case *event.ID:
		b.addText(field.String())
	case *event.Int:
		b.integers = append(b.integers, field.Value)
	case *event.Money:
		b.integers = append(b.integers, field.Cents)
	case *event.Time:
		b.integers = append(b.integers, field.Seconds()*1e6)
	case *event.Float:
		b.floats = append(b.floats, field.Value)
	case *event.Bool:
		b.bools = append(b.bools, field.Value)
	case *event.Flags:
		const element = 3 // the level at which the list, an entry and its text are all there
		for i, flag := range *field {
			b.addElement(flag, element, i)
		}
		if len(*field) == 0 {
			b.addNoElements(1)
		}
		return
	}
	b.defined = append(b.defined, 1)
}

// addElement adds the text at an index of a row's list or map.
func (b *batch) addElement(text string, level int16, index int) {
	b.addText(text)
	b.defined = append(b.defined, level)
	b.repeated = append(b.repeated, int16(min(index, 1)))
}

// addNoElements adds a list or a map that is null, at level 0, or empty, at level 1.
func (b *batch) addNoElements(level int16) {
	b.defined = append(b.defined, level)
	b.repeated = append(b.repeated, 0)
}

// addText shares the string's bytes, which the library only reads.
func (b *batch) addText(s string) {
	b.texts = append(b.texts, unsafe.Slice(unsafe.StringData(s), len(s)))
}

func (b *batch) writeTo(column file.ColumnChunkWriter) (err error) {
	switch column := column.(type) {
	case *file.ByteArrayColumnChunkWriter:
		_, err = column.WriteBatch(b.texts, b.defined, b.repeated)
	case *file.Int64ColumnChunkWriter:
		_, err = column.WriteBatch(b.integers, b.defined, nil)
	case *file.Float64ColumnChunkWriter:
		_, err = column.WriteBatch(b.floats, b.defined, nil)
	case *file.BooleanColumnChunkWriter:
		_, err = column.WriteBatch(b.bools, b.defined, nil)
	}
	*b = batch{b.defined[:0], b.repeated[:0], b.texts[:0], b.integers[:0], b.floats[:0], b.bools[:0]}
	return err
}

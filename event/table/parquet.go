package table

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/compress"
	"github.com/apache/arrow/go/v15/parquet/metadata"

	"github.com/tipstream/tipstream/event"
)

const (
	// pageRows of each column are compressed at a time.
	pageRows = 8 << 10
	// groupRows bounds memory: the pages of a row group are held until it is complete.
	groupRows = 64 << 10

	// magic begins and ends a Parquet file.
	magic = "PAR1"
)

// ParquetWriter writes rows, or batches of them, as a Parquet file.
//
// Arrow gives the file its structure: the schema, and the footer with its row groups and statistics.
// We fill the pages, since its column writers take three times as long, and work through every null.
type ParquetWriter[T any] struct {
	columns  event.Columns[T]
	encoders []encoder // one for each column
	chunks   []*chunk  // one for each of the file's columns, of which a map has two
	pending  *Batch[T] // rows that came singly, if any have
	maker    pageMaker

	rows, rowsInGroup, rowsInPage int64
	groups                        int16
	footer                        *metadata.FileMetaDataBuilder
	sink                          *sink
	isClosed                      bool
}

// NewParquetWriter returns a writer of the given columns.
func NewParquetWriter[T any](out io.Writer, columns event.Columns[T]) (*ParquetWriter[T], error) {
	layout, err := schemaOf(columns)
	if err != nil {
		return nil, err
	}
	w := &ParquetWriter[T]{columns: columns, sink: &sink{out: out}}
	nextChunk := func(values values) *chunk {
		w.chunks = append(w.chunks, &chunk{column: layout.Column(len(w.chunks)), values: values})
		return w.chunks[len(w.chunks)-1]
	}
	for _, column := range columns {
		w.encoders = append(w.encoders, newEncoder(column.Field(new(T)), nextChunk))
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd))
	w.footer = metadata.NewFileMetadataBuilder(layout, properties, nil)
	_, _ = io.WriteString(w.sink, magic) // The sink keeps the error.
	return w, nil
}

// Rows returns how many rows the writer has been given.
func (w *ParquetWriter[T]) Rows() int64 { return w.rows }

// Write adds a row.
func (w *ParquetWriter[T]) Write(row *T) error {
	if w.pending == nil {
		w.pending = NewBatch(w.columns)
	}
	w.pending.Append(row)
	w.rows++
	if w.pending.Full() {
		return w.encodePending()
	}
	return nil
}

// WriteBatch adds the rows of a batch, which may then be reused. It must have the writer's columns,
// in their order, and may have others between them.
func (w *ParquetWriter[T]) WriteBatch(batch *Batch[T]) error {
	if err := w.encodePending(); err != nil {
		return err
	}
	w.rows += int64(batch.rows)
	return w.encode(batch)
}

func (w *ParquetWriter[T]) encodePending() error {
	if w.pending == nil || w.pending.rows == 0 {
		return nil
	}
	defer w.pending.Reset()
	return w.encode(w.pending)
}

func (w *ParquetWriter[T]) encode(batch *Batch[T]) error {
	next := 0
	for i := range w.columns {
		skipped := batch.columns[next:].Index(w.columns[i].Name)
		if skipped < 0 {
			return fmt.Errorf("a batch lacks the column %s", w.columns[i].Name)
		}
		w.encoders[i].encode(&batch.vectors[next+skipped], batch.rows)
		next += skipped + 1
	}
	w.rowsInPage += int64(batch.rows)
	w.rowsInGroup += int64(batch.rows)
	switch {
	case w.rowsInGroup >= groupRows:
		return w.endGroup()
	case w.rowsInPage >= pageRows:
		return w.endPages()
	}
	return w.sink.err
}

func (w *ParquetWriter[T]) endPages() error {
	for _, c := range w.chunks {
		if err := c.endPage(&w.maker); err != nil {
			return err
		}
	}
	w.rowsInPage = 0
	return nil
}

func (w *ParquetWriter[T]) endGroup() error {
	if err := w.endPages(); err != nil || w.rowsInGroup == 0 {
		return err
	}
	group := w.footer.AppendRowGroup()
	group.SetNumRows(int(w.rowsInGroup))
	var uncompressed int64
	for _, c := range w.chunks {
		description := group.NextColumnChunk()
		if err := c.writeTo(w.sink, description, &w.maker); err != nil {
			return err
		}
		uncompressed += description.Contents().MetaData.TotalUncompressedSize
	}
	if err := group.Finish(uncompressed, w.groups); err != nil {
		return err
	}
	w.groups++
	w.rowsInGroup = 0
	return w.sink.err
}

// Close writes what is left. It does not close the file.
func (w *ParquetWriter[T]) Close() error {
	if w.isClosed {
		return w.sink.err
	}
	w.isClosed = true
	if err := w.encodePending(); err != nil {
		return err
	}
	if err := w.endGroup(); err != nil {
		return err
	}
	footer, err := w.footer.Finish()
	if err != nil {
		return err
	}
	length, err := footer.WriteTo(w.sink, nil)
	if err != nil {
		return err
	}
	_, _ = w.sink.Write(slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(length)), []byte(magic)))
	return w.sink.err
}

// Statistics describes the values of one column of a file.
type Statistics struct {
	Nulls int64
	// Least and Greatest are nil if all are null. If one is NaN, so are they.
	Least, Greatest event.Value
}

// Statistics describes a column of numbers, times or text, once the writer is closed.
func (w *ParquetWriter[T]) Statistics(name string) (_ Statistics, ok bool) {
	i := w.columns.Index(name)
	if i < 0 {
		return Statistics{}, false
	}
	ordered, ok := w.encoders[i].(orderedEncoder)
	if !ok {
		return Statistics{}, false
	}
	nulls, ends := ordered.summary()
	statistics := Statistics{Nulls: nulls}
	if !ends.isAllNull() {
		statistics.Least, statistics.Greatest = w.columns[i].Field(new(T)), w.columns[i].Field(new(T))
		ends.take(statistics.Least)
		ends.take(statistics.Greatest)
	}
	return statistics, true
}

// sink counts the bytes of a file, and keeps its first error.
type sink struct {
	out     io.Writer
	written int64
	err     error
}

func (s *sink) Write(b []byte) (int, error) {
	if s.err == nil {
		_, s.err = s.out.Write(b)
	}
	s.written += int64(len(b))
	return len(b), nil
}

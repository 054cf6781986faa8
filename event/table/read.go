package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/pqarrow"

	"github.com/tipstream/tipstream/event"
)

// ReadParquet reads a file that this package wrote, in this release or an earlier
// one. A row is valid only during the call to visit.
func ReadParquet[T any](path string, columns event.Columns[T], visit func(*T) error) error {
	return readParquet(path, columns, false, visit)
}

// ReadParquetColumns is like [ReadParquet], but leaves other columns unread.
func ReadParquetColumns[T any](path string, columns event.Columns[T], visit func(*T) error) error {
	return readParquet(path, columns, true, visit)
}

func readParquet[T any](path string, columns event.Columns[T], only bool, visit func(*T) error) error {
	parquet, err := file.OpenParquetFile(path, false)
	if err != nil {
		return err
	}
	defer parquet.Close()
	reader, err := pqarrow.NewFileReader(parquet, pqarrow.ArrowReadProperties{BatchSize: 4096}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	var leaves []int // nil for all
	for i := range parquet.MetaData().Schema.NumColumns() {
		if only && columns.Index(parquet.MetaData().Schema.Column(i).ColumnPath()[0]) >= 0 {
			leaves = append(leaves, i)
		}
	}
	batches, err := reader.GetRecordReader(context.Background(), leaves, nil)
	if err != nil {
		return err
	}
	defer batches.Release()
	var places []int
	for _, field := range batches.Schema().Fields() {
		if places = append(places, columns.Index(field.Name)); places[len(places)-1] < 0 {
			return fmt.Errorf("its column %s is of a newer release", field.Name)
		}
	}
	var read int64
	for batches.Next() {
		batch := batches.Record()
		for i := range int(batch.NumRows()) {
			var row T
			for c, column := range batch.Columns() {
				if column.IsValid(i) {
					setValue(columns[places[c]].Field(&row), column, i)
				}
			}
			if err := visit(&row); err != nil {
				return err
			}
		}
		read += batch.NumRows()
	}
	// Arrow 15 can end early without an error.
	if err := batches.Err(); read != parquet.NumRows() || err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("only %d of its %d rows could be read: %w", read, parquet.NumRows(), cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return nil
}

func setValue(field event.Value, column arrow.Array, i int) {
	switch field := field.(type) {
	case *event.Text:
		*field = event.Text(column.(*array.String).Value(i))
	case *event.ID:
		_ = field.Parse([]byte(column.(*array.String).Value(i))) // We wrote it.
	case *event.Int:
		*field = event.IntOf(column.(*array.Int64).Value(i))
	case *event.Float:
		*field = event.FloatOf(column.(*array.Float64).Value(i))
	case *event.Money:
		*field = event.Cents(int64(column.(*array.Decimal128).Value(i).LowBits()))
	case *event.Bool:
		*field = event.BoolOf(column.(*array.Boolean).Value(i))
	case *event.Time:
		*field = event.Wall(time.UnixMicro(int64(column.(*array.Timestamp).Value(i))).UTC())
	case *event.Flags:
		list := column.(*array.List)
		for at, end := list.ValueOffsets(i); at < end; at++ {
			*field = append(*field, list.ListValues().(*array.String).Value(int(at)))
		}
	}
}

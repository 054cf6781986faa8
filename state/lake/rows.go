package lake

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/state/storage"
)

// errDamaged means that a data file was fetched, and is not one that we can read.
var errDamaged = errors.New("it cannot be read")

// ReadRows reads some columns of one of [Table.Files]. A row is valid only during the call to visit.
func ReadRows[T any](ctx context.Context, address string, columns event.Columns[T], visit func(*T) error) error {
	return readWith(ctx, address, table.ReadParquetFrom[T], columns, visit)
}

func readRows[T any](t *Table, logged string, columns event.Columns[T], visit func(*T) error) error {
	return ReadRows(t.ctx, t.filePath(logged), columns, visit)
}

type parquetReader[T any] func(table.File, string, event.Columns[T], func(*T) error) error

func readWith[T any](
	ctx context.Context, address string, read parquetReader[T], columns event.Columns[T], visit func(*T) error,
) error {
	file, err := storage.Open(ctx, address)
	if err != nil {
		return err
	}
	defer file.Close()
	watched := &watchedFile{File: file}
	var stopped error
	err = read(watched, address, columns, func(row *T) error {
		if stopped = ctx.Err(); stopped == nil {
			stopped = visit(row)
		}
		return stopped
	})
	switch {
	case err == nil || stopped != nil:
		return err
	case watched.failure != nil:
		return watched.failure
	}
	return fmt.Errorf("%s: %w: %w", address, errDamaged, err)
}

// watchedFile keeps the failure of a read, which the Parquet library may pass off as damage.
type watchedFile struct {
	storage.File
	failure error
}

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) && offset >= 0 {
		f.failure = err
	}
	return n, err
}

// recoverDamage turns the library's panic on a damaged file into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
}

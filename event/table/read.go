package table

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/event"
)

// ReadParquet reads some columns of a file that this package wrote, or that
// another program has rewritten. A column that the file lacks is taken from its
// folders, as in "payment_type=CRD/part-0.parquet", or else is null. A row is
// valid only during the call to visit.
func ReadParquet[T any](path string, columns event.Columns[T], visit func(*T) error) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	return ReadParquetFrom(io.NewSectionReader(source, 0, info.Size()), path, columns, visit)
}

// File is a file that is open for reading, wherever it is.
type File interface {
	io.ReaderAt
	Size() int64
}

// ReadParquetFrom is [ReadParquet] for an open file. Its name gives its folders.
func ReadParquetFrom[T any](source File, name string, columns event.Columns[T], visit func(*T) error) error {
	return readParquet(source, name, columns, false, visit)
}

// ReadParquetWhole is like [ReadParquetFrom], but refuses a file that has other columns, which a copy would lose.
func ReadParquetWhole[T any](source File, name string, columns event.Columns[T], visit func(*T) error) error {
	return readParquet(source, name, columns, true, visit)
}

func readParquet[T any](source File, name string, columns event.Columns[T], whole bool, visit func(*T) error) error {
	reader := rowReader[T]{columns: columns}
	defer reader.closeGroup()
	if err := reader.open(source, name, whole); err != nil {
		return err
	}
	var row T
	for read := range reader.file.NumRows() {
		if err := reader.read(&row); err != nil {
			return fmt.Errorf("row %d of %d: %w", read+1, reader.file.NumRows(), err)
		}
		if err := visit(&row); err != nil {
			return err
		}
	}
	return nil
}

// rowReader puts rows together from a file's columns. It uses parquet-go, since
// Arrow 15 lacks encodings and codecs that other writers use.
type rowReader[T any] struct {
	columns event.Columns[T]
	file    *parquet.File
	blank   T // has the values that the file's folders give
	leaves  []*leafReader
	filled  []*leafReader // those of the leaves that have a value in the group that is being read
	maps    []*mapReader
	groups  []parquet.RowGroup // that have not been started
	left    int64              // rows of the group that is being read
}

// recoverDamage turns the library's panic on a damaged file into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
}

func (r *rowReader[T]) open(source File, name string, whole bool) (err error) {
	defer recoverDamage(&err)
	r.file, err = parquet.OpenFile(source, source.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	r.groups = r.file.RowGroups()
	inFolders := PartitionValues(name)
	for _, column := range r.file.Root().Columns() {
		place := r.columns.Index(column.Name())
		if place < 0 && whole {
			return fmt.Errorf("its column %s is of a newer release", column.Name())
		}
		if place < 0 {
			continue
		}
		if err := r.addReader(column, place); err != nil {
			return err
		}
		delete(inFolders, column.Name())
	}
	for column, value := range inFolders {
		if place := r.columns.Index(column); place >= 0 {
			if err := r.columns[place].Set(&r.blank, []byte(value)); err != nil {
				return fmt.Errorf("its folder gives %w", err)
			}
		}
	}
	return nil
}

func (r *rowReader[T]) addReader(column *parquet.Column, place int) error {
	field := r.columns[place].Field(new(T))
	if _, wantsMap := field.(*event.Attributes); wantsMap {
		if reader := newMapReader(column, place); reader != nil {
			r.maps = append(r.maps, reader)
			return nil
		}
	}
	leaf, err := newLeafReader(column, place, field)
	if err == nil {
		r.leaves = append(r.leaves, leaf)
	}
	return err
}

// allLeaves returns the reader of each of the file's columns that is read.
func (r *rowReader[T]) allLeaves() []*leafReader {
	all := slices.Clone(r.leaves)
	for _, m := range r.maps {
		all = append(all, m.names, m.values)
	}
	return all
}

func (r *rowReader[T]) read(row *T) (err error) {
	defer recoverDamage(&err)
	for r.left <= 0 {
		if err := r.startGroup(); err != nil {
			return err
		}
	}
	r.left--
	*row = r.blank
	for _, leaf := range r.filled {
		column := &r.columns[leaf.place]
		if err := leaf.read(column.Field(row)); err != nil {
			return fmt.Errorf("its column %s: %w", column.Name, err)
		}
	}
	for _, m := range r.maps {
		column := &r.columns[m.names.place]
		if err := m.read(column.Field(row).(*event.Attributes)); err != nil {
			return fmt.Errorf("its column %s: %w", column.Name, err)
		}
	}
	return nil
}

func (r *rowReader[T]) startGroup() error {
	if len(r.groups) == 0 {
		return io.ErrUnexpectedEOF
	}
	r.closeGroup()
	chunks := r.groups[0].ColumnChunks()
	for _, leaf := range r.allLeaves() {
		leaf.values = parquet.NewColumnChunkValueReader(chunks[leaf.index])
	}
	r.left = r.groups[0].NumRows()
	r.filled = slices.DeleteFunc(slices.Clone(r.leaves), func(leaf *leafReader) bool {
		chunk, inFile := chunks[leaf.index].(*parquet.FileColumnChunk)
		return inFile && !leaf.isList && chunk.NullCount() == r.left
	})
	r.groups = r.groups[1:]
	return nil
}

func (r *rowReader[T]) closeGroup() {
	for _, leaf := range r.allLeaves() {
		if leaf.values != nil {
			_ = leaf.values.Close() // It only frees buffers.
		}
		leaf.values, leaf.unread = nil, nil
	}
}

// leafReader reads the values of one column.
type leafReader struct {
	place  int // among our columns
	index  int // among the file's
	isList bool
	set    setter

	values parquet.ColumnChunkValueReader
	buffer [256]parquet.Value
	unread []parquet.Value
}

func newLeafReader(column *parquet.Column, place int, field event.Value) (*leafReader, error) {
	leaf := column
	for len(leaf.Columns()) == 1 {
		leaf = leaf.Columns()[0]
	}
	_, wantsList := field.(*event.Flags)
	isList := leaf.MaxRepetitionLevel() == 1
	found := "nested"
	if leaf.Leaf() && (isList && wantsList || leaf == column && !isList) {
		if set := setterOf(leaf.Type(), field); set != nil {
			return &leafReader{place: place, index: leaf.Index(), isList: isList, set: set}, nil
		}
		found = leaf.Type().String()
	}
	return nil, fmt.Errorf("its column %s is %s, which tipstream cannot read as %s: rewrite it with that type",
		column.Name(), found, kindOf(field))
}

// read sets a field to the next row's value, or to its list of them.
func (l *leafReader) read(field event.Value) error {
	visit := func(value parquet.Value) error {
		if value.IsNull() {
			return nil
		}
		return l.set(field, value)
	}
	if l.isList || len(l.unread) == 0 {
		return l.each(visit)
	}
	return visit(shift(&l.unread))
}

// each visits the next row's values. A null stands for a list that has none.
func (l *leafReader) each(visit func(parquet.Value) error) error {
	for first := true; first || l.isList; first = false {
		if len(l.unread) == 0 {
			n, err := l.values.ReadValues(l.buffer[:])
			if errors.Is(err, io.EOF) && !first {
				return nil
			} else if err != nil {
				return err
			}
			l.unread = l.buffer[:n]
		}
		value := l.unread[0]
		if !first && value.RepetitionLevel() == 0 {
			return nil
		}
		l.unread = l.unread[1:]
		if err := visit(value); err != nil {
			return err
		}
	}
	return nil
}

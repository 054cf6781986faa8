package lake

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/state/storage"
)

// wideMark is before the suffix in the name of a file of ours that also has columns which we do not know.
// Compaction would lose those, and leaves it alone.
const wideMark = ".wide"

// keepOtherColumns gives the pieces of a file its columns that are not ours, such as a user may add.
func (t *Table) keepOtherColumns(original *addFile, pieces []*addFile, own ownSet, dropped sieve) error {
	source, err := t.openRows(t.filePath(original.Path))
	if err != nil {
		return err
	}
	defer source.close()
	source.dropped = dropped
	ours, others := own.withUsual(), parquet.Group{}
	for _, column := range source.rows.Schema().Fields() {
		if ours.Index(column.Name()) < 0 {
			others[column.Name()] = column
		}
	}
	if len(others) == 0 {
		return nil
	}
	for _, piece := range pieces {
		if err := t.widen(piece, source, others); err != nil {
			return err
		}
	}
	return nil
}

// widen moves a piece to a file in which each row also has some columns of a source's next row.
func (t *Table) widen(piece *addFile, source *rowSource, others parquet.Group) error {
	narrow, err := t.openRows(t.filePath(piece.Path))
	if err != nil {
		return err
	}
	defer t.discard(t.filePath(piece.Path))
	defer narrow.close()
	ours, all := parquet.Group{}, parquet.Group{}
	for _, column := range narrow.rows.Schema().Fields() {
		ours[column.Name()], all[column.Name()] = column, column
	}
	maps.Copy(all, others)
	wide := parquet.NewSchema("schema", all)
	narrow.pick(ours, wide)
	source.pick(others, wide)

	piece.Path = strings.TrimSuffix(piece.Path, dataSuffix) + wideMark + dataSuffix
	file, err := t.startFile(t.filePath(piece.Path))
	if err != nil {
		return err
	}
	defer file.abort()
	writer := parquet.NewGenericWriter[any](file, wide, parquet.Compression(&parquet.Zstd))
	if err := zipRows(writer, narrow, source); err != nil {
		return err
	}
	piece.Size, err = file.finish()
	return err
}

// zipRows writes each row of left together with the next of right.
func zipRows(out *parquet.GenericWriter[any], left, right *rowSource) (err error) {
	var row parquet.Row
	for range left.rows.NumRows() {
		if row, err = left.appendNext(row[:0]); err != nil {
			return err
		}
		if row, err = right.appendNext(row); err != nil {
			return err
		}
		slices.SortStableFunc(row, func(a, b parquet.Value) int { return a.Column() - b.Column() })
		if _, err := out.WriteRows([]parquet.Row{row}); err != nil {
			return err
		}
	}
	return out.Close()
}

// rowSource reads the rows of a Parquet file of any schema.
type rowSource struct {
	file    storage.File
	rows    *parquet.GenericReader[any]
	next    [1]parquet.Row
	dropped sieve
	places  map[int]int // of the picked columns, in the file and in the schema that they go to
}

func (t *Table) openRows(address string) (*rowSource, error) {
	file, err := storage.Open(t.ctx, address)
	if err != nil {
		return nil, err
	}
	content, err := parquet.OpenFile(file, file.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &rowSource{file: file, rows: parquet.NewGenericReader[any](content)}, nil
}

func (s *rowSource) close() {
	_ = s.rows.Close() // It only frees buffers.
	_ = s.file.Close()
}

// pick chooses the columns that appendNext gives, and the schema that it numbers them for.
func (s *rowSource) pick(columns parquet.Group, target *parquet.Schema) {
	s.places = map[int]int{}
	for place, path := range s.rows.Schema().Columns() {
		if leaf, ok := target.Lookup(path...); ok && columns[path[0]] != nil {
			s.places[place] = leaf.ColumnIndex
		}
	}
}

// appendNext appends values that are valid until the next call.
func (s *rowSource) appendNext(row parquet.Row) (_ parquet.Row, err error) {
	defer recoverDamage(&err)
	for skip := true; skip; skip = s.dropped.dropsNext() {
		if read, err := s.rows.ReadRows(s.next[:]); read == 0 {
			return nil, errors.Join(io.ErrUnexpectedEOF, err)
		}
	}
	for _, value := range s.next[0] {
		if place, picked := s.places[value.Column()]; picked {
			row = append(row, value.Level(value.RepetitionLevel(), value.DefinitionLevel(), place))
		}
	}
	return row, nil
}

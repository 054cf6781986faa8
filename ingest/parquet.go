package ingest

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tipstream/tipstream/event/decode"
)

// readParquet reads a flat Parquet file by its own schema. The reader is
// parquet-go's: Arrow 15 returns no rows and no error for some encodings.
// The pages that are open at one time may unpack to limit bytes.
func readParquet(
	data io.ReaderAt, size, limit int64, m *matcher,
	progress func(share float64), yield func(*record) bool,
) (err error) {
	inCaller := false
	defer func() {
		// The library trusts a file's metadata, and panics on some damage.
		if inCaller {
			return
		}
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the Parquet file is damaged: %v", cause)
		}
	}()
	file, err := parquet.OpenFile(data, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
	if err != nil {
		return fmt.Errorf("the Parquet file is cut off or damaged (%w); %s", err, expectedColumns)
	}
	if file.NumRows() == 0 && len(file.RowGroups()) == 0 {
		return nil // Whatever its columns: a job that found nothing may write none.
	}
	names, columns, err := usedColumns(file, m)
	if err != nil {
		return err
	}
	checker := pageChecker{file: data, size: size, limit: limit}
	defer func() {
		checker.close()
		for _, column := range columns {
			column.close()
		}
	}()

	r := record{names: names, cells: make([]string, len(names))}
	r.int96 = slices.ContainsFunc(columns, func(c *parquetColumn) bool { return c.int96 })
	damage := func(cause error) error {
		return fmt.Errorf("the Parquet file is damaged after row %d of %d: %w", r.line, file.NumRows(), cause)
	}
	for i, group := range file.RowGroups() {
		if group.NumRows() == 0 {
			continue
		}
		if err := checker.checkGroup(&file.Metadata().RowGroups[i], columns); err != nil {
			return damage(err)
		}
		for _, column := range columns {
			column.start(group)
		}
		for range group.NumRows() {
			if err := r.setParquetRow(columns); err != nil {
				return damage(err)
			}
			inCaller = true
			if !yield(&r) {
				return nil
			}
			inCaller = false
			if r.line%512 == 0 {
				progress(float64(r.line) / float64(max(file.NumRows(), 1)))
			}
		}
	}
	if int64(r.line) != file.NumRows() {
		return damage(io.ErrUnexpectedEOF)
	}
	return nil
}

// usedColumns returns the names of all of a file's columns, and readers of those that a ride has.
func usedColumns(file *parquet.File, m *matcher) (names []string, columns []*parquetColumn, err error) {
	elements := leaves(file)
	var kinds []parquet.LeafColumn
	for _, path := range file.Schema().Columns() {
		leaf, _ := file.Schema().Lookup(path...)
		kinds, names = append(kinds, leaf), append(names, nameOfLeaf(path, leaf, m))
	}
	layout, err := m.layoutOf(names)
	if m.tableHeader != nil {
		layout, err = everyColumn(names), nil
	}
	if err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		if column := layout.ColumnAt(i); column != nil {
			name = column.Name
		}
		list := kinds[i].MaxRepetitionLevel > 0
		if layout.Uses(i) && (!list || isFloat(kinds[i])) {
			columns = append(columns, &parquetColumn{
				name:     name,
				index:    i,
				nullable: kinds[i].MaxDefinitionLevel > 0,
				list:     list,
				int96:    kinds[i].Node.Type().Kind() == parquet.Int96,
				format:   formatOf(elements[i]),
			})
		}
	}
	return names, columns, nil
}

// nameOfLeaf names a field within a struct as JSON would, like cab.id, unless its own name says what it is.
func nameOfLeaf(path []string, leaf parquet.LeafColumn, m *matcher) string {
	own, whole := path[len(path)-1], strings.Join(path, ".")
	if leaf.MaxRepetitionLevel > 0 {
		const levelsOfAList = 2 // as in name.list.element
		name := strings.Join(path[:max(len(path)-levelsOfAList, 1)], ".")
		if decode.IsPoint(name) && isFloat(leaf) {
			return name
		}
		return name + " list" // No other list is a field of a ride, whatever it is called.
	}
	if decode.Named(own) != nil && !m.asksFor(whole) {
		return own
	}
	return whole
}

func isFloat(leaf parquet.LeafColumn) bool {
	kind := leaf.Node.Type().Kind()
	return kind == parquet.Float || kind == parquet.Double
}

// setParquetRow reads the next row. The cells of the other columns stay blank.
func (r *record) setParquetRow(columns []*parquetColumn) error {
	r.fault = nil
	for _, column := range columns {
		value, err := column.next()
		cell, fault := column.cell(value)
		if err == nil && column.list {
			cell, err = column.restOfList(cell)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", column.name, err)
		}
		r.cells[column.index] = cell
		r.fault = cmp.Or(r.fault, fault)
	}
	r.truncated = r.fault != nil
	r.line++
	return nil
}

func leaves(file *parquet.File) []format.SchemaElement {
	isGroup := func(e format.SchemaElement) bool { return e.NumChildren.V > 0 }
	return slices.DeleteFunc(slices.Clone(file.Metadata().Schema), isGroup)
}

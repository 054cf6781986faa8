package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// ReadTable reads delimited text that is not rides, in any of the spellings that
// rides may have. Its header is the first line for which check, given the names of
// the columns that it has, returns nil. A bad row is an error.
func ReadTable[T any](open func() (io.ReadCloser, error), columns event.Columns[T], check func(has []string) error, visit func(*T) error) error {
	named := func(name string) *event.Column[T] {
		isNamed := func(c event.Column[T]) bool { return decode.Fold(c.Name) == decode.Fold(name) }
		if i := slices.IndexFunc(columns, isNamed); i >= 0 {
			return &columns[i]
		}
		return nil
	}
	header := func(names []string) (known int, err error) {
		var has []string
		for _, name := range names {
			if column := named(name); column != nil {
				has = append(has, column.Name)
			}
		}
		return len(has), check(has)
	}
	file := func(yield func(*record) bool) error {
		text, err := open()
		if err != nil {
			return err
		}
		defer text.Close()
		return readCSV(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), header, yield)
	}

	values := new(decode.Mapping).NewValues(cellsOf(file, named))
	values.DateOnly = true
	var names []string
	var matched []*event.Column[T]
	failure := errors.New("it has no rows")
	err := file(func(r *record) bool {
		if !slices.Equal(names, r.names) {
			names, matched = r.names, nil
			for _, name := range names {
				matched = append(matched, named(name))
			}
		}
		var row T
		if failure = r.fault; failure == nil {
			failure = setCells(values, matched, &row, r.cells)
		}
		if failure == nil {
			failure = visit(&row)
		}
		if failure != nil {
			failure = fmt.Errorf("line %d: %w", r.line, failure)
		}
		return failure == nil
	})
	return cmp.Or(err, failure)
}

// setCells parses a row. A nil column is one that we do not use.
func setCells[T any](values *decode.Values, columns []*event.Column[T], row *T, cells []string) error {
	cells, err := checkLength(cells, len(columns), len(columns))
	for i := 0; i < len(cells) && err == nil; i++ {
		if columns[i] != nil {
			err = decode.Set(values, columns[i], row, cells[i])
		}
	}
	return err
}

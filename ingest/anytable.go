package ingest

import (
	"errors"
	"iter"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TableRow is a row under its file's own names. It is valid until the next.
type TableRow struct {
	Line         int
	Names, Cells []string
	// Fault is set if the row does not fit its header.
	Fault error
}

// Table yields the rows of a file, whether or not they are rides. An error is the last thing yielded.
func (s *Source) Table() iter.Seq2[TableRow, error] {
	return func(yield func(TableRow, error) bool) {
		var err error
		for _, header := range []headerTest{anyHeader(2), anyHeader(1)} {
			started := false
			err = s.anyRecords(header, func(r *record) bool {
				started = true
				row := TableRow{Line: r.line, Names: r.names, Fault: r.fault}
				if row.Fault == nil {
					row.Cells, row.Fault = checkLength(r.cells, 0, len(r.names))
				}
				return yield(row, nil)
			})
			if err == nil || started {
				break
			}
		}
		if err != nil {
			yield(TableRow{}, err)
		}
	}
}

func (s *Source) anyRecords(header headerTest, yield func(*record) bool) error {
	text, err := s.open()
	if err != nil {
		return err
	}
	defer text.Close()
	return readCSV(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), header, yield)
}

var errNoHeader = errors.New("it has no header")

// anyHeader takes the first line that has so many names, and after it only the same line again.
func anyHeader(least int) headerTest {
	var header []string
	return func(names []string) (known int, err error) {
		if header == nil && len(slices.DeleteFunc(slices.Clone(names), blank)) >= least {
			header = slices.Clone(names)
		}
		if header == nil || !slices.Equal(names, header) {
			return 0, errNoHeader
		}
		return len(names), nil
	}
}

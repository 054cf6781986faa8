package ingest

import (
	"errors"
	"iter"
	"slices"

	"github.com/tipstream/tipstream/event/decode"
)

// TableRow is a row under its file's own names. It is valid until the next.
type TableRow struct {
	Line         int
	Names, Cells []string
	// Fault is set if the row does not fit its header, or a cell is cut short.
	Fault error
}

// Table yields every column of a file's rows, whether or not they are rides. The mapping only helps to find
// the header. An error is the last thing yielded.
func (s *Source) Table(mapping *decode.Mapping) iter.Seq2[TableRow, error] {
	return func(yield func(TableRow, error) bool) {
		var err error
		for _, header := range []headerTest{newMatcher(mapping, s.partition).header, anyHeader(2), anyHeader(1)} {
			m := newMatcher(mapping, s.partition)
			m.tableHeader = header
			started := false
			err = s.records(m, func(r *record) bool {
				started = true
				return yield(m.tableRow(r), nil)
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

func (m *matcher) tableRow(r *record) TableRow {
	row := TableRow{Line: r.line, Fault: r.fault}
	if r.fault != nil && !r.truncated {
		return row
	}
	cells, err := checkLength(r.cells, 0, len(r.names))
	if err != nil {
		return TableRow{Line: r.line, Names: r.names, Fault: err}
	}
	l := &layout{names: r.names}
	m.addPartition(l)
	if len(l.partition) > 0 {
		cells = slices.Concat(cells, make([]string, len(r.names)-len(cells)), l.partition)
	}
	row.Names, row.Cells = l.names, cells
	return row
}

// everyColumn returns a layout that uses all of some names.
func everyColumn(names []string) *layout {
	return &layout{Layout: (&decode.Mapping{Keep: names}).Layout(names, decode.OfRides)}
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

package ingest

import (
	"fmt"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

func blank(cell string) bool { return strings.TrimSpace(cell) == "" }

// withoutBlankEnd drops blank cells from the end of a row, down to a length.
func withoutBlankEnd(cells []string, length int) []string {
	for len(cells) > length && blank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// checkLength returns a row without its blank end, if it has as many cells as it should.
func checkLength(cells []string, least, most int) ([]string, error) {
	if cells = withoutBlankEnd(cells, most); len(cells) > most || len(cells) < least {
		return nil, fmt.Errorf("%d fields, where the header has %d", len(cells), most)
	}
	return cells, nil
}

func cellsOf[T any](file records, named func(string) *event.Column[T]) decode.CellScan {
	return func(visit func(event.Value, string) bool) {
		const mostNames = 1000 // In JSON and XML, each record may bring new ones.
		fields := map[string]event.Value{}
		// What is wrong with the file is left to the main pass to report.
		_ = file(func(r *record) bool {
			for i, cell := range r.cells[:min(len(r.cells), len(r.names))] {
				field, seen := fields[r.names[i]]
				if !seen {
					if column := named(r.names[i]); column != nil {
						field = column.Field(new(T))
					}
					if len(fields) < mostNames && len(r.names[i]) <= event.MaxTextBytes {
						fields[strings.Clone(r.names[i])] = field
					}
				}
				if field != nil && !visit(field, strings.TrimSpace(cell)) {
					return false
				}
			}
			return true
		})
	}
}

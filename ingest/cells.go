package ingest

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/tipstream/tipstream/event"
)

// cellParser reads the cells of one file. Most are as an event would have them.
// For the others it looks through the file, once, for how it writes such things.
type cellParser struct {
	dates       *dateParser
	decimalMark func() byte
	buffer      []byte
}

func newCellParser(file cellScan, order DateOrder) *cellParser {
	return &cellParser{dates: newDateParser(file, order), decimalMark: sync.OnceValue(func() byte { return findDecimalMark(file) })}
}

// nulls are the ways in which tools write a missing value.
var nulls = map[string]bool{"NA": true, "N/A": true, "n/a": true, "NaN": true, "nan": true, "NaT": true, "<NA>": true, "NULL": true, "null": true, "None": true, `\N`: true}

func blank(cell string) bool { return strings.TrimSpace(cell) == "" }

// withoutBlankEnd drops blank cells from the end of a row, down to a length.
func withoutBlankEnd(cells []string, length int) []string {
	for len(cells) > length && blank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// setCells parses a row that must have at least so many cells. A nil column is
// one that we do not use.
func setCells[T any](p *cellParser, columns []*event.Column[T], least int, row *T, cells []string) error {
	if cells = withoutBlankEnd(cells, len(columns)); len(cells) > len(columns) || len(cells) < least {
		return fmt.Errorf("%d fields, where the header has %d", len(cells), len(columns))
	}
	for i, cell := range cells {
		if columns[i] != nil {
			if err := setCell(p, columns[i], row, cell); err != nil {
				return err
			}
		}
	}
	return nil
}

func setCell[T any](p *cellParser, column *event.Column[T], row *T, cell string) error {
	if cell = strings.TrimSpace(cell); cell == "" || len(cell) <= 4 && cell[0] > '9' && nulls[cell] {
		return nil
	}
	set := func(text string) error {
		p.buffer = append(p.buffer[:0], text...)
		return column.Set(row, p.buffer)
	}
	switch field := column.Field(row).(type) {
	case *event.Text:
		return set(cell)
	case *event.Time:
		if set(cell) == nil {
			return nil
		}
		var err error
		if *field, err = p.dates.parse(cell); err != nil {
			return fmt.Errorf("%s: %w", column.Name, err)
		}
		return nil
	default:
		if couldBeGrouped(cell) && p.decimalMark() == ',' || set(cell) != nil {
			if plain, ok := p.plainNumber(cell); ok {
				return set(plain)
			}
			return set(cell)
		}
		return nil
	}
}

// couldBeGrouped reports whether a number ends as 1.234 does, which is a
// thousand times more where the decimal mark is a comma.
func couldBeGrouped(cell string) bool { return len(cell) > 4 && cell[len(cell)-4] == '.' }

var (
	// ornaments are what spreadsheets put around digits, and spaced between them.
	ornaments = strings.NewReplacer("$ ", "", " $", "", "$", "", "−", "-")
	spaced    = regexp.MustCompile(`[ \x{a0}\x{202f}'’](\d{3})\b`)
	// written matches a number, by its decimal mark, with or without thousands.
	written = map[byte]*regexp.Regexp{
		'.': regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?$`),
		',': regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?$`),
	}
)

// bare strips a number of its ornaments and puts its sign in front.
func bare(cell string) string {
	cell = spaced.ReplaceAllString(ornaments.Replace(cell), "$1")
	if len(cell) > 2 && cell[0] == '(' && cell[len(cell)-1] == ')' {
		return "-" + cell[1:len(cell)-1]
	}
	if digits, negative := strings.CutSuffix(cell, "-"); negative {
		return "-" + digits
	}
	return cell
}

// markOf returns the decimal mark that a number must have, 0 if it could have
// either. It is not ok if the text is no number.
func markOf(number string) (mark byte, ok bool) {
	switch point, comma := written['.'].MatchString(number), written[','].MatchString(number); {
	case point == comma:
		return 0, point && number != ""
	case point:
		return '.', true
	default:
		return ',', true
	}
}

// plainNumber respells a number as JSON has it.
func (p *cellParser) plainNumber(cell string) (string, bool) {
	number := bare(cell)
	mark, ok := markOf(number)
	if ok && mark == 0 && strings.ContainsAny(number, ".,") {
		mark = p.decimalMark()
	}
	if mark == ',' {
		return strings.Replace(strings.ReplaceAll(number, ".", ""), ",", ".", 1), ok
	}
	return strings.ReplaceAll(number, ",", ""), ok
}

// evidence is how many telling cells decide how a file is written. One odd cell
// must not.
const evidence = 200

// findDecimalMark returns the mark of most of the first numbers that show one.
// Taxi data has cents and fractions of a mile, so they are soon found.
func findDecimalMark(file cellScan) byte {
	votes := map[byte]int{}
	file(func(field event.Value, cell string) bool {
		switch field.(type) {
		case *event.Money, *event.Float:
			mark, _ := markOf(bare(cell))
			votes[mark]++
		}
		return votes['.']+votes[','] < evidence
	})
	if votes[','] > votes['.'] {
		return ','
	}
	return '.'
}

// cellScan makes a pass of its own over the cells of the columns that we use,
// until visit returns false. The field shows what type a cell should have.
type cellScan func(visit func(field event.Value, cell string) bool)

func cellsOf[T any](file records, named func(string) *event.Column[T]) cellScan {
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

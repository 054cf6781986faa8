package decode

import (
	"regexp"
	"strings"

	"github.com/tipstream/tipstream/event"
)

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
func (v *Values) plainNumber(cell string) (string, bool) {
	number := bare(cell)
	mark, ok := markOf(number)
	if ok && mark == 0 && strings.ContainsAny(number, ".,") {
		mark = v.decimalMark()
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
func findDecimalMark(file CellScan) byte {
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

package lake

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

// Other engines skip a file by its bounds, so one that is too tight loses rows. Where a bound
// cannot be written as every engine reads it, the column gets none.

// encodeBounds returns a column's bounds as values for JSON.
func encodeBounds(column table.Statistics) (least, greatest any, ok bool) {
	switch least := column.Least.(type) {
	case *event.Int:
		return least.Value, column.Greatest.(*event.Int).Value, true
	case *event.Money:
		return moneyBounds(least.Cents, column.Greatest.(*event.Money).Cents)
	case *event.Time:
		return timeBounds(least.Seconds(), column.Greatest.(*event.Time).Seconds())
	case *event.Float:
		return floatBounds(least.Value, column.Greatest.(*event.Float).Value)
	case *event.Text:
		return textBounds(string(*least), string(*column.Greatest.(*event.Text)))
	}
	return nil, nil, false
}

func moneyBounds(least, greatest int64) (_, _ any, ok bool) {
	const limit = 1e14 // of decimal(14,2), in cents
	ok = least > -limit && greatest < limit
	return json.Number(event.Cents(least).String()), json.Number(event.Cents(greatest).String()), ok
}

// timeBounds needs no rounding: Delta keeps milliseconds, and our times are whole seconds.
func timeBounds(least, greatest int64) (_, _ any, ok bool) {
	const layout = "2006-01-02T15:04:05.000" // with no zone, as timestamp_ntz has it
	first, last := time.Unix(least, 0).UTC(), time.Unix(greatest, 0).UTC()
	return first.Format(layout), last.Format(layout), first.Year() >= 1 && last.Year() <= 9999
}

func floatBounds(least, greatest float64) (_, _ any, ok bool) {
	isFinite := func(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
	number := func(f float64) json.Number {
		text := strconv.FormatFloat(f, 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0" // or a reader would take -0 for an integer, and lose its sign
		}
		return json.Number(text)
	}
	return number(least), number(greatest), isFinite(least) && isFinite(greatest)
}

// prefixRunes is where Delta cuts a string off.
const prefixRunes = 32

func textBounds(least, greatest string) (_, _ any, ok bool) {
	lower, upper := []rune(least), []rune(greatest)
	lower = lower[:min(len(lower), prefixRunes)]
	for i := prefixRunes; i < len(upper); i++ {
		if upper[i] < utf8.MaxRune { // Rounding this one up puts the prefix after all that begin with it.
			upper = append(upper[:i], utf8.MaxRune)
		}
	}
	return string(lower), string(upper), utf8.ValidString(least) && utf8.ValidString(greatest)
}

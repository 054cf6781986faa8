package lake

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tipstream/tipstream/event"
)

// Other engines skip a file by its bounds, so one that is too tight loses rows. Where a bound
// cannot be written as every engine reads it, the column gets none.

// bounds follows the values of one column of a file.
type bounds struct {
	column *event.Column[event.Prediction]
	nulls  int64
	seen   bool

	whole [2]int64 // the least and the greatest number, cents or seconds
	real  [2]float64
	text  [2]string
}

func stretch[T int64 | float64 | string](ends *[2]T, value T, seen bool) {
	if !seen {
		*ends = [2]T{value, value}
		return
	}
	*ends = [2]T{min(ends[0], value), max(ends[1], value)} // Both keep a NaN.
}

func (b *bounds) add(ride *event.Prediction) {
	field := b.column.Field(ride)
	if field.Null() {
		b.nulls++
		return
	}
	switch field := field.(type) {
	case *event.Int:
		stretch(&b.whole, field.Value, b.seen)
	case *event.Money:
		stretch(&b.whole, field.Cents, b.seen)
	case *event.Time:
		stretch(&b.whole, field.Seconds(), b.seen)
	case *event.Float:
		stretch(&b.real, field.Value, b.seen)
	case *event.Text:
		stretch(&b.text, string(*field), b.seen)
	}
	b.seen = true
}

// hasBounds reports whether Delta keeps bounds for a type.
func hasBounds(field event.Value) bool {
	switch field.(type) {
	case *event.Int, *event.Money, *event.Time, *event.Float, *event.Text:
		return true
	}
	return false
}

// encode returns values for JSON.
func (b *bounds) encode() (least, greatest any, ok bool) {
	if !b.seen {
		return nil, nil, false
	}
	switch b.column.Field(new(event.Prediction)).(type) {
	case *event.Money:
		return moneyBounds(b.whole[0], b.whole[1])
	case *event.Time:
		return timeBounds(b.whole[0], b.whole[1])
	case *event.Float:
		return floatBounds(b.real[0], b.real[1])
	case *event.Text:
		return textBounds(b.text[0], b.text[1])
	}
	return b.whole[0], b.whole[1], true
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

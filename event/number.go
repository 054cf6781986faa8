package event

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// MaxNumber bounds the size of every number, which keeps sums of cents exact. The bound itself is
// within it, so that a number which is rounded after it was accepted can still be read.
const MaxNumber = 1e10

// A decimal of up to exactDigits is a whole number over a power of ten, and a float
// holds both exactly. Nearly every number in taxi data is one, and needs none of
// the work that strconv does for the others.
const exactDigits = 15

func parseNumber(text []byte) (float64, error) {
	if f, ok := parseShort(text); ok && math.Abs(f) <= MaxNumber {
		return f, nil
	}
	f, err := strconv.ParseFloat(string(text), 64)
	switch {
	case math.Abs(f) > MaxNumber:
		return 0, fmt.Errorf("%s is past the limit of ±%.0f", quote(text), MaxNumber)
	case err != nil || math.IsNaN(f) || bytes.ContainsAny(text, "xX_"): // which Go's syntax allows
		return 0, fmt.Errorf("%s is not a number", quote(text))
	}
	return f, nil
}

func parseShort(text []byte) (f float64, ok bool) {
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > exactDigits {
		return 0, false
	}
	var whole int64
	decimals := 0
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			whole = whole*10 + int64(c-'0')
		case c == '.' && decimals == 0 && i < len(text)-1:
			decimals = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	return sign * float64(whole) / math.Pow10(decimals), true
}

// appendNumber writes the fewest digits that read back as f, with no exponent.
func appendNumber(b []byte, f float64) []byte {
	const scale = 1e7 // which leaves eight of the exact digits before the point
	size := math.Abs(f)
	scaled := int64(min(size, 1e8)*scale + 0.5)
	if float64(scaled)/scale != size {
		return strconv.AppendFloat(b, f, 'f', -1, 64)
	}
	if math.Signbit(f) {
		b = append(b, '-')
	}
	if b = strconv.AppendInt(b, scaled/scale, 10); scaled%scale == 0 {
		return b
	}
	point := len(b)
	b = strconv.AppendInt(b, scale+scaled%scale, 10) // The leading 1 keeps the zeros.
	for b[point] = '.'; b[len(b)-1] == '0'; {
		b = b[:len(b)-1]
	}
	return b
}

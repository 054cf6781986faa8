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
	if f, size := leadingDecimal(text); size > 0 && size == len(text) {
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

// leadingDecimal reads the short decimal, as JSON spells it, that a text starts with. The size is 0 if there is none.
func leadingDecimal(text []byte) (f float64, size int) {
	start := 0
	if len(text) > 0 && text[0] == '-' {
		start = 1
	}
	digits, end := readDigits(text, start, 0)
	if end == start || text[start] == '0' && end > start+1 {
		return 0, 0
	}
	f = float64(digits)
	if point := end; point+1 < len(text) && text[point] == '.' && isDigit(text[point+1]) {
		digits, end = readDigits(text, point+1, digits)
		f = float64(digits) / math.Pow10(end-point-1)
	}
	switch {
	case end-start > exactDigits || f > MaxNumber:
		return 0, 0
	case start > 0:
		return -f, end
	default:
		return f, end
	}
}

// readDigits goes on with a number from a place in a text, and returns where its digits end.
func readDigits(text []byte, at int, number int64) (int64, int) {
	for ; at < len(text) && isDigit(text[at]); at++ {
		number = number*10 + int64(text[at]-'0')
	}
	return number, at
}

func isDigit(c byte) bool { return c-'0' <= 9 }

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
	b = appendInt(b, scaled/scale)
	fraction := scaled % scale
	if fraction == 0 {
		return b
	}
	b = append(b, '.')
	for fraction *= 10; fraction > 0; fraction = fraction % 1e6 * 100 {
		b = appendTwoDigits(b, fraction/1e6)
	}
	return bytes.TrimSuffix(b, []byte("0"))
}

// appendInt is [strconv.AppendInt], without its copy for the small numbers that a ride is made of.
func appendInt(b []byte, n int64) []byte {
	switch {
	case n < 0 || n >= 10_000:
		return strconv.AppendInt(b, n, 10)
	case n < 10:
		return append(b, '0'+byte(n))
	case n < 100:
		return appendTwoDigits(b, n)
	case n < 1000:
		return appendTwoDigits(append(b, '0'+byte(n/100)), n%100)
	default:
		return appendTwoDigits(appendTwoDigits(b, n/100), n%100)
	}
}

func appendTwoDigits(b []byte, n int64) []byte { return append(b, '0'+byte(n)/10, '0'+byte(n)%10) }

package formula

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

type kind uint8

const (
	nullKind    kind = iota
	failureKind      // It passes through operators as a null does, and ends as the formula's error.
	textKind         // also a list or an object, as JSON
	wholeKind
	realKind
	truthKind
)

// value is small enough to travel in registers. The zero value is null.
type value struct {
	kind kind
	text string
	bits uint64 // of a number or a truth
}

func failure(format string, args ...any) value {
	return value{kind: failureKind, text: fmt.Sprintf(format, args...)}
}

func textOf(text string) value { return value{kind: textKind, text: text} }

// cellOf reads an input, which is null if it is empty.
func cellOf(cell string) value {
	if cell == "" {
		return value{}
	}
	return textOf(cell)
}

func wholeOf(n int64) value { return value{kind: wholeKind, bits: uint64(n)} }

func realOf(f float64) value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return failure("the result is not a finite number")
	}
	return value{kind: realKind, bits: math.Float64bits(f)}
}

func truthOf(holds bool) value {
	if holds {
		return value{kind: truthKind, bits: 1}
	}
	return value{kind: truthKind}
}

func tooLong() value { return failure("it makes a text of over %d bytes", maxBuiltBytes) }

func (v value) absent() bool { return v.kind <= failureKind }

// blank is what equals nil. A record cannot tell an empty text from a null.
func (v value) blank() bool { return v.kind == nullKind || v.kind == textKind && v.text == "" }

func (v value) holds() bool { return v.kind == truthKind && v.bits == 1 }

func (v value) whole() int64 { return int64(v.bits) }

func (v value) real() float64 {
	if v.kind == wholeKind {
		return float64(v.whole())
	}
	return math.Float64frombits(v.bits)
}

// absentOf returns the operand that is the result if either is absent. A failure comes before a null.
func absentOf(a, b value) value {
	if b.kind == failureKind && a.kind != failureKind || !a.absent() {
		return b
	}
	return a
}

// String writes a fraction to 15 digits, which hides that 0.1 + 0.2 is not 0.3 in binary.
func (v value) String() string {
	switch v.kind {
	case wholeKind:
		return strconv.FormatInt(v.whole(), 10)
	case realKind:
		if whole := truncate(v); whole.kind == wholeKind && whole.real() == v.real() {
			return whole.String()
		}
		return strconv.FormatFloat(v.real(), 'g', 15, 64)
	case truthKind:
		return strconv.FormatBool(v.holds())
	}
	return v.text
}

func (v value) quote() string {
	const most = 40
	if text := v.String(); len(text) > most {
		return strconv.Quote(text[:most]) + "…"
	}
	return strconv.Quote(v.String())
}

func (v value) asText() value {
	if v.kind <= textKind {
		return v
	}
	return textOf(v.String())
}

func (v value) asNumber() value {
	number, ok := v.tryNumber()
	if !ok {
		return failure("%s is not a number", v.quote())
	}
	return number
}

func (v value) tryNumber() (number value, ok bool) {
	if v.kind != textKind {
		return v, v.kind != truthKind
	}
	text, isWhole := strings.TrimSpace(v.text), true
	for i := range len(text) {
		switch c := text[i]; {
		case c == '.' || c == 'e' || c == 'E':
			isWhole = false
		case c-'0' > 9 && c != '-' && c != '+':
			return value{}, false
		}
	}
	if text == "" {
		return value{}, true
	}
	if isWhole {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return wholeOf(n), true
		}
	}
	f, err := strconv.ParseFloat(text, 64)
	return realOf(f), err == nil
}

// plainNumber is tryNumber for a value that may as well be an id, such as 007, 7E21 or one of twenty digits.
func (v value) plainNumber() (number value, ok bool) {
	if v.kind != textKind {
		return v.tryNumber()
	}
	digits := strings.TrimPrefix(v.text, "-")
	if digits == "" || strings.ContainsAny(digits, "eE+") || len(digits) > 1 && digits[0] == '0' && digits[1] != '.' {
		return value{}, false
	}
	number, ok = v.tryNumber()
	return number, ok && (number.kind == wholeKind || strings.Contains(digits, "."))
}

func (v value) asTruth() value {
	if v.absent() || v.kind == truthKind {
		return v
	}
	switch strings.ToLower(v.String()) {
	case "true", "t", "yes", "y", "1":
		return truthOf(true)
	case "false", "f", "no", "n", "0":
		return truthOf(false)
	}
	return failure("%s is not true or false", v.quote())
}

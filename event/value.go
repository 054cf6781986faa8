package event

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Value points at one field of an event: a *[Text], *[Int], *[Float], *[Money],
// *[Bool], *[Time], *[ID], *[Flags] or *[Attributes]. The zero value of each is null.
type Value interface {
	// Null reports whether the field is absent.
	Null() bool
	// Parse sets the field from text that is not empty.
	Parse(text []byte) error
	// AppendTo appends the text of a field that is not null.
	AppendTo(b []byte) []byte

	pack(b []byte) []byte
	unpack(s string) (rest string)
}

// Text is a string field. Empty is null.
type Text string

// Null implements [Value].
func (t *Text) Null() bool { return *t == "" }

// AppendTo implements [Value].
func (t *Text) AppendTo(b []byte) []byte { return append(b, *t...) }

// Parse implements [Value].
func (t *Text) Parse(text []byte) error {
	if len(text) > MaxTextBytes {
		return fmt.Errorf("%d bytes is over the limit of %d", len(text), MaxTextBytes)
	}
	if !utf8.Valid(text) {
		return errors.New("not UTF-8 text")
	}
	*t = Text(text)
	return nil
}

func (t *Text) pack(b []byte) []byte {
	return append(binary.AppendVarint(b, int64(len(*t))), *t...)
}

func (t *Text) unpack(s string) string {
	n, s := varint(s)
	*t = Text(s[:n])
	return s[n:]
}

// Int is a whole number, or null.
type Int struct {
	Value int64
	Valid bool
}

// IntOf returns n as a field.
func IntOf(n int64) Int { return Int{n, true} }

// Null implements [Value].
func (i *Int) Null() bool { return !i.Valid }

// AppendTo implements [Value].
func (i *Int) AppendTo(b []byte) []byte { return appendInt(b, i.Value) }

// Parse implements [Value]. It takes 1.0 for 1, as data frames write it.
func (i *Int) Parse(text []byte) error {
	f, err := parseNumber(text)
	if err != nil {
		return err
	}
	if f != math.Trunc(f) {
		return fmt.Errorf("%s is not a whole number", quote(text))
	}
	*i = IntOf(int64(f))
	return nil
}

func (i *Int) pack(b []byte) []byte { return binary.AppendVarint(b, i.Value) }

func (i *Int) unpack(s string) string {
	n, s := varint(s)
	*i = IntOf(n)
	return s
}

// Float is a real number, or null.
type Float struct {
	Value float64
	Valid bool
}

// FloatOf returns f as a field.
func FloatOf(f float64) Float { return Float{f, true} }

// Null implements [Value].
func (f *Float) Null() bool { return !f.Valid }

// AppendTo implements [Value].
func (f *Float) AppendTo(b []byte) []byte { return appendNumber(b, f.Value) }

// Parse implements [Value].
func (f *Float) Parse(text []byte) error {
	number, err := parseNumber(text)
	if err == nil {
		*f = FloatOf(number)
	}
	return err
}

func (f *Float) pack(b []byte) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(f.Value))
}

func (f *Float) unpack(s string) string {
	*f = FloatOf(math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[:8]))))
	return s[8:]
}

// Money is an amount in whole cents, or null.
type Money struct {
	Cents int64
	Valid bool
}

// Cents returns n cents as a field.
func Cents(n int64) Money { return Money{n, true} }

// Dollars returns an amount rounded to the cent.
func Dollars(amount float64) Money { return Cents(int64(math.Round(amount * 100))) }

// Dollars returns the amount in dollars, 0 if it is null.
func (m Money) Dollars() float64 { return float64(m.Cents) / 100 }

// String returns the amount with two decimals, or "null".
func (m Money) String() string {
	if !m.Valid {
		return "null"
	}
	return string(m.AppendTo(nil))
}

// Null implements [Value].
func (m *Money) Null() bool { return !m.Valid }

// AppendTo implements [Value].
func (m *Money) AppendTo(b []byte) []byte {
	cents := m.Cents
	if cents < 0 {
		b, cents = append(b, '-'), -cents
	}
	b = append(appendInt(b, cents/100), '.')
	return appendTwoDigits(b, cents%100)
}

// Parse implements [Value]. It rounds to the cent: TLC wrote 8.90 as
// 8.9000000000000004.
func (m *Money) Parse(text []byte) error {
	amount, err := parseNumber(text)
	if err == nil {
		*m = Dollars(amount)
	}
	return err
}

func (m *Money) pack(b []byte) []byte { return binary.AppendVarint(b, m.Cents) }

func (m *Money) unpack(s string) string {
	n, s := varint(s)
	*m = Cents(n)
	return s
}

// Bool is true, false or null.
type Bool struct {
	Value bool
	Valid bool
}

// BoolOf returns b as a field.
func BoolOf(b bool) Bool { return Bool{b, true} }

// Null implements [Value].
func (b *Bool) Null() bool { return !b.Valid }

// AppendTo implements [Value].
func (b *Bool) AppendTo(dst []byte) []byte { return strconv.AppendBool(dst, b.Value) }

// Parse implements [Value].
func (b *Bool) Parse(text []byte) error {
	value, err := strconv.ParseBool(string(text))
	if err != nil {
		return fmt.Errorf("%s is not true or false", quote(text))
	}
	*b = BoolOf(value)
	return nil
}

func (b *Bool) pack(dst []byte) []byte {
	if b.Value {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func (b *Bool) unpack(s string) string {
	*b = BoolOf(s[0] == 1)
	return s[1:]
}

// Flags names what is odd about a ride. It is a list in JSON and Parquet, and
// words between spaces in CSV. It is never null.
type Flags []string

// Null implements [Value].
func (f *Flags) Null() bool { return false }

// AppendTo implements [Value].
func (f *Flags) AppendTo(b []byte) []byte { return append(b, strings.Join(*f, " ")...) }

// Parse implements [Value]. It adds to the flags already there.
func (f *Flags) Parse(text []byte) error {
	*f = append(*f, strings.Fields(string(text))...)
	return nil
}

func (f *Flags) pack(b []byte) []byte {
	joined := Text(strings.Join(*f, " "))
	return joined.pack(b)
}

func (f *Flags) unpack(s string) string {
	var joined Text
	s = joined.unpack(s)
	if *f = nil; joined != "" {
		*f = strings.Fields(string(joined))
	}
	return s
}

// varint reads what [binary.AppendVarint] wrote.
func varint(s string) (n int64, rest string) {
	n, size := binary.Varint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	return n, s[size:]
}

// quote shows a user's text in an error: escaped, and cut if it is long.
func quote(text []byte) string {
	const most = 40
	if len(text) > most {
		return strconv.Quote(string(text[:most])) + "…"
	}
	return strconv.Quote(string(text))
}

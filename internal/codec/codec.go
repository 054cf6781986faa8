// Package codec writes and reads the values that checkpoints are made of. Whole numbers are varints,
// and text starts with its length.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
)

// The two ways in which stored bytes can be unreadable.
var (
	ErrDamaged = errors.New("the checkpoint is damaged")
	ErrNewer   = errors.New("the checkpoint was written by a newer tipstream: upgrade this one")
)

// Writer appends values to Bytes.
type Writer struct{ Bytes []byte }

// Int writes a whole number.
func (w *Writer) Int(n int64) { w.Bytes = binary.AppendVarint(w.Bytes, n) }

// Count writes how many entries follow.
func (w *Writer) Count(n int) { w.Int(int64(n)) }

// Bool writes 1 or 0.
func (w *Writer) Bool(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Raw writes bytes whose number the reader knows.
func (w *Writer) Raw(b []byte) { w.Bytes = append(w.Bytes, b...) }

// Block writes bytes after their length.
func (w *Writer) Block(b []byte) {
	w.Count(len(b))
	w.Raw(b)
}

// Text writes a string as a block.
func (w *Writer) Text(s string) {
	w.Count(len(s))
	w.Bytes = append(w.Bytes, s...)
}

// Reader takes values from bytes that it does not trust. After its first failure it has nothing left
// and every read gives a zero value, so a caller may read several values and then look at Err once.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader whose blocks share memory with b.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Err returns the first failure, which wraps [ErrDamaged] or [ErrNewer].
func (r *Reader) Err() error { return r.err }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// More reports whether anything is left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Fail stops the reader with an error, unless that is nil or the reader has failed already.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		r.rest, r.err = nil, err
	}
}

// Damaged fails with [ErrDamaged], for a value that no release would have written.
func (r *Reader) Damaged(what string) {
	if r.err == nil {
		r.Fail(fmt.Errorf("%w: %s", ErrDamaged, what))
	}
}

// UnknownTag fails with [ErrNewer], for a tag that a later release may have given a meaning.
func (r *Reader) UnknownTag(of string, tag int64) {
	r.Fail(fmt.Errorf("%w (it has a %s with the unknown tag %d)", ErrNewer, of, tag))
}

// End fails if anything is left, and returns Err.
func (r *Reader) End() error {
	if r.More() {
		r.Damaged("more follows its end")
	}
	return r.err
}

// Raw reads n bytes, or gives nil.
func (r *Reader) Raw(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.Damaged("it is cut short")
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Raw(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint reads a whole number that was written without a sign.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Damaged("a number is cut short or too long")
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a whole number.
func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// UpTo reads a whole number that must lie between 0 and most.
func (r *Reader) UpTo(most int64) int64 {
	n := r.Int()
	if n < 0 || n > most {
		r.Damaged("a number or a length is out of range")
		return 0
	}
	return n
}

// Float reads the eight bytes of a number, which must be finite.
func (r *Reader) Float() float64 {
	b := r.Raw(8)
	if b == nil {
		return 0
	}
	f := math.Float64frombits(binary.LittleEndian.Uint64(b))
	if math.IsNaN(f) || math.IsInf(f, 0) {
		r.Damaged("a number is not finite")
		return 0
	}
	return f
}

// Bool reads what [Writer.Bool] wrote.
func (r *Reader) Bool() bool { return r.UpTo(1) == 1 }

// Block reads what [Writer.Block] wrote.
func (r *Reader) Block() []byte { return r.Raw(int(r.UpTo(int64(len(r.rest))))) }

// Text reads a block as a string of its own.
func (r *Reader) Text() string { return string(r.Block()) }

// Entries reads a count, and yields that many times or until the reader fails.
// Each entry must take at least a byte.
func (r *Reader) Entries() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i := range r.UpTo(int64(len(r.rest))) {
			if r.err != nil || !yield(i) {
				return
			}
		}
	}
}

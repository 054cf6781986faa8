package report

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Append encodes the sums of the named reports or, given none, of all. Each is
// its name, its width, and its rows as one block that a reader can pass over.
func (s *Set) Append(b []byte, names ...string) []byte {
	var rows []byte
	for _, t := range s.tables {
		if len(names) > 0 && !slices.Contains(names, t.Name) {
			continue
		}
		rows = rows[:0]
		for row := range t.all() {
			rows = appendBlock(rows, t.keyOf(row))
			for _, w := range t.sumsOf(row) {
				rows = binary.AppendVarint(binary.AppendVarint(rows, int64(w.high)), int64(w.low))
			}
		}
		b = appendBlock(binary.AppendVarint(appendBlock(b, t.Name), int64(t.width)), rows)
	}
	return b
}

// Merge adds encoded sums to the named reports or, given none, to all.
func (s *Set) Merge(encoded []byte, names ...string) error {
	for in := (reader{b: encoded}); len(in.b) > 0; {
		name, width, rows := string(in.block()), in.int(), reader{b: in.block()}
		t := s.table(name)
		switch {
		case in.failed:
			return errCutShort
		case t == nil || len(names) > 0 && !slices.Contains(names, name):
			continue
		case width != int64(t.width):
			return fmt.Errorf("the sums of the report %s are of another release", name)
		}
		for len(rows.b) > 0 {
			sums := t.sumsOf(t.row(rows.block()))
			for i := range sums {
				sums[i].addWide(wide{uint64(rows.int()), uint64(rows.int())})
			}
		}
		if rows.failed {
			return errCutShort
		}
	}
	return nil
}

var errCutShort = errors.New("the sums of a report are cut short")

func appendBlock[T string | []byte](b []byte, block T) []byte {
	return append(binary.AppendVarint(b, int64(len(block))), block...)
}

type reader struct {
	b      []byte
	failed bool
}

func (r *reader) int() int64 {
	n, size := binary.Varint(r.b)
	r.take(int64(size), size > 0)
	return n
}

func (r *reader) block() []byte {
	n := r.int()
	return r.take(n, n >= 0)
}

func (r *reader) take(n int64, ok bool) (taken []byte) {
	if !ok || n > int64(len(r.b)) {
		r.b, r.failed = nil, true
		return nil
	}
	taken, r.b = r.b[:n], r.b[n:]
	return taken
}

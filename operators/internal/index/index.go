// Package index finds the rows of a table by the hash of their keys.
//
// It stands in for a map where a table is large and searched for every ride. It holds no
// keys and no pointers, and a search reads one cache line.
package index

import "iter"

// Index is an open-addressed hash table of row numbers, which start at 1. The
// zero value is empty.
type Index struct {
	slots []slot // a power of two of them, at most half in use
	rows  int
}

type slot struct {
	hash uint32
	row  int32 // 0 if the slot is free
}

// Len returns the number of rows.
func (x *Index) Len() int { return x.rows }

// Clear removes every row, and keeps the memory.
func (x *Index) Clear() {
	clear(x.slots)
	x.rows = 0
}

func (x *Index) mask() uint32 { return uint32(len(x.slots) - 1) }

// Candidates yields the rows with a hash. The caller compares their keys.
func (x *Index) Candidates(hash uint32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i := hash & x.mask(); x.rows > 0 && x.slots[i].row != 0; i = (i + 1) & x.mask() {
			if x.slots[i].hash == hash && !yield(x.slots[i].row) {
				return
			}
		}
	}
}

// Likeliest returns the first of the [Index.Candidates], or 0.
func (x *Index) Likeliest(hash uint32) int32 {
	for row := range x.Candidates(hash) {
		return row
	}
	return 0
}

// Add enters a row that is not in the index.
func (x *Index) Add(hash uint32, row int32) {
	if x.rows++; 2*x.rows > len(x.slots) {
		old := x.slots
		x.slots = make([]slot, max(2*len(old), 16))
		for _, s := range old {
			if s.row != 0 {
				x.put(s)
			}
		}
	}
	x.put(slot{hash, row})
}

func (x *Index) put(s slot) {
	i := s.hash & x.mask()
	for x.slots[i].row != 0 {
		i = (i + 1) & x.mask()
	}
	x.slots[i] = s
}

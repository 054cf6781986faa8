// Package index finds the rows of a table by the hash of their keys.
//
// It stands in for a map where a table is large and always changing. It holds no
// keys and no pointers, a search reads one cache line, and a removal leaves no
// tombstone, so a table that stays the same size stays in the same memory.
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

// Remove takes out a row that is in the index.
func (x *Index) Remove(hash uint32, row int32) {
	mask := x.mask()
	gap := hash & mask
	for x.slots[gap].row != row {
		gap = (gap + 1) & mask
	}
	// A search stops at a free slot, so each later row whose search passes the gap moves into it.
	for i := (gap + 1) & mask; x.slots[i].row != 0; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = slot{}
	x.rows--
}

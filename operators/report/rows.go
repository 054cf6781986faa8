package report

import (
	"bytes"
	"hash/maphash"
	"iter"

	"github.com/tipstream/tipstream/operators/internal/index"
)

// rows holds a key and some sums for each group of rides, in arrays that have no
// pointers. Rows are numbered from 1, and never removed.
type rows struct {
	width int
	sums  []wide // each row's count of rides, then the sums of each measure
	keys  []byte
	ends  []int // of each row's key
	index index.Index
}

func newRows() rows { return rows{width: 1, ends: []int{0}} }

func (r *rows) len() int                { return r.index.Len() }
func (r *rows) keyOf(row int32) []byte  { return r.keys[r.ends[row-1]:r.ends[row]] }
func (r *rows) sumsOf(row int32) []wide { return r.sums[int(row-1)*r.width:][:r.width] }

var hashSeed = maphash.MakeSeed()

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(hashSeed, key)) }

// find returns the row with a key, or 0.
func (r *rows) find(key []byte) int32 {
	for row := range r.index.Candidates(hashOf(key)) {
		if bytes.Equal(r.keyOf(row), key) {
			return row
		}
	}
	return 0
}

// insert adds a row for a key that has none.
func (r *rows) insert(key []byte) int32 {
	row := int32(len(r.ends))
	r.keys, r.sums = append(r.keys, key...), append(r.sums, make([]wide, r.width)...)
	r.ends = append(r.ends, len(r.keys))
	r.index.Add(hashOf(key), row)
	return row
}

func (r *rows) all() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for row := int32(1); int(row) < len(r.ends); row++ {
			if !yield(row) {
				return
			}
		}
	}
}

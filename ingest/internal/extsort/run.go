package extsort

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// run is records in memory. It has no pointers for the garbage collector to follow.
type run struct {
	data    []byte // each record after its length, as in the file
	entries []entry
}

// lengthBytes is the size of a record's length.
const lengthBytes = 4

// entry stands for a record in the sort, which then seldom has to look at the record.
type entry struct {
	high, low  uint64 // its first bytes
	start, end uint32 // in data
}

// hasRoom is true of an empty run, however long the record.
func (r *run) hasRoom(record []byte, limit int) bool {
	return len(r.data) == 0 || len(r.data)+lengthBytes+len(record) <= limit
}

func (r *run) add(record []byte, limit int) {
	// The small steps of append would leave several times the limit as garbage, and overshoot it.
	if needed := len(r.data) + lengthBytes + len(record); needed > cap(r.data) {
		r.data = append(make([]byte, 0, min(4*needed, limit)), r.data...)
	}
	r.data = binary.LittleEndian.AppendUint32(r.data, uint32(len(record)))
	start := len(r.data)
	r.data = append(r.data, record...)

	var prefix [16]byte
	copy(prefix[:], record)
	r.entries = append(r.entries, entry{
		high: binary.BigEndian.Uint64(prefix[:8]), low: binary.BigEndian.Uint64(prefix[8:]),
		start: uint32(start), end: uint32(len(r.data)),
	})
}

func (r *run) sort() {
	slices.SortFunc(r.entries, func(a, b entry) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return bytes.Compare(r.data[a.start:a.end], r.data[b.start:b.end])
	})
}

func (r *run) records(yield func([]byte, error) bool) {
	for _, e := range r.entries {
		if !yield(r.data[e.start:e.end], nil) {
			return
		}
	}
}

func (r *run) writeTo(out *bufio.Writer) {
	for _, e := range r.entries {
		_, _ = out.Write(r.data[e.start-lengthBytes : e.end]) // Flush returns the first error.
	}
}

func (r *run) reset() { r.data, r.entries = r.data[:0], r.entries[:0] }

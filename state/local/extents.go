package local

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"sort"
	"sync/atomic"
)

const (
	// mostExtents bounds the extents of a keyspace.
	mostExtents = 256
	// A gap is wide if it is more than one part in this many of the range that it lies in.
	wideGapParts = 32
)

func keyspaceOf(key []byte) byte {
	if len(key) == 0 {
		return 0
	}
	return key[0]
}

// positionOf returns the eight bytes that follow a key's keyspace.
func positionOf(key []byte) uint64 {
	var padded [9]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[1:])
}

// extent is a range of positions, with both its ends.
type extent struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// wideGap returns the size above which a gap in the extent is wide.
func (e extent) wideGap() uint64 { return max((e.Last-e.First)/wideGapParts, 1) }

// extents covers the position of every key that has ever had a value, and little else. So most
// absent keys are known to be absent without asking Pebble, even though a few stray keys
// lie far to each side. It may be read while one goroutine adds to it.
type extents struct {
	byKeyspace [256]atomic.Pointer[[]extent] // in order, and apart
}

func (e *extents) of(keyspace byte) []extent {
	if list := e.byKeyspace[keyspace].Load(); list != nil {
		return *list
	}
	return nil
}

// firstReaching returns the index of the first extent that does not end before a position.
func firstReaching(list []extent, position uint64) int {
	return sort.Search(len(list), func(i int) bool { return list[i].Last >= position })
}

func (e *extents) cover(keyspace byte, position uint64) bool {
	list := e.of(keyspace)
	i := firstReaching(list, position)
	return i < len(list) && list[i].First <= position
}

func (e *extents) add(keyspace byte, added []extent) {
	all := slices.Concat(e.of(keyspace), added)
	slices.SortFunc(all, func(a, b extent) int { return cmp.Compare(a.First, b.First) })
	all = bridge(all, 1)
	if len(all) > mostExtents {
		all = bridge(all, medianGap(all))
	}
	e.byKeyspace[keyspace].Store(&all)
}

// bridge joins, in place, the extents that overlap or are at most a gap apart.
func bridge(sorted []extent, gap uint64) []extent {
	joined := sorted[:0]
	for _, next := range sorted {
		last := len(joined) - 1
		if last < 0 || next.First > joined[last].Last && next.First-joined[last].Last > gap {
			joined = append(joined, next)
		} else {
			joined[last].Last = max(joined[last].Last, next.Last)
		}
	}
	return joined
}

func medianGap(list []extent) uint64 {
	gaps := make([]uint64, len(list)-1)
	for i := range gaps {
		gaps[i] = list[i+1].First - list[i].Last
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2]
}

// tableLimit returns the key before which a table must end, given its first: the next wide gap or
// the next keyspace, or nil if there is neither. A table that went further would overlap
// all those in between, and they would be compacted and stored again with it.
func (e *extents) tableLimit(first []byte) []byte {
	keyspace := keyspaceOf(first)
	list := e.of(keyspace)
	for i := firstReaching(list, positionOf(first)) + 1; i < len(list); i++ {
		whole := extent{First: list[0].First, Last: list[len(list)-1].Last}
		if list[i].First-list[i-1].Last > whole.wideGap() {
			return binary.BigEndian.AppendUint64([]byte{keyspace}, list[i].First)
		}
	}
	if keyspace == math.MaxUint8 {
		return nil
	}
	return []byte{keyspace + 1}
}

func (e *extents) encode() ([]byte, error) {
	stored := map[byte][]extent{}
	for keyspace := range e.byKeyspace {
		if list := e.of(byte(keyspace)); len(list) > 0 {
			stored[byte(keyspace)] = list
		}
	}
	return json.Marshal(stored)
}

func (e *extents) decode(data []byte) error {
	var stored map[byte][]extent
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	for keyspace, list := range stored {
		e.add(keyspace, list)
	}
	return nil
}

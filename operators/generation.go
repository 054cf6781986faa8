package operators

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
	"github.com/tipstream/tipstream/operators/internal/index"
)

// generation is what has changed in a [table] between two spills.
type generation struct {
	entries []entry
	index   index.Index
	pages   map[pageKey][]timer // with none where a page is deleted
}

// hashSeed is odd, and keeps a producer from choosing keys that collide.
var hashSeed = rand.Uint64() | 1

func hashOf(id event.ID) uint32 { return uint32(binary.LittleEndian.Uint64(id[:]) * hashSeed >> 32) }

func (g *generation) empty() bool { return len(g.entries)+len(g.pages) == 0 }

// find returns a ride's entry, valid until the next change, or nil.
func (g *generation) find(id event.ID) *entry {
	for row := range g.index.Candidates(hashOf(id)) {
		if e := &g.entries[row-1]; e.id == id {
			return e
		}
	}
	return nil
}

func (g *generation) set(e *entry) {
	if there := g.find(e.id); there != nil {
		*there = *e
		return
	}
	g.entries = append(g.entries, *e)
	g.index.Add(hashOf(e.id), int32(len(g.entries)))
}

func (g *generation) setPage(key pageKey, timers []timer) {
	if g.pages == nil {
		g.pages = map[pageKey][]timer{}
	}
	g.pages[key] = timers
}

// reset empties the generation, and keeps its memory for the next.
func (g *generation) reset() {
	clear(g.entries)
	g.entries, g.pages = g.entries[:0], nil
	g.index.Clear()
}

// changes yields the generation as keys and values, in order of key. It runs on the store's goroutine.
func (g *generation) changes(yield func(key, value []byte) bool) {
	var key []byte
	var value codec.Writer
	for _, page := range slices.SortedFunc(maps.Keys(g.pages), pageKey.compare) {
		key, value.Bytes = page.appendTo(key[:0]), value.Bytes[:0]
		writePage(&value, g.pages[page])
		if !yield(key, value.Bytes) {
			return
		}
	}
	for _, sorted := range g.inOrder() {
		e := &g.entries[sorted.entry]
		key, value.Bytes = appendRideKey(key[:0], e.rideKey), value.Bytes[:0]
		e.write(&value)
		if !yield(key, value.Bytes) {
			return
		}
	}
}

// sortedEntry is small, so that a sort stays within the processor's cache.
type sortedEntry struct {
	pickup int64
	entry  int
}

func (g *generation) inOrder() []sortedEntry {
	order := make([]sortedEntry, len(g.entries))
	for i := range order {
		order[i] = sortedEntry{g.entries[i].pickup, i}
	}
	slices.SortFunc(order, func(a, b sortedEntry) int {
		if a.pickup != b.pickup {
			return cmp.Compare(a.pickup, b.pickup)
		}
		return bytes.Compare(g.entries[a.entry].id[:], g.entries[b.entry].id[:])
	})
	return order
}

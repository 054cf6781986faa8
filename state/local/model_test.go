package local

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// model drives a store and a map alike. In the map, a key that was deleted has an empty value.
type model struct {
	t       *testing.T
	random  *rand.Rand
	archive *archive
	dir     string
	store   *Store

	want    contents
	keys    []string // all that were ever written, whatever has been gone back on since
	now     uint64
	lastEnd func() error
	pending []pendingState
	saved   []savedState
}

type pendingState struct {
	checkpoint *Checkpoint
	want       contents
}

type savedState struct {
	files []File
	want  contents
}

func TestAStoreAgreesWithAMap(t *testing.T) {
	seeds := 8
	if testing.Short() {
		seeds = 1
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), archive: newArchive(), dir: newDir(t)}
			m.saved = []savedState{{want: contents{}}}
			m.reopen()
			for range 120 {
				m.step()
			}
			m.check(len(m.keys))
		})
	}
}

func (m *model) step() {
	switch n := m.random.IntN(20); {
	case n < 10:
		m.write()
	case n < 13:
		m.pending = append(m.pending, pendingState{m.store.Checkpoint(), maps.Clone(m.want)})
	case n < 16:
		m.savePending()
	case n < 19:
		m.check(500)
	default:
		m.reopen()
	}
}

// write does not wait, so checkpoints and closing must keep their place among the writes.
func (m *model) write() {
	changes := contents{}
	count := []int{0, 1, 30, 300, 3000}[m.random.IntN(5)]
	fresh := m.random.IntN(3) > 0
	for range count {
		key := m.key(fresh || len(m.keys) == 0)
		changes[key] = ""
		if m.random.IntN(8) > 0 {
			changes[key] = noise(m.random, 1+m.random.IntN(500))
		}
	}
	maps.Copy(m.want, changes)
	m.lastEnd = m.store.Write(changes.sorted())
}

func (m *model) key(fresh bool) (key string) {
	if !fresh {
		return m.keys[m.random.IntN(len(m.keys))]
	}
	m.now++
	switch m.random.IntN(200) {
	case 0:
		key = keyAt(byte(m.random.Uint32()), m.random.Uint64(), 0)
	case 1:
		key = noise(m.random, 1+m.random.IntN(9))
	case 2:
		key = keyAt('r', year2088+m.random.Uint64N(1e7), 0)
	default:
		key = keyAt('r', year2013+m.now-m.random.Uint64N(300), m.random.Uint64())
	}
	m.keys = append(m.keys, key)
	return key
}

func (m *model) savePending() {
	for _, p := range m.pending {
		m.saved = append(m.saved, savedState{m.archive.save(m.t, p.checkpoint), p.want})
	}
	m.pending = nil
}

// check looks up some keys in any order, and then in order of key.
func (m *model) check(count int) {
	require.NoError(m.t, m.lastEnd())
	sample := contents{}
	for range min(count, len(m.keys)) {
		key := m.key(false)
		sample[key], sample[key+"?"] = m.want[key], m.want[key+"?"]
	}
	requireContents(m.t, m.store, sample)
	for _, key := range slices.Sorted(maps.Keys(sample)) {
		requireContents(m.t, m.store, contents{key: sample[key]})
	}
}

// reopen goes back to one of the last checkpoints, on the same disk or an empty one.
func (m *model) reopen() {
	if m.store != nil {
		m.store.Close()
	}
	if m.random.IntN(3) == 0 {
		m.dir = newDir(m.t)
	}
	from := m.saved[max(0, len(m.saved)-1-m.random.IntN(3))]
	m.store, m.want = m.archive.open(m.t, m.dir, from.files), maps.Clone(from.want)
	m.pending, m.lastEnd = nil, func() error { return nil }
	m.check(500)
}

//go:build unix

package local

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// load is a way in which rides come.
type load struct {
	name              string
	rides, perWrite   int
	writesPerSave     int
	perSecond         float64 // of pickup time; negative if they descend
	strays, rewritten bool
}

// disorder is how far, in seconds, a pickup may lie behind those that come with it.
const disorder = 1200

var loads = []load{
	{name: "backlog", rides: 2_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: 6},
	{name: "strays", rides: 2_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: 6, strays: true},
	{name: "descending", rides: 2_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: -6, strays: true},
	{name: "rewritten", rides: 1_500_000, perWrite: 50_000, writesPerSave: 10, perSecond: 6, rewritten: true},
	{name: "crowded", rides: 2_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: 300, strays: true},
	{name: "live", rides: 600_000, perWrite: 1_000, writesPerSave: 1, perSecond: 100},
	{name: "live-strays", rides: 600_000, perWrite: 1_000, writesPerSave: 1, perSecond: 100, strays: true},
	{name: "live-slow", rides: 120_000, perWrite: 60, writesPerSave: 1, perSecond: 6},
	{name: "small-budget", rides: 500_000, perWrite: 10, writesPerSave: 5_000, perSecond: 6, strays: true},
}

type rideKey [25]byte

// key returns the key of the nth ride.
func (l load) key(n int) (key rideKey) {
	var random rand.PCG
	random.Seed(1, uint64(n))
	pickup := uint64(year2013+int64(float64(n)/l.perSecond)) - random.Uint64()%disorder
	if l.strays && n%997 == 0 {
		pickup = []uint64{year2001, year2088}[n%2] + random.Uint64()%(365*86400)
	}
	key[0] = 'r'
	binary.BigEndian.PutUint64(key[1:], pickup)
	binary.BigEndian.PutUint64(key[9:], random.Uint64())
	binary.BigEndian.PutUint64(key[17:], random.Uint64())
	return key
}

// writes returns the sorted keys of each write. A ride that is rewritten comes again 500,000 rides later.
func (l load) writes() (writes [][]rideKey) {
	for first := 0; first < l.rides; first += l.perWrite {
		var keys []rideKey
		for n := first; n < first+l.perWrite; n++ {
			keys = append(keys, l.key(n))
			if l.rewritten && n >= 500_000 {
				keys = append(keys, l.key(n-500_000))
			}
		}
		slices.SortFunc(keys, func(a, b rideKey) int { return bytes.Compare(a[:], b[:]) })
		writes = append(writes, keys)
	}
	return writes
}

// rideValues returns values of the size of the join's. They do not compress, where real ones shrink by a quarter.
func rideValues() (values [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 13_001 {
		value := fmt.Appendf(nil, "%X%XCMT CRD", noise(random, 16), noise(random, 16))
		for field := range 20 + random.IntN(40) {
			value = append(value, byte(field), byte(random.IntN(4)*random.IntN(30)))
		}
		values = append(values, append(value, noise(random, 48)...))
	}
	return values
}

func withValues(keys []rideKey, values [][]byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for k := range keys {
			if !yield(keys[k][:], values[k%len(values)]) {
				return
			}
		}
	}
}

// cost is what it took to store a load.
type cost struct {
	keys, written, uploaded, kept, files, manifest int64
}

// fill writes a load, and reads out the new files of each checkpoint.
func (l load) fill(b *testing.B, s *Store, writes [][]rideKey) (c cost) {
	values := rideValues()
	uploaded := map[Content]bool{}
	for i, keys := range writes {
		require.NoError(b, s.Write(func(yield func([]byte, []byte) bool) {
			for k := range keys {
				value := values[c.keys%int64(len(values))]
				c.keys++
				c.written += int64(len(keys[k]) + len(value))
				if !yield(keys[k][:], value) {
					return
				}
			}
		})())
		// A real pipeline is slow enough for compactions to keep up.
		for l.perWrite >= 1_000 && s.database.pebble.Metrics().Compact.NumInProgress > 0 {
			time.Sleep(5 * time.Millisecond)
		}
		if (i+1)%l.writesPerSave == 0 {
			c.save(b, s.Checkpoint(), uploaded)
		}
	}
	return c
}

func (c *cost) save(b *testing.B, checkpoint *Checkpoint, uploaded map[Content]bool) {
	defer checkpoint.Release()
	files, err := checkpoint.Files()
	require.NoError(b, err)
	c.files, c.kept, c.manifest = int64(len(files)), 0, 0
	for _, file := range files {
		c.kept += file.Size
		if !isTable(file.Name) {
			c.manifest += file.Size
		}
		if !uploaded[file.Content] {
			require.NoError(b, checkpoint.Copy(io.Discard, file))
			uploaded[file.Content] = true
			c.uploaded += file.Size
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWrite counts the CPU of writes, compactions and checkpoints, and the bytes that
// checkpoints upload for each byte written.
func BenchmarkWrite(b *testing.B) {
	for _, l := range loads {
		b.Run(l.name, func(b *testing.B) {
			writes := l.writes()
			for b.Loop() {
				s := newArchive().open(b, newDir(b), nil)
				before := cpuTime(b)
				c := l.fill(b, s, writes)
				s.Close()
				b.ReportMetric(float64(cpuTime(b)-before)/float64(c.keys), "cpu-ns/key")
				b.ReportMetric(float64(c.uploaded)/float64(c.written), "uploaded/written")
				b.ReportMetric(float64(c.kept)/float64(l.rides), "disk-B/ride")
				b.ReportMetric(float64(c.uploaded)/float64(len(writes)/l.writesPerSave), "B/checkpoint")
				b.ReportMetric(float64(c.files), "files")
				b.ReportMetric(float64(c.manifest), "manifest-B")
			}
		})
	}
}

func BenchmarkGet(b *testing.B) {
	l := load{rides: 1_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: 6, strays: true}
	s := newArchive().open(b, newDir(b), nil)
	l.fill(b, s, l.writes())
	for _, test := range []struct {
		name  string
		found bool
		key   func(n int) rideKey
	}{
		{"miss-past-the-end", false, func(n int) rideKey { return l.key(l.rides + 10_000 + n) }},
		{"miss-within", false, func(n int) rideKey {
			key := l.key(n)
			key[24]++
			return key
		}},
		{"hit-ascending", true, l.key},
		{"hit-descending", true, func(n int) rideKey { return l.key(l.rides - 1 - n) }},
		{"hit-anywhere", true, func(n int) rideKey { return l.key(n * 7919 % l.rides) }},
	} {
		b.Run(test.name, func(b *testing.B) {
			b.ReportAllocs()
			var key rideKey
			before := cpuTime(b)
			for n := 0; b.Loop(); n++ {
				key = test.key(n % l.rides)
				if value, err := s.Get(key[:]); err != nil || (value != "") != test.found {
					b.Fatalf("key %x: %q, %v", key, value, err)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
		})
	}
}

// BenchmarkRewriteInReverse reads each ride and writes it again, as when all fares follow all trips backwards.
func BenchmarkRewriteInReverse(b *testing.B) {
	l := load{rides: 1_000_000, perWrite: 50_000, writesPerSave: 10, perSecond: 6, strays: true}
	writes, values := l.writes(), rideValues()
	for b.Loop() {
		s := newArchive().open(b, newDir(b), nil)
		l.fill(b, s, writes)
		before := cpuTime(b)
		for i, keys := range slices.Backward(writes) {
			for n := (i+1)*l.perWrite - 1; n >= i*l.perWrite; n-- {
				key := l.key(n)
				if value, err := s.Get(key[:]); value == "" {
					b.Fatalf("key %x is missing: %v", key, err)
				}
			}
			s.Write(withValues(keys, values))
		}
		_, err := s.Checkpoint().Files()
		require.NoError(b, err)
		b.ReportMetric(float64(cpuTime(b)-before)/float64(l.rides), "cpu-ns/ride")
		s.Close()
	}
}

func BenchmarkIdleStore(b *testing.B) {
	dir := newDir(b)
	for b.Loop() {
		s, err := Open(b.Context(), dir, nil, nil)
		require.NoError(b, err)
		_, err = s.Checkpoint().Files()
		require.NoError(b, err)
		s.Close()
	}
}

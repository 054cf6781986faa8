package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// Pickups, in seconds.
const (
	year2001 = 978_307_200
	year2013 = 1_356_998_400
	year2088 = 3_723_753_600
)

func keyAt(keyspace byte, position, id uint64) string {
	key := binary.BigEndian.AppendUint64([]byte{keyspace}, position)
	return string(binary.BigEndian.AppendUint64(key, id))
}

// contents maps keys to values. As changes, an empty value deletes its key.
type contents map[string]string

func (c contents) sorted() iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		var key, value []byte // reused, as a caller may
		for _, k := range slices.Sorted(maps.Keys(c)) {
			key, value = append(key[:0], k...), append(value[:0], c[k]...)
			if !yield(key, value) {
				return
			}
		}
	}
}

func noise(random *rand.Rand, size int) string {
	var data []byte
	for len(data) < size {
		data = binary.LittleEndian.AppendUint64(data, random.Uint64())
	}
	return string(data[:size])
}

// rides returns a ride a second. 2,000 of them are enough for a table of their own.
func rides(seed, first uint64, count int) contents {
	random := rand.New(rand.NewPCG(seed, first))
	made := contents{}
	for i := range uint64(count) {
		made[keyAt('r', year2013+first+i, 0)] = noise(random, 200)
	}
	return made
}

func write(t testing.TB, s *Store, changes contents) {
	t.Helper()
	require.NoError(t, s.Write(changes.sorted())())
}

func requireContents(t testing.TB, s *Store, want contents) {
	t.Helper()
	for key, value := range want {
		got, err := s.Get([]byte(key))
		if err != nil || got != value {
			require.NoError(t, err)
			require.Equal(t, value, got, "key %x", key)
		}
	}
}

// archive keeps the files of checkpoints, as NATS does.
type archive struct {
	stored        map[Content][]byte
	tablesFetched atomic.Int64
}

func newArchive() *archive { return &archive{stored: map[Content][]byte{}} }

func (a *archive) trySave(checkpoint *Checkpoint) ([]File, error) {
	defer checkpoint.Release()
	files, err := checkpoint.Files()
	for _, file := range files {
		if _, found := a.stored[file.Content]; found {
			continue
		}
		var data bytes.Buffer
		if err := checkpoint.Copy(&data, file); err != nil {
			return nil, err
		}
		a.stored[file.Content] = data.Bytes()
	}
	return files, err
}

func (a *archive) save(t testing.TB, checkpoint *Checkpoint) []File {
	t.Helper()
	files, err := a.trySave(checkpoint)
	require.NoError(t, err)
	return files
}

func (a *archive) fetch(_ context.Context, to io.Writer, file File) error {
	if isTable(file.Name) {
		a.tablesFetched.Add(1)
	}
	_, err := to.Write(a.stored[file.Content])
	return err
}

func (a *archive) open(t testing.TB, dir string, files []File) *Store {
	t.Helper()
	return a.openOn(t, vfs.Default, dir, files)
}

func (a *archive) openOn(t testing.TB, disk vfs.FS, dir string, files []File) *Store {
	t.Helper()
	s, err := open(t.Context(), disk, dir, files, a.fetch)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// newDir returns a folder whose siblings are removed with it.
func newDir(t testing.TB) string { return filepath.Join(t.TempDir(), "shard") }

func tablesOnDisk(t testing.TB, s *Store) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.folder.tables(), "*"))
	require.NoError(t, err)
	return paths
}

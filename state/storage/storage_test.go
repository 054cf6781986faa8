package storage_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
)

func TestDisk(t *testing.T) { testStore(t, t.TempDir()) }

func TestS3(t *testing.T) {
	bucket := testbed.S3(t)
	testStore(t, bucket.Address())
	t.Run("conditional", func(t *testing.T) { testOutcomeOfConditionalWrite(t, bucket) })
	t.Run("replaced", func(t *testing.T) { testReplacedObjectIsNotMixedWithTheOld(t, bucket) })
	t.Run("break", func(t *testing.T) { testDownloadGoesOnAfterBreak(t, bucket) })
}

// testStore holds a store to what every store must do.
func testStore(t *testing.T, root string) {
	for name, test := range map[string]func(*testing.T, string){
		"absent":   testAbsent,
		"whole":    testFileAppearsWhole,
		"large":    testLargeFile,
		"race":     testOneOfManyWritersWins,
		"folders":  testFolders,
		"oddNames": testOddNames,
	} {
		t.Run(name, func(t *testing.T) {
			folder := storage.Join(root, name)
			require.NoError(t, storage.MakeFolder(folder))
			test(t, folder)
		})
	}
}

func put(t *testing.T, address, content string) {
	t.Helper()
	require.NoError(t, storage.MakeFolder(storage.Dir(address)))
	require.NoError(t, storage.WriteFile(t.Context(), address, []byte(content)))
}

func get(t *testing.T, address string) string {
	t.Helper()
	content, err := storage.ReadFile(t.Context(), address)
	require.NoError(t, err)
	return string(content)
}

func namesIn(t *testing.T, folder string) func([]storage.Info, error) []string {
	return func(entries []storage.Info, err error) (names []string) {
		t.Helper()
		require.NoError(t, err)
		for _, entry := range entries {
			name, within := storage.Rel(folder, entry.Address)
			require.True(t, within, entry.Address)
			names = append(names, name)
		}
		return names
	}
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func testAbsent(t *testing.T, folder string) {
	ctx, address := t.Context(), storage.Join(folder, "ride")
	put(t, address+"s", "a longer name")
	_, err := storage.ReadFile(ctx, address)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = storage.Open(ctx, address)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	exists, err := storage.Exists(ctx, address)
	assert.NoError(t, err)
	assert.False(t, exists)
	assert.NoError(t, storage.Remove(ctx, address))
	assert.Empty(t, namesIn(t, folder)(storage.List(ctx, address)))
}

func testFileAppearsWhole(t *testing.T, folder string) {
	ctx, address := t.Context(), storage.Join(folder, "file")
	put(t, address, "")
	assert.Empty(t, get(t, address))
	put(t, address, "old")
	old, err := storage.Stat(ctx, address)
	require.NoError(t, err)

	start := func() *storage.Writer {
		w, err := storage.Create(ctx, address)
		require.NoError(t, err)
		_, err = io.WriteString(w, "?ewer")
		require.NoError(t, err)
		_, err = w.WriteAt([]byte("n"), 0)
		require.NoError(t, err)
		return w
	}
	start().Abort()
	w := start()
	assert.Equal(t, "old", get(t, address))
	require.NoError(t, w.Commit())
	w.Abort()
	assert.Equal(t, "newer", get(t, address))

	now, err := storage.Stat(ctx, address)
	require.NoError(t, err)
	assert.NotEqual(t, old.Version, now.Version)
	listed, err := storage.List(ctx, folder)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, now.Version, listed[0].Version)
	assert.EqualValues(t, 5, listed[0].Size)

	file, err := storage.Open(ctx, address)
	require.NoError(t, err)
	defer file.Close()
	assert.NoError(t, iotest.TestReader(file, []byte("newer")))
}

func testLargeFile(t *testing.T, folder string) {
	address, content := storage.Join(folder, "parts"), noise(17<<20+5)
	require.NoError(t, storage.WriteFile(t.Context(), address, content))
	file, err := storage.Open(t.Context(), address)
	require.NoError(t, err)
	defer file.Close()
	streamed, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, streamed))

	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		offset, part := random.IntN(len(content)), make([]byte, random.IntN(3<<20))
		n, err := file.ReadAt(part, int64(offset))
		if offset+len(part) > len(content) {
			require.Equal(t, io.EOF, err)
		} else {
			require.NoError(t, err)
		}
		require.True(t, bytes.Equal(content[offset:min(offset+len(part), len(content))], part[:n]), offset)
	}
}

func testOneOfManyWritersWins(t *testing.T, folder string) {
	require.NoError(t, storage.CheckConditionalWrites(t.Context(), folder))
	for round := range 2 {
		address := storage.Join(folder, fmt.Sprint(round))
		var writers sync.WaitGroup
		outcomes := make([]error, 4)
		for i := range outcomes {
			writers.Go(func() { outcomes[i] = storage.WriteNew(t.Context(), address, fmt.Append(nil, i)) })
		}
		writers.Wait()
		winner := get(t, address)
		for i, outcome := range outcomes {
			if fmt.Sprint(i) == winner {
				assert.NoError(t, outcome)
			} else {
				assert.ErrorIs(t, outcome, fs.ErrExist)
			}
		}
	}
	assert.Equal(t, []string{"0", "1"}, namesIn(t, folder)(storage.List(t.Context(), folder)))
}

func testFolders(t *testing.T, folder string) {
	ctx, names := t.Context(), namesIn(t, folder)
	for _, name := range []string{"a.csv", "b.txt", "y=1/c.csv", "y=1/m=2/d.csv", "y=10/e.csv"} {
		put(t, storage.Join(folder, name), name)
	}
	info, err := storage.Stat(ctx, storage.Join(folder, "y=1"))
	require.NoError(t, err)
	assert.True(t, info.IsFolder)
	assert.Equal(t, []string{"a.csv", "b.txt", "y=1", "y=10"}, names(storage.List(ctx, folder+"/")))

	var walked []storage.Info
	err = storage.Walk(ctx, folder, func(entry storage.Info) error {
		walked = append(walked, entry)
		if entry.Name() == "m=2" {
			return fs.SkipDir
		}
		return nil
	})
	assert.Equal(t, []string{"a.csv", "b.txt", "y=1", "y=1/c.csv", "y=1/m=2", "y=10", "y=10/e.csv"}, names(walked, err))

	for pattern, want := range map[string][]string{
		"*.csv":        {"a.csv"},
		"[ab].???":     {"a.csv", "b.txt"},
		"y=*":          {"y=1", "y=10"},
		"*/*.csv":      {"y=1/c.csv", "y=10/e.csv"},
		"*/m=2/d.csv":  {"y=1/m=2/d.csv"},
		"**/*.csv":     {"a.csv", "y=1/c.csv", "y=1/m=2/d.csv", "y=10/e.csv"},
		"y=1/**":       {"y=1/c.csv", "y=1/m=2", "y=1/m=2/d.csv"},
		"a.csv":        {"a.csv"},
		"none/*.csv":   nil,
		"nothing.json": nil,
	} {
		assert.Equal(t, want, names(storage.Glob(ctx, storage.Join(folder, pattern))), pattern)
	}

	require.NoError(t, storage.RemoveAll(ctx, storage.Join(folder, "y=1")))
	assert.Equal(t, []string{"a.csv", "y=10/e.csv"}, names(storage.Glob(ctx, storage.Join(folder, "**/*.csv"))))
}

func testOddNames(t *testing.T, folder string) {
	for _, name := range []string{"hour=10%3A00", "a b+c", "#1", "café", "me@home"} {
		address := storage.Join(folder, name)
		put(t, address, name)
		assert.Equal(t, []string{name}, namesIn(t, folder)(storage.ListPrefix(t.Context(), folder, name)))
		assert.Equal(t, name, get(t, address))
	}
}

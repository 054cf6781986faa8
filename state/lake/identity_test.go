package lake

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWritersThatRaceReserveOneID(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	id, err := Identify(dir, false)
	require.NoError(t, err)
	assert.Empty(t, id)
	assert.NoDirExists(t, dir)

	early := open(t, dir, Latest)
	ids := make([]string, 8)
	var writers sync.WaitGroup
	for i := range ids {
		writers.Go(func() {
			id, err := Identify(dir, true)
			assert.NoError(t, err)
			ids[i] = id
		})
	}
	writers.Wait()
	require.Len(t, slices.Compact(ids), 1)
	require.NotEmpty(t, ids[0])
	assert.Equal(t, ids[0], open(t, dir, Latest).ID())

	land(t, early, 1)
	landed := open(t, dir, Latest)
	assert.Zero(t, landed.Version)
	assert.Equal(t, ids[0], landed.metaData.ID)
}

func TestAReplacedFolderIsNotWritten(t *testing.T) {
	remove := func(t *testing.T, dir string) { require.NoError(t, os.RemoveAll(dir)) }
	acts := map[string]func(t *testing.T, dir string){
		"deleted":     remove,
		"log deleted": func(t *testing.T, dir string) { remove(t, filepath.Join(dir, "_delta_log")) },
		"reserved again": func(t *testing.T, dir string) {
			remove(t, dir)
			_, err := Identify(dir, true)
			require.NoError(t, err)
		},
		"another table": func(t *testing.T, dir string) {
			remove(t, dir)
			for from := range int64(3) {
				offer(t, dir, from, from+1)
			}
		},
	}
	for name, act := range acts {
		for _, commits := range []uint64{0, 2} {
			t.Run(name, func(t *testing.T) {
				dir := filepath.Join(t.TempDir(), "lake")
				table := open(t, dir, Latest)
				rewindTo(t, table, 0)
				for commit := range commits {
					land(t, table, commit+1)
				}
				fromStream, fromFiles := batchFrom(t, table, "s", 10, 20, 1), batchOf(t, table, 20, 30, 1)
				act(t, dir)
				before := filesUnder(dir)

				_, err := table.Resume(whole, holdingUpTo(0))
				require.ErrorIs(t, err, ErrReplaced)
				require.ErrorIs(t, fromStream.CommitStream(table.mark(whole), Mark{20, 20}), ErrReplaced)
				require.ErrorIs(t, fromFiles.CommitFiles(nil), ErrReplaced)
				require.ErrorIs(t, table.Begin(Source{}).Add(rideOf(1, 5)), ErrReplaced)
				require.ErrorIs(t, table.Maintain(), ErrReplaced)
				assert.Equal(t, before, filesUnder(dir))
			})
		}
	}
}

func TestAnOlderCopyIsAReplacement(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	land(t, table, 1)
	land(t, table, 2)
	require.NoError(t, os.Remove(table.commitPath(1)))
	require.ErrorIs(t, table.Maintain(), ErrReplaced)
}

func TestATrimmedLogIsNoReplacement(t *testing.T) {
	dir := t.TempDir()
	idle := open(t, dir, Latest)
	land(t, idle, 1)
	setProperties(t, dir, map[string]string{logRetentionKey: "interval 0 days"})
	busy := open(t, dir, Latest)
	runFor(t, busy, day)
	require.NoFileExists(t, idle.commitPath(0))
	require.ErrorIs(t, idle.writeCommit([]action{idle.txn("late", 1)}), errVersionTaken)
	mark, err := idle.Resume(whole, holdingUpTo(1000))
	require.NoError(t, err)
	assert.Equal(t, busy.mark(whole), mark)
}

func TestAddressesWithAnotherSchemeAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, address := range []string{"gs://bucket/x", "gs:/bucket/x", "file:///lake", "git+ssh://a"} {
		_, err := Open(address, Latest)
		require.ErrorContains(t, err, "addresses are not supported", address)
		_, err = Identify(address, true)
		require.ErrorContains(t, err, "addresses are not supported", address)
	}
	assert.Empty(t, filesUnder("."))
	for _, path := range []string{
		`C:\lake`, "C:/lake", "c://lake", "lake", "s3://bucket/x", "azblob://a", "./s3://x", "/data/a:/b", "at:noon",
	} {
		assert.NoError(t, CheckPath(path), path)
	}
}

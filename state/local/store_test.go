package local

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fill writes three tables, and returns their contents and a checkpoint of them.
func (a *archive) fill(t testing.TB, s *Store) (contents, []File) {
	want := contents{}
	for i := range uint64(3) {
		changes := rides(1, i*2000, 2000)
		write(t, s, changes)
		maps.Copy(want, changes)
	}
	return want, a.save(t, s.Checkpoint())
}

func TestTablesOnDiskAreReused(t *testing.T) {
	a, dir := newArchive(), newDir(t)
	s := a.open(t, dir, nil)
	want, files := a.fill(t, s)
	unsaved := rides(1, 6000, 2000)
	write(t, s, unsaved)
	s.Close()

	s = a.open(t, dir, files)
	require.Zero(t, a.tablesFetched.Load())
	require.Len(t, tablesOnDisk(t, s), 3)
	for key := range unsaved {
		want[key] = ""
	}
	requireContents(t, s, want)
	require.Equal(t, files, a.save(t, s.Checkpoint()), "nothing has been written")
}

func TestACheckpointKeepsItsTablesUntilItIsReleased(t *testing.T) {
	a := newArchive()
	s := a.open(t, newDir(t), nil)
	first := rides(1, 0, 2000)
	write(t, s, first)
	held, table := s.Checkpoint(), tablesOnDisk(t, s)[0]
	write(t, s, rides(2, 0, 2000))
	require.NoError(t, s.database.pebble.Compact(t.Context(), []byte{0}, []byte{255}, false))
	s.database.pebble.TestOnlyWaitForCleaning()
	a.save(t, s.Checkpoint())

	requireContents(t, a.open(t, newDir(t), a.save(t, held)), first)
	write(t, s, nil) // It comes after the release.
	require.NoFileExists(t, table)
}

func TestMissesOutsideWhatIsStoredTouchNoFile(t *testing.T) {
	a := newArchive()
	s := a.open(t, newDir(t), nil)
	changes := rides(1, 0, 2000)
	changes[keyAt('r', year2001, 0)], changes[keyAt('r', year2088, 0)] = "early", "late"
	write(t, s, changes)
	s = a.open(t, newDir(t), a.save(t, s.Checkpoint()))
	for key := range rides(1, 2000, 100) {
		requireContents(t, s, contents{key: ""})
	}
	require.Nil(t, s.database.reader)
}

func TestReadsGoOnDuringWrites(t *testing.T) {
	a := newArchive()
	s := a.open(t, newDir(t), nil)
	want, _ := a.fill(t, s)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for range 12 {
			assert.NoError(t, s.Write(want.sorted())())
			s.Checkpoint().Release()
		}
	})
	for range 3 {
		requireContents(t, s, want)
	}
}

func TestAClosedStoreSaysSo(t *testing.T) {
	a := newArchive()
	s := a.open(t, newDir(t), nil)
	a.fill(t, s)
	s.Close()
	_, errGet := s.Get([]byte(keyAt('r', year2013, 0)))
	_, errFiles := s.Checkpoint().Files()
	for _, err := range []error{errGet, errFiles, s.Write(rides(1, 0, 1).sorted())()} {
		require.ErrorIs(t, err, ErrClosed)
		require.NotErrorIs(t, err, ErrDisk)
	}
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	a, dir := newArchive(), newDir(t)
	first := a.open(t, dir, nil)
	want, _ := a.fill(t, first)
	require.Equal(t, dir+".1", a.open(t, dir, nil).Dir())
	require.Len(t, tablesOnDisk(t, first), 3)
	requireContents(t, first, want)

	first.Close()
	require.Equal(t, dir, a.open(t, dir, nil).Dir())
}

func TestAFolderWithOtherThingsIsLeftAlone(t *testing.T) {
	dir := newDir(t)
	theirs := filepath.Join(dir, tablesName, "accounts.csv")
	require.NoError(t, os.MkdirAll(filepath.Dir(theirs), 0o700))
	require.NoError(t, os.WriteFile(theirs, nil, 0o600))
	require.Equal(t, dir+".1", newArchive().open(t, dir, nil).Dir())
	require.FileExists(t, theirs)
}

func TestOpenSaysWhatIsAtFault(t *testing.T) {
	a, dir := newArchive(), newDir(t)
	_, files := a.fill(t, a.open(t, newDir(t), nil))
	errNetwork := errors.New("no network")
	for _, spoiled := range files {
		for want, outcome := range map[error]error{errNetwork: errNetwork, ErrWrongFile: nil} {
			_, err := Open(t.Context(), newDir(t), files, func(ctx context.Context, to io.Writer, file File) error {
				if file != spoiled {
					return a.fetch(ctx, to, file)
				}
				_, _ = io.WriteString(to, "other bytes")
				return outcome
			})
			require.ErrorIs(t, err, want, spoiled.Name)
			require.NotErrorIs(t, err, ErrDisk, spoiled.Name)
		}
	}

	_, err := Open(t.Context(), dir, append(slices.Clone(files), File{Name: "../x.sst"}), a.fetch)
	require.ErrorIs(t, err, ErrWrongFile)
	require.Equal(t, dir, a.open(t, dir, files).Dir(), "a failure frees the folder")
}

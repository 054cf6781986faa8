package lake

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/state/storage"
)

// holdingUpTo is a stream that has lost all after a sequence.
func holdingUpTo(held uint64) func(Mark) (uint64, error) {
	return func(mark Mark) (uint64, error) { return min(mark.Sequence, held), nil }
}

func rewindTo(t *testing.T, table *Table, sequence uint64) {
	t.Helper()
	mark, err := table.Resume(whole, holdingUpTo(sequence))
	require.NoError(t, err)
	require.Equal(t, Mark{Sequence: sequence}, mark)
}

// offer commits some rides as the stream's next messages, in a new process.
func offer(t *testing.T, dir string, from, to int64) {
	t.Helper()
	table := open(t, dir, Latest)
	after := table.mark(whole)
	through := Mark{after.Sequence + uint64(to-from), 1}
	require.NoError(t, batchFrom(t, table, "s", from, to, 1).CommitStream(after, through))
	require.NoError(t, table.Maintain())
}

// deleteCommit removes the rides of a stream's commit as a user would, and returns their file.
func deleteCommit(t *testing.T, dir string, through uint64) string {
	t.Helper()
	table := open(t, dir, Latest)
	for _, f := range table.files {
		if table.through(f) == through {
			tombstone := removeFile{Path: f.Path, DataChange: true, Extended: true, Size: f.Size}
			tombstone.DeletionTimestamp = time.Now().UnixMilli()
			commitAsOther(t, dir, action{Remove: &tombstone})
			return table.filePath(f.Path)
		}
	}
	require.FailNow(t, "no such commit")
	return ""
}

func span(from, to int64) (numbers []int64) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestALostTailStaysAndLandsOnce(t *testing.T) {
	onEachStore(t, "", testLostTail)
}

func testLostTail(t *testing.T, dir string) {
	table := open(t, dir, Latest)
	for commit := range uint64(25) {
		land(t, table, 10*(commit+1))
	}
	rewindTo(t, table, 35)
	rewind, ok := table.Rewound()
	assert.True(t, ok)
	assert.Equal(t, Rewind{From: 250, To: 35}, rewind)
	requireRides(t, open(t, dir, Latest), 250)
	rewindTo(t, table, 35)
	_, ok = table.Rewound()
	assert.False(t, ok)

	// New rides take the old sequences, and the old ones come after compactions and a second loss.
	for from := int64(250); from < 500; from += 10 {
		offer(t, dir, from, from+10)
	}
	rewindTo(t, table, 200)
	offer(t, dir, 415, 510)
	offer(t, dir, 35, 250)
	requireRides(t, open(t, dir, Latest), 510)
}

func TestDeletedRidesDoNotComeBack(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	for _, through := range []uint64{10, 20, 30, 40} {
		land(t, table, through)
	}
	require.NoError(t, os.Remove(deleteCommit(t, dir, 10)))
	require.NoError(t, os.Remove(deleteCommit(t, dir, 30)))
	rewindTo(t, table, 15)
	require.NoError(t, os.Remove(deleteCommit(t, dir, 40)))
	offer(t, dir, 15, 50)
	assert.Equal(t, slices.Concat(span(10, 20), span(40, 50)), numbers(t, open(t, dir, Latest)))
}

func TestRidesOfAFailedCommitAreNotTakenAsLanded(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 10)
	failWith(table, storage.ErrUncertain)
	require.Error(t, batchFrom(t, table, "s", 10, 20, 1).CommitStream(table.mark(whole), Mark{20, 20}))
	rewindTo(t, open(t, dir, Latest), 5)
	offer(t, dir, 5, 20)
	requireRides(t, open(t, dir, Latest), 20)
}

func TestATableOfTheFirstReleaseIsRewound(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	// It has no journals, and its compacted files do not say where they end.
	compacted := table.txn(whole.app(compactedTxn), 20)
	require.NoError(t, batchOf(t, table, 0, 20, 1).commit(
		optimize, map[string]string{sourceTag: "s"}, []action{compacted}, func() bool { return true }))
	for _, through := range []int64{30, 40} {
		mark := table.setMark(whole, Mark{uint64(through), through}, 0)[:2]
		require.NoError(t, batchOf(t, table, through-10, through, 1).commit(
			write, whole.tags(uint64(through)), mark, func() bool { return true }))
	}
	deleteCommit(t, dir, 30)
	land(t, table, 50)

	rewindTo(t, table, 5)
	offer(t, dir, 5, 60)
	assert.Equal(t, slices.Concat(span(0, 20), span(30, 60)), numbers(t, open(t, dir, Latest)))
}

func TestATailOutlivesItsJournals(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 10)
	deleteCommit(t, dir, 10)
	rewindTo(t, table, 0)
	require.NoError(t, table.sweepUnlogged(time.Now().Add(time.Hour)))
	left, err := os.ReadDir(table.privatePath(""))
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.True(t, strings.HasPrefix(left[0].Name(), tailPrefix))
	offer(t, dir, 0, 12)
	assert.Equal(t, span(10, 12), numbers(t, open(t, dir, Latest)))
}

func TestACopyWithoutThePrivateFolderRepeatsNoRide(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 30)
	rewindTo(t, table, 10)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, privateFolder)))
	offer(t, dir, 20, 35)
	rewindTo(t, table, 20)
	offer(t, dir, 10, 20)
	offer(t, dir, 30, 40)
	requireRides(t, open(t, dir, Latest), 40)
}

func TestAnotherStoreIsReadFromItsStart(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 30)
	mark, err := table.Resume(whole, func(Mark) (uint64, error) { return 50, nil })
	require.NoError(t, err)
	assert.Zero(t, mark)
	offer(t, dir, 0, 50)
	requireRides(t, open(t, dir, Latest), 50)
}

func TestARewoundMarkIsCheckedByTheLostOnesTime(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	land(t, table, 30)
	rewindTo(t, table, 20)
	var asked Mark
	_, err := table.Resume(whole, func(mark Mark) (uint64, error) {
		asked = mark
		return mark.Sequence, nil
	})
	require.NoError(t, err)
	assert.Equal(t, Mark{Sequence: 20, Stamp: 30}, asked)
}

func TestABatchFromBeforeARewindConflicts(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	stale := batchFrom(t, open(t, dir, Latest), "s", 0, 10, 1)
	land(t, table, 10)
	rewindTo(t, table, 0)
	require.ErrorIs(t, stale.CommitStream(Mark{}, Mark{10, 10}), ErrConflict)
}

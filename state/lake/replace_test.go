package lake

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/state/storage"
)

// rideAt returns a revision of a numbered ride. Rides begin a second apart, and the tip tells the revision.
func rideAt(n, revision int64) *event.Prediction {
	ride := rideOf(n, 1)
	ride.Trip.Pickup = event.Wall(time.Date(2013, 1, 1, 0, 0, int(n), 0, time.UTC))
	ride.Fare.Tip = event.Cents(revision)
	if revision > 0 {
		ride.Revision = event.IntOf(revision)
	}
	return ride
}

// revised lists revisions, each as a ride's number and its revision.
type revised [][2]int64

// begin fills a batch of the stream with the rides of a range, and then some revisions.
func begin(t testing.TB, lake *Table, from, to int64, revisions revised) (commit func() error, batch *Batch) {
	batch, after := lake.Begin(whole), lake.mark(whole)
	t.Cleanup(batch.Abort)
	for n := from; n < to; n++ {
		require.NoError(t, batch.Add(rideAt(n, 0)))
	}
	for _, r := range revisions {
		require.NoError(t, batch.Replace(rideAt(r[0], r[1])))
	}
	return func() error {
		defer batch.Abort()
		return batch.CommitStream(after, Mark{after.Sequence + uint64(to-from) + uint64(len(revisions)), 1})
	}, batch
}

func send(t testing.TB, lake *Table, from, to int64, revisions revised) *Batch {
	t.Helper()
	commit, batch := begin(t, lake, from, to, revisions)
	require.NoError(t, commit())
	return batch
}

// requireRevisions checks that a lake has each of its first rides once, and which of them are revised.
func requireRevisions(t *testing.T, dir string, rides int64, want map[int64]int64) {
	t.Helper()
	lake, got := open(t, dir, Latest), map[int64]int64{}
	requireRides(t, lake, rides)
	for _, file := range lake.Files() {
		require.NoError(t, ReadRows(t.Context(), file, event.PredictionColumns, func(ride *event.Prediction) error {
			if n := ride.Trip.Passengers.Value; ride.Revision.Valid {
				got[n] = ride.Revision.Value
				require.Equal(t, rideAt(n, got[n]), ride)
			}
			return nil
		}))
	}
	require.Equal(t, want, got)
}

func dataFilesIn(dir string) []string {
	return slices.DeleteFunc(filesUnder(dir), func(name string) bool { return !strings.HasSuffix(name, dataSuffix) })
}

func TestARevisionReplacesItsRowWhereverThatIs(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	for from := int64(0); from < 110; from += 10 {
		send(t, lake, from, from+10, nil)
		require.NoError(t, lake.Maintain())
	}
	require.Len(t, lake.files, 2, "a compacted file and a later one")
	before := lake.Version

	send(t, lake, 110, 120, revised{{5, 1}, {105, 1}, {115, 1}, {115, 2}, {5, 3}, {5, 2}})
	assert.Equal(t, before+1, lake.Version, "the mark and the revisions are one commit")
	requireRevisions(t, dir, 120, map[int64]int64{5: 3, 105: 1, 115: 2})
	requireRides(t, open(t, dir, before), 110)
	assert.Len(t, dataFilesIn(dir), len(lake.files)+len(lake.removed))

	files := lake.Files()
	send(t, lake, 0, 0, revised{{5, 2}, {115, 1}})
	assert.Equal(t, files, lake.Files(), "an older revision rewrites nothing")
}

func TestARevisionOfAnAbsentRideIsCountedAndAddsNoRow(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	assert.EqualValues(t, 1, send(t, lake, 0, 0, revised{{99, 1}}).Absent)
	send(t, lake, 0, 10, nil)
	send(t, lake, 10, 20, nil)
	deleteCommit(t, dir, lake.mark(whole).Sequence)
	assert.EqualValues(t, 1, send(t, lake, 0, 0, revised{{15, 1}, {5, 1}}).Absent)
	requireRevisions(t, dir, 10, map[int64]int64{5: 1})
	assert.EqualValues(t, 2, open(t, dir, Latest).Absent("s"))
}

func TestARewoundStreamTakesNoRowBack(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	send(t, lake, 0, 10, nil)
	send(t, lake, 10, 20, revised{{5, 1}, {15, 1}})
	send(t, lake, 0, 0, revised{{5, 2}, {15, 2}})
	rewindTo(t, lake, 10)
	send(t, lake, 10, 25, revised{{5, 1}, {15, 1}})
	requireRevisions(t, dir, 25, map[int64]int64{5: 2, 15: 2})
	send(t, lake, 0, 0, revised{{5, 2}, {15, 2}, {15, 3}})

	// With no journals, the copies must tell which rides have landed.
	require.NoError(t, os.RemoveAll(filepath.Join(dir, privateFolder)))
	rewindTo(t, lake, 0)
	send(t, lake, 0, 30, revised{{15, 1}})
	requireRevisions(t, dir, 30, map[int64]int64{5: 2, 15: 3})
}

func TestARideThatIsJoinedAgainMayHaveItsTipInTime(t *testing.T) {
	t.Run("after a rewind", func(t *testing.T) {
		testTipInTime(t, func(lake *Table) {
			rewindTo(t, lake, 0)
			send(t, lake, 0, 2, nil)
		})
	})
	t.Run("in a new stream", func(t *testing.T) {
		testTipInTime(t, func(lake *Table) {
			batch := lake.Begin(Source{Stream: "new"})
			defer batch.Abort()
			require.NoError(t, batch.Add(rideAt(0, 0)))
			require.NoError(t, batch.CommitStream(Mark{}, Mark{1, 1}))
		})
	})
}

func testTipInTime(t *testing.T, joinAgain func(*Table)) {
	lake := open(t, t.TempDir(), Latest)
	untipped := rideAt(0, 0)
	untipped.Fare.Tip = event.Money{}
	commit, batch := begin(t, lake, 1, 2, nil)
	require.NoError(t, batch.Add(untipped))
	require.NoError(t, commit())
	joinAgain(lake)

	requireRides(t, lake, 2)
	require.NoError(t, table.ReadParquet(lake.Files()[0], versionColumns, func(row *version) error {
		assert.True(t, row.tip.Valid)
		return nil
	}))
}

func TestRidesThatCameByAnotherWayAreRevised(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	require.NoError(t, batchOf(t, lake, 0, 10, 1).CommitFiles(nil))
	loaded := lake.Files()[0]
	commit, batch := begin(t, lake, 0, 3, revised{{1, 1}})
	require.NoError(t, batch.Add(rideAt(3, 2))) // It was revised while it was open.
	require.NoError(t, commit())
	ids := lake.lookups[lake.Begin(Source{}).folderOf(rideAt(0, 0))]
	require.NoError(t, os.Remove(loaded))

	assert.EqualValues(t, 6, send(t, lake, 4, 12, nil).Repeats)
	assert.True(t, ids.isOpen(), "the month's ids are not read again")
	assert.EqualValues(t, 12, batchOf(t, lake, 0, 12, 1).Repeats)
	requireRevisions(t, dir, 12, map[int64]int64{1: 1, 3: 2})
}

func TestRevisionsSurviveACommitOfUnknownOutcome(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	send(t, lake, 0, 10, nil)
	before := filesUnder(dir)
	failWith(lake, syscall.ENOSPC)
	commit, _ := begin(t, lake, 10, 20, revised{{5, 1}, {15, 1}})
	require.ErrorIs(t, commit(), syscall.ENOSPC)
	assert.Equal(t, before, filesUnder(dir))

	arrive := holdBack(t, lake)
	commit, _ = begin(t, lake, 10, 20, revised{{5, 1}, {15, 1}})
	require.ErrorIs(t, commit(), storage.ErrUncertain)
	requireRevisions(t, dir, 10, map[int64]int64{})

	again, _ := begin(t, open(t, dir, Latest), 10, 20, revised{{5, 1}, {15, 1}})
	arrive()
	require.ErrorIs(t, again(), ErrConflict)
	requireRevisions(t, dir, 20, map[int64]int64{5: 1, 15: 1})
}

func TestARevisionAndACompactionThatRaceLoseNothing(t *testing.T) {
	onEachStore(t, "", testRevisionAndCompaction)
}

func testRevisionAndCompaction(t *testing.T, dir string) {
	lake := open(t, dir, Latest)
	for from := int64(0); from < 100; from += 10 {
		send(t, lake, from, from+10, nil)
	}
	stale := open(t, dir, Latest)
	lake.place = func(file *storage.Writer) error {
		lake.place = (*storage.Writer).CommitNew
		require.NoError(t, open(t, dir, Latest).Maintain())
		return file.CommitNew()
	}
	commit, _ := begin(t, lake, 0, 0, revised{{5, 1}})
	require.ErrorIs(t, commit(), ErrConflict)
	send(t, lake, 0, 0, revised{{5, 1}})
	require.ErrorIs(t, stale.compact(stale.compactionGroups()[0]), ErrConflict)
	requireRevisions(t, dir, 100, map[int64]int64{5: 1})
	assert.Len(t, dataFilesIn(dir), len(lake.files)+len(lake.removed))
}

func TestAnAppendOnlyTableRefusesARevision(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	send(t, lake, 0, 10, nil)
	setProperties(t, dir, map[string]string{"delta.appendOnly": "true"})
	send(t, lake, 10, 20, revised{{15, 1}})
	commit, _ := begin(t, lake, 0, 0, revised{{5, 1}})
	require.ErrorContains(t, commit(), "delta.appendOnly is true")
	requireRevisions(t, dir, 20, map[int64]int64{15: 1})
}

func TestALargeFileIsRewrittenOnceAndMergedWhenItHasCooled(t *testing.T) {
	const rides = compactAt * pieceRows
	dir, now := t.TempDir(), time.Now()
	lake := open(t, dir, Latest)
	lake.now = func() time.Time { return now }
	send(t, lake, 0, rides, nil)
	send(t, lake, 0, 0, revised{{7, 1}})
	require.NoError(t, lake.Maintain())
	pieces := lake.Files()
	require.Len(t, pieces, compactAt)

	// Only the piece that holds the ride is opened.
	others := map[string]string{}
	for _, f := range lake.files {
		if f.pickups.last < rideAt(rides-1, 0).Trip.Pickup.Seconds() {
			others[lake.filePath(f.Path)] = lake.filePath(f.Path) + ".hidden"
		}
	}
	require.Len(t, others, compactAt-1)
	for file, hidden := range others {
		require.NoError(t, os.Rename(file, hidden))
	}
	send(t, lake, 0, 0, revised{{rides - 1, 1}})
	for file, hidden := range others {
		require.NoError(t, os.Rename(hidden, file))
	}
	assert.Len(t, lake.removed, 2)

	now = now.Add(coolAfter)
	require.NoError(t, lake.Maintain())
	assert.Len(t, lake.files, 1)
	now = now.Add(week + time.Hour)
	for range checkpointEvery {
		send(t, lake, 0, 0, nil)
	}
	require.NoError(t, lake.Maintain())
	assert.Equal(t, lake.Files(), dataFilesIn(dir))
	requireRevisions(t, dir, rides, map[int64]int64{7: 1, rides - 1: 1})
}

func TestABatchHoldsABoundedNumberOfRevisions(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	send(t, lake, 0, 100, nil)
	var revisions revised
	want := map[int64]int64{}
	for i := range int64(mostRevisions + 150) {
		revisions, want[i%200] = append(revisions, [2]int64{i % 200, 1 + i/200}), 1+i/200
	}
	commit, batch := begin(t, lake, 100, 200, revisions)
	assert.Equal(t, 150, batch.unapplied)
	require.NoError(t, commit())
	requireRevisions(t, dir, 200, want)
	assert.Len(t, dataFilesIn(dir), len(lake.files)+1)
}

func TestShuffledRevisionsWithCrashesAndRewinds(t *testing.T) {
	if testing.Short() {
		t.Skip("it has one writer at a time, and is slow under the race detector")
	}
	onEachStore(t, "seed 0", func(t *testing.T, dir string) { testShuffledRevisions(t, dir, 0) })
	for seed := uint64(1); seed < 3; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { testShuffledRevisions(t, t.TempDir(), seed) })
	}
}

func testShuffledRevisions(t *testing.T, dir string, seed uint64) {
	type step struct {
		from, to  int64
		revisions revised
		after     uint64
	}
	random := rand.New(rand.NewPCG(seed, 1))
	lake, want := open(t, dir, Latest), map[int64]int64{}
	var steps []step
	for rides := int64(0); len(steps) < 25; rides = steps[len(steps)-1].to {
		next := step{from: rides, to: rides + 1 + random.Int64N(9), after: lake.mark(whole).Sequence}
		for range random.IntN(4) {
			n := random.Int64N(next.to)
			want[n]++
			next.revisions = append(next.revisions, [2]int64{n, want[n]})
		}
		steps = append(steps, next)
		due := steps[len(steps)-1:]
		switch random.IntN(6) {
		case 0: // A crash leaves copies that no commit names.
			_, batch := begin(t, lake, next.from, next.to, next.revisions)
			require.NoError(t, batch.applyRevisions())
			lake = open(t, dir, Latest)
		case 1:
			due = steps[max(0, len(steps)-4):]
			_, err := lake.Resume(whole, holdingUpTo(due[0].after))
			require.NoError(t, err)
		}
		for _, s := range due {
			send(t, lake, s.from, s.to, s.revisions)
			require.NoError(t, lake.Maintain())
		}
		requireRevisions(t, dir, next.to, want)
	}
}

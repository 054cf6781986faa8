package lake

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// whole is a stream with one shard.
var whole = Source{Stream: "s"}

func open(t testing.TB, dir string, version int64) *Table {
	t.Helper()
	table, err := Open(dir, version)
	require.NoError(t, err)
	return table
}

// batchOf holds rides that are numbered in their passenger counts, in a month each of some.
func batchOf(t testing.TB, table *Table, from, to, months int64) *Batch {
	return batchFrom(t, table, "", from, to, months)
}

func batchFrom(t testing.TB, table *Table, stream string, from, to, months int64) *Batch {
	batch := table.Begin(Source{Stream: stream})
	t.Cleanup(batch.Abort)
	for n := from; n < to; n++ {
		assert.NoError(t, batch.Add(rideOf(n, 1+n%months)))
	}
	return batch
}

func rideOf(n, month int64) *event.Prediction {
	ride := event.Prediction{ID: event.Key{Medallion: fmt.Sprint(n)}.ID()}
	ride.Trip.Passengers, ride.From.Year, ride.From.Month = event.IntOf(n), event.IntOf(2013), event.IntOf(month)
	return &ride
}

// numbers returns the numbers of a table's rides, in order.
func numbers(t *testing.T, table *Table) []int64 {
	t.Helper()
	var got []int64
	for _, file := range table.Files() {
		err := ReadRows(t.Context(), file, event.PredictionColumns.Only("passenger_count"), func(ride *event.Prediction) error {
			got = append(got, ride.Trip.Passengers.Value)
			return nil
		})
		require.NoError(t, err)
	}
	slices.Sort(got)
	return got
}

func requireRides(t *testing.T, table *Table, count int64) {
	t.Helper()
	got := numbers(t, table)
	require.Equal(t, [2]int64{count, count}, [2]int64{int64(len(got)), table.Rows()})
	for i, n := range got {
		require.EqualValues(t, i, n)
	}
}

// land commits the rides of a stream, one a message, up to a sequence.
func land(t testing.TB, table *Table, through uint64) {
	after := table.mark(whole)
	require.NoError(t, batchFrom(t, table, "s", int64(after.Sequence), int64(through), 1).CommitStream(after, Mark{through, int64(through)}))
	require.NoError(t, table.Maintain())
}

// commitAsOther makes a version as another program would, whatever the table's rules.
func commitAsOther(t *testing.T, dir string, actions ...action) {
	t.Helper()
	require.NoError(t, open(t, dir, Latest).writeCommit(actions))
}

func setProperties(t *testing.T, dir string, properties map[string]string) {
	t.Helper()
	meta := open(t, dir, Latest).metaData
	maps.Copy(meta.Configuration, properties)
	commitAsOther(t, dir, action{MetaData: meta})
}

// filesUnder returns the names of all that is in a folder.
func filesUnder(dir string) (names []string) {
	_ = storage.Walk(context.Background(), dir, func(entry storage.Info) error {
		names = append(names, entry.Address)
		return nil
	})
	return names
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func checkpointOf(t *testing.T, table *Table) int64 {
	version, err := table.lastCheckpoint()
	require.NoError(t, err)
	return version
}

func TestABatchIsWholeOrAbsent(t *testing.T) {
	onEachStore(t, "", testWholeOrAbsent)
}

func testWholeOrAbsent(t *testing.T, dir string) {
	table := open(t, dir, Latest)
	require.NoError(t, batchOf(t, table, 0, 100, 7).CommitFiles([]uint64{1}))
	batchOf(t, table, 100, 200, 7) // as a crash leaves it
	requireRides(t, open(t, dir, Latest), 100)
}

func TestOverlappingSourcesAddEachRideOnce(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	require.NoError(t, batchOf(t, table, 0, 50, 5).CommitFiles([]uint64{1}))
	whole := batchOf(t, table, 0, 100, 5)
	require.NoError(t, whole.CommitFiles([]uint64{2}))
	assert.EqualValues(t, 50, whole.Repeats)
	require.NoError(t, batchFrom(t, table, "s", 80, 120, 5).CommitStream(Mark{}, Mark{1, 1}))
	require.NoError(t, batchFrom(t, table, "other", 110, 130, 5).CommitStream(Mark{}, Mark{1, 1}))

	overlapping, apart := batchOf(t, open(t, dir, Latest), 135, 145, 5), batchOf(t, open(t, dir, Latest), 140, 150, 5)
	require.NoError(t, batchOf(t, table, 125, 140, 5).CommitFiles(nil))
	require.ErrorIs(t, overlapping.CommitFiles(nil), ErrConflict)
	require.NoError(t, apart.CommitFiles(nil))
	requireRides(t, open(t, dir, Latest), 150)

	require.NoError(t, os.WriteFile(table.commitPath(2), nil, 0o600))
	_, err := Open(dir, Latest)
	require.ErrorContains(t, err, "2.json is damaged")
}

func TestWritersThatRaceAddEachRideOnce(t *testing.T) {
	onEachStore(t, "", testRacingWriters)
}

func testRacingWriters(t *testing.T, dir string) {
	var writers sync.WaitGroup
	for range 3 {
		table := open(t, dir, Latest)
		writers.Go(func() {
			for file := range int64(25) {
				if err := batchOf(t, table, file*10, file*10+10, 1).CommitFiles([]uint64{uint64(file)}); err != nil {
					assert.ErrorIs(t, err, ErrConflict)
				}
				assert.NoError(t, table.Maintain())
			}
		})
	}
	writers.Wait()
	requireRides(t, open(t, dir, Latest), 250)
}

func TestALongLifeLeavesFewFiles(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	table := open(t, dir, Latest)
	table.now = func() time.Time { return now }
	for commit := range uint64(120) {
		now = now.Add(time.Minute)
		land(t, table, 3*(commit+1))
	}
	assert.Less(t, len(table.Files()), 25)
	requireRides(t, open(t, dir, Latest), 360)
	requireRides(t, open(t, dir, 4), 15)
	assert.Equal(t, table.files, open(t, dir, Latest).files)

	require.NoError(t, os.WriteFile(table.checkpointPath(checkpointOf(t, table)), []byte("damaged"), 0o600))
	requireRides(t, open(t, dir, Latest), 360)

	now = now.Add(week + time.Hour)
	table.now = func() time.Time { return now }
	for commit := range uint64(checkpointEvery) {
		land(t, table, 361+commit)
	}
	requireRides(t, open(t, dir, Latest), 360+checkpointEvery)
	_, err := Open(dir, 4)
	require.ErrorContains(t, err, "its log does not go back that far")
	onDisk, err := filepath.Glob(filepath.Join(dir, "*", "*", "*.parquet"))
	require.NoError(t, err)
	assert.LessOrEqual(t, len(onDisk), len(table.files)+len(table.removed))
}

func TestTablesThatWouldBeMisreadAreRefused(t *testing.T) {
	for want, change := range map[string][2]string{
		"newer tipstream":        {`"tipstream.format":"1"`, `"tipstream.format":"3"`},
		"tipstream did not make": {`"tipstream.format"`, `"other"`},
		"deletionVectors":        {`"readerFeatures":[`, `"readerFeatures":["deletionVectors",`},
		"is damaged":             {`{"add"`, `{add"`},
	} {
		table := open(t, t.TempDir(), Latest)
		land(t, table, 1)
		commit, err := os.ReadFile(table.commitPath(0))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(table.commitPath(0), []byte(strings.Replace(string(commit), change[0], change[1], 1)), 0o600))
		_, err = Open(table.dir, Latest)
		assert.ErrorContains(t, err, want)
	}
	table := open(t, t.TempDir(), Latest)
	for through := range uint64(3) {
		land(t, table, through+1)
	}
	require.NoError(t, os.Remove(table.commitPath(1)))
	_, err := Open(table.dir, Latest)
	assert.ErrorContains(t, err, "00000000000000000001.json is missing")
}

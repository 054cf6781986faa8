package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/storage"
)

var gone = event.Driver{Medallion: "CAB0"}

// driven gives every third ride to the cab that is to be forgotten.
func driven(n, revision int64) *event.Prediction {
	ride := rideAt(n, revision)
	ride.Trip.Medallion, ride.Trip.HackLicense = fmt.Sprint("CAB", n%3), fmt.Sprint("LICENCE", n%5)
	return ride
}

func drivenBatch(t *testing.T, table *Table, from, to int64) *Batch {
	batch := table.Begin(whole)
	t.Cleanup(batch.Abort)
	for n := from; n < to; n++ {
		require.NoError(t, batch.Add(driven(n, 0)))
	}
	return batch
}

// lakeWithAPast has rides 0 to 8, with a revision, a crash's leftover and two set-aside messages.
func lakeWithAPast(t *testing.T, dir string) *Table {
	table := open(t, dir, Latest)
	require.NoError(t, commitRides(t, table, driven(0, 0), driven(1, 0), driven(2, 0), driven(3, 0)))
	require.NoError(t, commitRides(t, table, driven(4, 0), driven(5, 0)))
	require.NoError(t, commitRides(t, table, driven(6, 0), driven(7, 0), driven(8, 0), driven(1, 1)))
	require.NoError(t, drivenBatch(t, table, 9, 12).files.finish())
	require.NoError(t, table.SetAside("s", 1, []byte(`{"medallion":"CAB0",`)))
	require.NoError(t, table.SetAside("s", 2, []byte(`{"medallion":"CAB01",`)))
	return table
}

func requireForgotten(t *testing.T, dir string) {
	t.Helper()
	for _, file := range dataFilesIn(dir) {
		require.NoError(t, ReadRows(t.Context(), file, driverColumns, func(key *event.Key) error {
			assert.NotEqual(t, gone.Medallion, key.Medallion, file)
			return nil
		}))
	}
	requireRows(t, dir, driven(1, 1), driven(2, 0), driven(4, 0), driven(5, 0), driven(7, 0), driven(8, 0))
	left, err := open(t, dir, Latest).CountSetAside()
	require.NoError(t, err)
	assert.Equal(t, 1, left)
}

func TestADriverLeavesTheTableAndItsPast(t *testing.T) {
	onEachStore(t, "", func(t *testing.T, dir string) {
		table := lakeWithAPast(t, dir)
		count, err := CountRides(t.Context(), dir, gone)
		require.NoError(t, err)
		assert.EqualValues(t, 3, count)

		done, err := Forget(t.Context(), dir, gone)
		require.NoError(t, err)
		assert.Contains(t, done.Notes[0], "Time travel works from version 3")
		done.Notes = nil
		assert.Equal(t, Forgotten{Rides: 3, Files: 4, SetAside: 1, ReadableFrom: 3}, done)
		requireForgotten(t, dir)
		assert.Len(t, numbers(t, open(t, dir, 3)), 6)

		done, err = Forget(t.Context(), dir, gone)
		require.NoError(t, err)
		assert.Zero(t, done.Rides+int64(done.Files)+done.ReadableFrom)

		// Neither a revision nor a stream that goes back brings a ride again.
		rewindTo(t, table, 0)
		require.NoError(t, commitRides(t, table, driven(0, 0), driven(1, 0), driven(3, 1)))
		requireForgotten(t, dir)
	})
}

func TestForgettingGoesOnAfterACrashAtAnyWrite(t *testing.T) {
	for crashAt := int64(1); ; crashAt++ {
		bucket := testbed.MemoryS3(t)
		dir := bucket.Address("lake")
		lakeWithAPast(t, dir)
		var writes atomic.Int64
		bucket.Inject(func(r *http.Request) s3test.Fault {
			if r.Method == http.MethodPut || r.Method == http.MethodDelete {
				writes.Add(1)
			}
			if writes.Load() >= crashAt {
				return s3test.Forbid
			}
			return s3test.None
		})
		first, crash := Forget(t.Context(), dir, gone)
		bucket.Inject(nil)
		require.Contains(t, []int{6, 9}, len(numbers(t, open(t, dir, Latest))))
		second, err := Forget(t.Context(), dir, gone)
		require.NoError(t, err)
		assert.EqualValues(t, 3, first.Rides+second.Rides)
		requireForgotten(t, dir)
		if crash == nil {
			require.Greater(t, crashAt, int64(5))
			return
		}
	}
}

func TestAWriterNeverCommitsAFileThatForgettingDeletes(t *testing.T) {
	dir := t.TempDir()
	table := lakeWithAPast(t, dir)
	table.place = func(file *storage.Writer) error {
		table.place = (*storage.Writer).CommitNew
		_, err := Forget(t.Context(), dir, gone)
		require.NoError(t, err)
		return file.CommitNew()
	}
	require.ErrorIs(t, commitRides(t, table, driven(12, 0), driven(13, 0)), ErrConflict)
	requireForgotten(t, dir)
	require.NoError(t, commitRides(t, table, driven(13, 0)))
}

func TestForgettingStartsAgainAfterARevision(t *testing.T) {
	dir := t.TempDir()
	other := lakeWithAPast(t, dir)
	table := open(t, dir, Latest)
	table.place = func(file *storage.Writer) error {
		table.place = (*storage.Writer).CommitNew
		require.NoError(t, commitRides(t, other, driven(6, 1)))
		return file.CommitNew()
	}
	done, err := table.forget(gone)
	require.NoError(t, err)
	assert.EqualValues(t, 3, done.Rides)
	requireForgotten(t, dir)
}

func TestForgettingKeepsAUsersColumnsAndFiles(t *testing.T) {
	type noted struct {
		License string `parquet:"hack_license,optional"`
		Note    string `parquet:"note,optional"`
	}
	dir := t.TempDir()
	inZone(t, "America/Chicago")
	table := open(t, dir, Latest)
	require.NoError(t, commitRides(t, table, driven(0, 0)))
	inZone(t, event.NewYork)
	rows := []noted{{"A", "first"}, {"B", "second"}, {"A", "third"}, {"C", "fourth"}}
	own := storage.Join(dir, "own.parquet")
	require.NoError(t, errors.Join(parquet.WriteFile(table.Files()[0], rows), parquet.WriteFile(own, rows)))

	_, err := Forget(t.Context(), dir, event.Driver{License: "A"})
	require.NoError(t, err)
	left, err := parquet.ReadFile[noted](open(t, dir, Latest).Files()[0])
	require.NoError(t, err)
	assert.Equal(t, []noted{rows[1], rows[3]}, left)
	assert.FileExists(t, own)
}

func TestAnUnfinishedFileGoesOnceItIsAbandoned(t *testing.T) {
	dir := t.TempDir()
	table := lakeWithAPast(t, dir)
	draft := storage.Join(storage.Dir(table.Files()[0]), ".crashed.tmp")
	require.NoError(t, os.WriteFile(draft, []byte("PAR1 CAB0"), 0o600))
	done, err := table.forget(gone)
	require.NoError(t, err)
	assert.Contains(t, done.Notes[0], "Run this again in an hour")
	require.FileExists(t, draft)

	table.now = func() time.Time { return time.Now().Add(2 * abandonedAfter) }
	_, err = table.forget(gone)
	require.NoError(t, err)
	assert.NoFileExists(t, draft)
}

func TestALogThatNamesTheDriverIsCutOff(t *testing.T) {
	dir := t.TempDir()
	writer := lakeWithAPast(t, dir)
	for _, f := range open(t, dir, Latest).files {
		f.Stats = strings.Replace(f.Stats, `"minValues":{`, `"minValues":{"medallion":"CAB0",`, 1)
		commitAsOther(t, dir, action{Add: f})
	}
	require.NoError(t, open(t, dir, Latest).writeCheckpoint())
	commitAsOther(t, dir, action{CommitInfo: map[string]any{
		"operationParameters": json.RawMessage(`{"predicate":"medallion = 'CAB0' AND tip_amount < 0"}`),
	}})

	done, err := Forget(t.Context(), dir, gone)
	require.NoError(t, err)
	requireForgotten(t, dir)
	checkpoints := 0
	for _, name := range filesUnder(writer.logPath("")) {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.NotContains(t, string(content), gone.Medallion, name)
		if strings.HasSuffix(name, checkpointSuffix) {
			checkpoints++
		}
	}
	assert.Equal(t, 1, checkpoints)
	latest := open(t, dir, done.ReadableFrom)
	assert.False(t, slices.ContainsFunc(latest.Files(), func(name string) bool {
		within, _ := storage.Rel(dir, name)
		return strings.Contains(latest.files[within].Stats, gone.Medallion)
	}))
	require.NoError(t, commitRides(t, writer, driven(13, 0)), "a writer from before the cut goes on")
	assert.Equal(t, done.ReadableFrom+1, writer.Version)
}

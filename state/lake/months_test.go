package lake

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

func TestInterleavedMonthsMakeAFileEach(t *testing.T) {
	lake := open(t, t.TempDir(), Latest)
	require.NoError(t, batchOf(t, lake, 0, 600, 12).CommitFiles(nil))
	assert.Len(t, lake.Files(), 12)
	requireRides(t, lake, 600)
}

func TestSpilledRidesAreWholeAndBounded(t *testing.T) {
	const rides = mostOpen + spillRows + 10
	rideNumber := func(n int64) *event.Prediction {
		ride := rideOf(n, 1+min(n, mostOpen))
		ride.Trip.Medallion, ride.Fare.Tip, ride.Flags = fmt.Sprintf("%0100d", n), event.Cents(-n), event.Flags{"a", "b"}
		return ride
	}
	lake := open(t, t.TempDir(), Latest)
	batch := lake.Begin(Source{})
	defer batch.Abort()
	mostBuffered := 0
	for n := range int64(rides) {
		require.NoError(t, batch.Add(rideNumber(n)))
		mostBuffered = max(mostBuffered, batch.files.spill.buffered)
	}
	assert.Less(t, mostBuffered, spillMemory)
	assert.Empty(t, batch.files.spill.months, "a month with enough rides gets a file")
	require.NoError(t, batch.CommitFiles(nil))
	assert.NoDirExists(t, lake.privatePath(""))

	require.Len(t, lake.Files(), mostOpen+1)
	var n int64
	for _, file := range lake.Files() {
		require.NoError(t, table.ReadParquet(file, event.PredictionColumns, func(got *event.Prediction) error {
			if n%97 == 0 {
				require.Equal(t, rideNumber(n), got)
			}
			n++
			return nil
		}))
	}
	assert.EqualValues(t, rides, n)
}

func TestEachMonthsIDsAreReadOnce(t *testing.T) {
	lake := open(t, t.TempDir(), Latest)
	require.NoError(t, batchOf(t, lake, 0, 240, 12).CommitFiles(nil))
	loaded := lake.Files()
	require.NoError(t, batchFrom(t, lake, "s", 0, 12, 12).CommitStream(Mark{}, Mark{1, 1}))
	for _, file := range loaded {
		require.NoError(t, os.Remove(file)) // so that a second read would fail
	}
	assert.EqualValues(t, 228, batchFrom(t, lake, "s", 12, 300, 12).Repeats)
}

func TestMoreMonthsThanTheCacheHolds(t *testing.T) {
	const months = mostLookups + 2
	lake := open(t, t.TempDir(), Latest)
	require.NoError(t, batchOf(t, lake, 0, 2*months, months).CommitFiles(nil))
	assert.EqualValues(t, 2*months, batchOf(t, lake, 0, 3*months, months).Repeats)
	assert.Len(t, lake.lookups, mostLookups)
}

func TestAnIDSetOfSeveralRuns(t *testing.T) {
	set, err := newIDSet(func(visit func(*event.ID) error) error {
		for n := int64(0); n < 2000; n += 2 {
			require.NoError(t, visit(&rideOf(n, 1).ID))
		}
		return nil
	}, 300)
	require.NoError(t, err)
	defer set.close()
	require.Len(t, set.runs, 4)
	for n := range int64(2000) {
		found, err := set.has(rideOf(n, 1).ID)
		require.NoError(t, err)
		require.Equal(t, n%2 == 0, found, n)
	}
}

package batch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/batch"
)

const (
	tripHeader = "medallion,hack_license,pickup_datetime,trip_distance\n"
	fareHeader = "medallion,hack_license,pickup_datetime,fare_amount\n"
)

func join(t *testing.T, trips, fares string, bad func(*ingest.BadRow)) (rides []event.Ride) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "trips.csv"), []byte(tripHeader+trips), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "fares.csv"), []byte(fareHeader+fares), 0o600))
	inputs, err := ingest.Open(t.Context(), []string{dir}, ingest.Options{BadRow: func(row *ingest.BadRow) error {
		bad(row)
		return nil
	}})
	require.NoError(t, err)
	defer inputs.Close()
	require.NoError(t, batch.Rides(t.Context(), inputs, func(ride *event.Ride) error {
		rides = append(rides, *ride)
		return nil
	}))
	return rides
}

func TestPairsComeInOrderOfPickupAcrossBatches(t *testing.T) {
	const count = 3000
	var trips, fares string
	for i := range count {
		pickup := time.Date(2013, 1, 15, 0, 0, count-i, 0, time.UTC).Format(time.DateTime)
		trips += fmt.Sprintf("M,L,%s,1\n", pickup)
		if i%3 != 0 {
			fares += fmt.Sprintf("M,L,%s,5\n", pickup)
		}
	}
	alone := 0
	rides := join(t, trips, fares, func(row *ingest.BadRow) {
		alone++
		assert.Equal(t, 2, row.Line%3, row)
	})
	assert.Equal(t, count/3, alone)
	require.Len(t, rides, count-alone)
	var pickups []int64
	for _, ride := range rides {
		pickups = append(pickups, ride.Trip.Pickup.Seconds())
	}
	assert.IsIncreasing(t, pickups)
}

func TestARideKeepsItsPassOfTheRepeatedHour(t *testing.T) {
	const key = "M,L,2013-11-03T01:30:00-05:00,"
	rides := join(t, key+"1\n", key+"5\n", func(row *ingest.BadRow) { t.Error(row) })
	require.Len(t, rides, 1)
	assert.Equal(t, event.SecondPass, rides[0].Trip.Pickup.Pass())
}

func TestRepeatsOfOneKeyAreNotHeld(t *testing.T) {
	const key, repeats = "M,L,2013-01-15 10:00:00,", 300_000
	var atFirst runtime.MemStats
	line := 2
	rides := join(t, key+"7\n"+strings.Repeat(key+"1\n", repeats), key+"5\n", func(row *ingest.BadRow) {
		if line == 2 {
			runtime.GC()
			runtime.ReadMemStats(&atFirst)
		}
		line++
		if row.Line != line || !strings.HasPrefix(row.Cause, "an earlier trip") {
			t.Fatal(line, row)
		}
	})
	assert.Equal(t, 2+repeats, line)
	require.Len(t, rides, 1)
	assert.Equal(t, event.FloatOf(7), rides[0].Trip.Miles)
	assert.Less(t, atFirst.HeapAlloc, uint64(60<<20))
}

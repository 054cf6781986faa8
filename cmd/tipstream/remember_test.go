package main

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream"
)

// reissue writes a CSV file again, with the tips of its first ten rows corrected.
func (s *shell) reissue(name, as string) {
	rows, err := csv.NewReader(strings.NewReader(s.read(name))).ReadAll()
	require.NoError(s.t, err)
	tip := slices.IndexFunc(rows[0], func(column string) bool { return strings.TrimSpace(column) == "tip_amount" })
	for _, row := range rows[1:11] {
		row[tip] = "77.77"
	}
	var text strings.Builder
	require.NoError(s.t, csv.NewWriter(&text).WriteAll(rows))
	s.write(as, text.String())
}

func TestAFileThatIsIssuedAgainIsNotCountedTwice(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data", "TIPSTREAM_BUDGET=100")
	s.ok("generate", "--rides=2000", "--out=.", "--late=0", "--repeats=0", "--missing=0")
	run := func(fares string) summary { return decodeLines[summary](t, s.ok("run", "trip_data.csv", fares))[0] }
	assert.Equal(t, stream.ReplayedRides{New: 2000}, *run("trip_fare.csv").Replayed)
	assert.Equal(t, stream.ReplayedRides{Known: 2000}, *run("trip_fare.csv").Replayed)

	s.ok("run", "trip_data.csv", "trip_fare.csv", "--times=wall") // which is no change of the pipeline's settings

	s.reissue("trip_fare.csv", "corrected.csv")
	again := run("corrected.csv")
	assert.Equal(t, stream.ReplayedRides{Known: 2000, Differing: 10}, *again.Replayed)
	assert.EqualValues(t, 2000, again.Predictions)
	assert.EqualValues(t, 2000, s.status().Lake.Rides)
	assert.Equal(t, 10, strings.Count(s.ok("rejects", "list"), "not 77.77"))
}

func TestReplaySaysWhichRidesWereKnown(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	const header = "tpep_pickup_datetime,tpep_dropoff_datetime,PULocationID,trip_distance,fare_amount,tip_amount\n"
	const first, second = "2025-01-01 10:00:00,2025-01-01 10:09:00,4,1,8,", "2025-01-01 11:00:00,2025-01-01 11:09:00,4,1,8,"
	s.write("early.csv", header+first+"1\n")
	s.write("final.csv", header+first+"1\n"+second+"1\n")
	s.serve("run")
	replay := func(file string) string { return s.ends(0, s.start("replay", file, "--wait")).stderr.String() }
	assert.Contains(t, replay("early.csv"), "already known: 0; new: 1.")
	said := replay("final.csv")
	assert.Contains(t, said, "already known: 1; new: 1.")
	assert.Contains(t, said, "told apart by their values alone")
	assert.Equal(t, stream.ReplayedRides{New: 1, Known: 1}, *s.status().Replays[1].Rides)
}

func TestRide(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	key, err := event.ParseKey(event.Trips, []byte(aTrip))
	require.NoError(t, err)
	id := key.ID().String()
	server := s.serve("run")
	publish := func(side, record string, read int64) {
		s.ends(0, s.pipe(record, "publish", side))
		s.awaitStatus(func(status stream.Status) bool { return status.Read() == read })
	}

	publish("trips", aTrip, 1)
	assert.Contains(t, s.ok("ride", "7A21", "D1", "2013-01-01 15:11:48", "--format=table"), "The trip is waiting for its fare.")
	publish("fares", aFare, 2)
	assert.Equal(t, "open", decodeLines[stream.Ride](t, s.ok("ride", id))[0].Stage)
	publish("fares", aTip, 3)
	publish("fares", strings.Replace(aFare, "6.5", "7.5", 1), 4)
	running := s.ok("ride", id)
	ride := decodeLines[stream.Ride](t, running)[0].Ride
	assert.Equal(t, []any{event.Cents(750), event.Cents(130), event.IntOf(1)},
		[]any{ride.Fare.Amount, ride.Fare.Tip, ride.Revision})
	assert.Contains(t, s.ok("ride", id, "--format=csv"), "\nfare_amount,7.50\n")

	s.interrupt(0, server)
	assert.Equal(t, running, s.ok("ride", id))
	assert.Contains(t, s.fails(exitFailure, "ride", strings.Repeat("0", 32)), "the ride is not remembered")
	assert.Contains(t, s.fails(exitUsage, "ride", "7A21"), "is not 32 hex digits")
}

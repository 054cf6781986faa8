package main

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/pgstandin"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream"
)

// twoDatabases are those of trips and of fares.
type twoDatabases struct{ trips, fares *pgstandin.Server }

func startTwoDatabases(t *testing.T) twoDatabases {
	return twoDatabases{pgstandin.Start(t), pgstandin.Start(t)}
}

// fill gives each table a row for each letter, which is its medallion. A dash is a bad row.
func (d twoDatabases) fill(trips, fares string) {
	const key = "id int8, medallion text, hack_license text, pickup_datetime timestamp, "
	rowsOf := func(letters string) (rows []string) {
		for i, letter := range strings.Split(letters, "") {
			rows = append(rows, fmt.Sprintf("%d,%s,L,2013-01-02 15:11:48,5", i/2, strings.Trim(letter, "-")))
		}
		return rows
	}
	d.trips.Set("trips", key+"trip_distance float8", rowsOf(trips)...)
	d.fares.Set("fares", key+"fare_amount numeric", rowsOf(fares)...)
}

func (d twoDatabases) since(command string, flags ...string) []string {
	return append([]string{command, d.trips.Address("trips"), d.fares.Address("fares"), "--since", "id"}, flags...)
}

func medallionsOf(t *testing.T, lines string) string {
	var medallions string
	for _, ride := range decodeLines[struct{ Medallion string }](t, lines) {
		medallions += ride.Medallion + "\n"
	}
	return strings.ReplaceAll(strings.Join(sortedLines(medallions), ""), "\n", "")
}

func TestEachDestinationGetsEachNewRideOnce(t *testing.T) {
	s, d := newShell(t), startTwoDatabases(t)
	var said string
	for _, step := range [][3]string{{"ABC", "B-A", "AB"}, {"ABC", "B-A", ""}, {"ABCDE", "B-ADC", "CD"}} {
		d.fill(step[0], step[1])
		for _, command := range [][]string{{"convert"}, {"score"}, {"score", "--lake", "scored"}, {"run"}} {
			p := s.ends(0, s.start(d.since(command[0], append(command[1:], "--out", "new.jsonl")...)...))
			assert.Equal(t, step[2], medallionsOf(t, s.read("new.jsonl")), "%v after %v", command, step)
			said += p.stdout.String() + p.stderr.String()
		}
	}
	s.ok(d.since("score", "--lake", "scored")...)
	assert.Equal(t, "ABCD", medallionsOf(t, s.ok("convert", "scored")))
	assert.Equal(t, "ABCD", medallionsOf(t, s.ok(d.since("convert", "--name", "other")...)))
	status := s.status("--data", "tipstream-data")
	assert.EqualValues(t, 4, status.Predictions)
	assert.EqualValues(t, 4, status.Trips.Read)
	assert.EqualValues(t, 4, status.Fares.Read)
	assert.Equal(t, "postgres://"+d.trips.Host+"/fleet?table=trips", status.Replays[0].Files[0].Name)
	assert.Contains(t, s.read("trips.rejects.jsonl"), "/fleet?table=fares")

	assert.NotContains(t, said, pgstandin.Password)
	require.NoError(t, fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			assert.False(t, strings.Contains(s.read(name), pgstandin.Password), name)
		}
		return err
	}))

	require.NoError(t, os.Rename(s.path("scored"), s.path("moved")))
	s.ok(d.since("score", "--lake", "moved", "--out", "new.jsonl")...)
	assert.Empty(t, s.read("new.jsonl"), "a lake that has moved keeps its marks")

	s.ok(d.since("score", "--lake", "scored")...)
	assert.Equal(t, "ABCD", medallionsOf(t, s.ok("convert", "scored")), "a new lake in the old one's place")
}

func TestAFailedRunLeavesItsMark(t *testing.T) {
	s, d := newShell(t).withBrokers(), startTwoDatabases(t)
	d.fill("ABC", "ABC")
	s.serve("run")
	d.fares.BreakAfter(2)
	assert.Contains(t, s.fails(exitFailure, d.since("replay")...), "table=fares: reading failed after 2 rows")
	d.fares.BreakAfter(0)
	s.ok(d.since("replay", "--wait")...)
	s.ok(d.since("replay", "--wait")...)
	d.fill("ABCD", "ABCD")
	s.ok(d.since("replay")...)
	s.ok(d.since("replay")...)
	status := s.awaitStatus(func(status stream.Status) bool { return status.Predictions == 4 && status.Lag == 0 })
	assert.EqualValues(t, 4, status.Trips.Read)

	assert.Contains(t, s.fails(exitUsage, d.since("convert", "--limit", "1")...), "--limit cannot go with --since")
	assert.Contains(t, s.fails(exitUsage, d.since("score", "--lake", "--replace")...), "--replace cannot go with --since")
	assert.Contains(t, s.fails(exitUsage, "run", "--since", "id"), "--since is for databases")
}

func TestTheTablesOfOneDatabaseAreNotTakenForOneFile(t *testing.T) {
	s, server := newShell(t), pgstandin.Start(t)
	const columns = "medallion text, hack_license text, pickup_datetime timestamp, " +
		"trip_distance float8, fare_amount numeric"
	const rest = ",L,2013-01-02 15:11:48,1,5"
	server.Set("rides", columns, "A"+rest, "B"+rest, "C"+rest)
	server.Set("fixes", columns, "A"+rest+".5")
	s.ok("score", server.Address("rides"), "--lake", "scored")
	s.ok("score", server.Address("fixes"), "--lake", "scored", "--replace")
	assert.Equal(t, "ABC", medallionsOf(t, s.ok("convert", "scored")))
}

func TestInspectDraftsAMappingForATable(t *testing.T) {
	s, server := newShell(t), pgstandin.Start(t)
	server.Set("rides", "cab_no text, trip_began_at timestamp, meter_fare numeric", "A,2013-01-02 15:11:48,6.5")
	assert.Contains(t, s.ok("inspect", server.Address("rides"), "--format", "table"), "trip_began_at")
}

func TestAnInputInAStoreIsNamedByItsAddressAndNotOverwritten(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	s, address := newShell(t), bucket.Address("in/rides.csv")
	const rides = "pickup_datetime,fare_amount\n2013-01-02 15:11:48,6.5\nnever,1\n"
	require.NoError(t, storage.WriteFile(t.Context(), address, []byte(rides)))

	p := s.ends(0, s.start("score", bucket.Address("in")))
	assert.Len(t, decodeLines[event.Prediction](t, p.stdout.String()), 1)
	assert.Contains(t, s.read("rides.csv.rejects.jsonl"), `"file":"`+address+`"`)

	assert.Contains(t, s.fails(exitUsage, "convert", bucket.Address("in/*"), "--out", address), "is also an input")
	assert.Contains(t, s.fails(exitUsage, "convert", address, "--rejects", address), "the bad rows would replace")
	stored, err := storage.ReadFile(t.Context(), address)
	require.NoError(t, err)
	assert.Equal(t, rides, string(stored))
}

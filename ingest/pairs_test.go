package ingest_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	tripHeader = "medallion,hack_license,pickup_datetime,trip_distance\n"
	fareHeader = "medallion, hack_license, pickup_datetime, fare_amount\n"
)

func month(header string, month int) string {
	return header + fmt.Sprintf("M,L,2013-%02d-15 10:00:00,%d\n", month, month)
}

func TestTwelveMonthsPairByContent(t *testing.T) {
	var files []string
	for m := 1; m <= 12; m++ {
		files = append(files, month(tripHeader, m), month(fareHeader, m))
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	paths := writeFiles(t, files...)
	dir := filepath.Dir(paths[0])
	require.NoError(t, os.WriteFile(filepath.Join(dir, "README.md"), []byte("notes"), 0o600))
	invalidName := strings.Repeat("*", 300) + ".csv" // as any pattern is on Windows
	for _, arguments := range [][]string{paths, {dir}, {filepath.Join(dir, "*.csv"), paths[3]}, {filepath.Join(dir, invalidName)}} {
		got := convertPaths(t, ingest.Options{}, arguments...)
		require.NoError(t, got.err)
		require.Len(t, got.rides, 12)
		assert.Contains(t, got.rides[11], `"trip_distance":12,"cab_type":"yellow","fare_amount":12.00`)
	}
}

func TestFilesThatAreNoPairAreNamed(t *testing.T) {
	assert.ErrorContains(t, convert(t, month(tripHeader, 1)).err, "0.csv holds trips, but no file holds their fares")
	assert.ErrorContains(t, convert(t, month(tripHeader, 1), month(fareHeader, 8)).err, "(pickups 2013-08 against 2013-01): are these the same month?")
	assert.ErrorContains(t, convert(t, month(tripHeader, 1), month(fareHeader, 1), month(tripHeader, 2)).err, "2.csv: its 1 trips have no fares")
}

func TestHalvesThatDoNotJoinAreBadRows(t *testing.T) {
	got := convert(t, month(tripHeader, 1)+"M,L,2013-01-15 10:00:00,7\nN,L,2013-01-15 11:00:00,1\n,L,2013-01-15 12:00:00,1\n", month(fareHeader, 1))
	require.Len(t, got.rides, 1)
	assert.Contains(t, got.rides[0], `"trip_distance":1,`)
	assert.Equal(t, []string{"5: medallion is missing", "3: an earlier trip has the same medallion, licence and pickup time", "4: no fare has this medallion, licence and pickup time"}, got.bad)
}

func TestACabPicksUpTwiceInTheRepeatedHour(t *testing.T) {
	const key = "M,L,2013-11-03 01:30:00,"
	got := convert(t, tripHeader+key+"1\n"+key+"2\n", fareHeader+key+"5\n"+key+"5\n")
	assert.Len(t, got.rides, 2)
	assert.Empty(t, got.bad)
	assert.Len(t, convert(t, tripHeader+key+"1\n"+key+"1\n", fareHeader+key+"5\n"+key+"5\n").bad, 2, "the same row twice is a repeat")
}

func sorted(t *testing.T, contents ...string) (*ingest.Sorted, error) {
	inputs, err := ingest.Open(t.Context(), writeFiles(t, contents...), ingest.Options{})
	require.NoError(t, err)
	s, err := inputs.Sort(t.Context())
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

const manyRows = 300_000 // more than one run of the sort

func shuffled() string {
	var b strings.Builder
	b.WriteString("pickup_datetime,fare_amount\n")
	for _, second := range rand.New(rand.NewPCG(1, 1)).Perm(manyRows) {
		fmt.Fprintf(&b, "%d,5\n", 1357016400000+int64(second)*1000)
	}
	return b.String()
}

func TestSortingOnDisk(t *testing.T) {
	content, scratch := shuffled(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	s, err := sorted(t, content)
	require.NoError(t, err)
	next := event.At(time.UnixMilli(1357016400000)).Seconds()
	for row, err := range s.Rows() {
		if err != nil || row.Trip.Pickup.Seconds() != next {
			t.Fatal(row, err)
		}
		next++
	}
	assert.Equal(t, event.At(time.UnixMilli(1357016400000)).Seconds()+manyRows, next)
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestPlansSendEachFileOnce(t *testing.T) {
	var register []broker.Replay
	spent := false
	replay := func(contents ...string) (sent any) {
		s, err := sorted(t, contents...)
		require.NoError(t, err)
		plan, err := s.Plan(register, func(*broker.Replay) bool { return spent })
		if err != nil {
			return err.Error()
		} else if plan.Replay == nil {
			return 0
		}
		plan.Replay.Finished, plan.Replay.Stream = time.Now(), "S"
		register = append(register, *plan.Replay)
		return len(plan.Replay.Files)
	}
	assert.Equal(t, 1, replay(clean, jsonRows))
	assert.Equal(t, 0, replay(xmlRows))
	assert.Equal(t, 2, replay(clean, month(tripHeader, 1), month(fareHeader, 1)))
	assert.Equal(t, 2, replay(month(tripHeader, 1), month(fareHeader, 1), month(tripHeader, 2), month(fareHeader, 2)))
	assert.Equal(t, 0, replay(month(fareHeader, 2), month(tripHeader, 2)))
	assert.Equal(t, 0, replay("medallion,hack_license,pickup_datetime,trip_distance,fare_amount\nM,L,2013-02-15 10:00:00,2,2"), "a pair's joined export")
	reissued := month(fareHeader, 2) + "N,L,2013-02-15 10:00:00,1\n"
	assert.Equal(t, 2, replay(month(tripHeader, 2), reissued), "the join knows the rides that it has")
	for i := range register {
		register[i].Stream = "" // as in format 1
	}
	assert.Contains(t, replay(month(tripHeader, 2), reissued+"O,L,2013-02-15 10:00:00,1\n"), "they would be counted twice")

	assert.Equal(t, 2, replay(month(tripHeader, 3), month(tripHeader, 4)))
	assert.Equal(t, 1, replay(month(tripHeader, 3), month(fareHeader, 3)), "trips that came alone still wait")
	spent = true
	assert.Equal(t, 2, replay(month(tripHeader, 4), month(fareHeader, 4)), "or have given up")
}

package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/report"
)

// scored is what a scheduler reads of the summary of score.
type scored struct {
	operators.Ledger
	NewRides int64 `json:"new_rides"`
	Lake     batch.Landed
}

func (s *shell) scoreIntoLake(args ...string) (summary scored) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ok(append([]string{"score"}, args...)...)), &summary))
	return summary
}

func (s *shell) linesOf(name string) []string { return slices.Collect(strings.Lines(s.read(name))) }

func TestACorrectedFileTakesThePlaceOfTheOld(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data", "TIPSTREAM_LAKE="+testbed.S3(t).Address("lake"))
	s.ok("generate", "--rides=300", "--out=.")
	s.ok("generate", "--rides=40", "--out=others", "--seed=9")
	s.ok("convert", "trip_data.csv", "trip_fare.csv", "--out=all.csv")
	lines := s.linesOf("all.csv")
	s.write("first.csv", strings.Join(lines[:281], ""))
	s.write("fixed.csv", lines[0]+strings.Join(lines[11:], ""))

	first := s.scoreIntoLake("first.csv")
	assert.Equal(t, batch.Landed{Rides: 280, Added: 280}, first.Lake)
	again := s.scoreIntoLake("first.csv")
	assert.Equal(t, scored{first.Ledger, 0, batch.Landed{Rides: 280, AlreadyThere: 280}}, again)
	both := s.scoreIntoLake("first.csv", "others")
	assert.Equal(t, [2]int64{320, 40}, [2]int64{both.Trips.Joined, both.NewRides})

	want := batch.Landed{
		Version: 2, Rides: 290, Added: 20, Replaced: 270, Removed: 10, KeptBeside: 40, ReplacedFiles: []string{"first.csv"},
	}
	assert.Equal(t, want, s.scoreIntoLake("fixed.csv", "--replace").Lake)
	retried := s.ends(0, s.start("score", "fixed.csv", "--replace"))
	assert.Contains(t, retried.stderr.String(), "rides replaced: 290, added: 0, removed: 0")
	assert.Equal(t, "cab_type,trips\nyellow,330\n", s.report("trips-by-cab-type"))
	assert.Equal(t, batch.Landed{Version: 3, Rides: 270, AlreadyThere: 270, Missing: 10}, s.scoreIntoLake("first.csv").Lake)
	assert.Contains(t, s.fails(2, "score", "fixed.csv", "--replace", "--lake=off"), "add --lake")

	s.write("fixed.csv", lines[0]+strings.Join(lines[11:21], ""))
	assert.Contains(t, s.fails(1, "score", "fixed.csv", "--replace"), "would remove 280 rides of fixed.csv")
	assert.EqualValues(t, 280, s.scoreIntoLake("fixed.csv", "--replace", "--force").Lake.Removed)
}

func TestCorrectingAFewRidesWithNoKeyWarns(t *testing.T) {
	s := newShell(t)
	const header, ride = "pickup_datetime,trip_distance,fare_amount\n", "2020-04-02 15:11:48,1,"
	s.write("month.csv", header+ride+"5\n"+ride+"6\n"+ride+"7\n")
	s.write("patch.csv", header+ride+"8\n")
	s.write("whole.csv", header+ride+"5\n"+ride+"6\n"+ride+"8\n")
	s.ok("score", "month.csv", "--lake=lake")
	patched := s.ends(0, s.start("score", "patch.csv", "--lake=lake", "--replace"))
	assert.Contains(t, patched.stderr.String(), "is counted beside it")

	s.ok("score", "whole.csv", "--lake=lake", "--replace")
	assert.Len(t, sortedLines(s.ok("convert", "lake")), 3)
}

func TestCorrectedFaresReplaceAPairAndItsMissingMedallions(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	s.ok("generate", "--rides=300", "--out=.")
	fares := s.linesOf("trip_fare.csv")
	_, afterMedallion, _ := strings.Cut(fares[1], ",")
	faulty := "," + afterMedallion
	quality := func() (trips, missing string) {
		s.t.Helper()
		for _, row := range readCSV(t, s.report(report.Quality))[1:] {
			trips, missing = trips+row[1]+" ", missing+row[5]
		}
		return trips, missing
	}
	assert.Contains(t, s.fails(1, "report", "tipped"), "nothing has run")
	assert.Contains(t, s.fails(1, "report", "tipped", "--lake"), "there is no lake")

	s.write("trip_fare.csv", fares[0]+faulty+strings.Join(fares[2:], ""))
	s.ok("score", "trip_data.csv", "trip_fare.csv", "--lake")
	before, missing := quality()
	assert.Contains(t, missing, "1")

	s.write("trip_fare.csv", strings.Join(fares[:len(fares)-2], ""))
	landed := s.scoreIntoLake("trip_data.csv", "trip_fare.csv", "--lake", "--replace").Lake
	assert.Equal(t, [3]int64{1, 297, 2}, [3]int64{landed.Added, landed.Replaced, landed.Removed})
	after, missing := quality()
	assert.NotEqual(t, before, after)
	assert.NotContains(t, missing, "1")
}

func TestReportsOfALakeThatScoreFilled(t *testing.T) {
	pair := []string{fixture.Shared(t, "data/2013/trip_data_1.csv"), fixture.Shared(t, "data/2013/trip_fare_1.csv")}
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	s.scoreIntoLake(append(pair, "--lake")...)
	withPlaces := slices.Concat(pair, []string{"--reference", fixture.Shared(t, "data/reference"), "--lake"})
	assert.Contains(t, s.fails(1, append([]string{"score"}, withPlaces...)...), "add --replace")
	assert.NotContains(t, s.report("zones"), "Manhattan")
	assert.EqualValues(t, 10_000, s.scoreIntoLake(append(withPlaces, "--replace")...).Lake.Replaced)
	assert.Contains(t, s.report("zones"), "Manhattan")

	for _, r := range report.Catalogue[:12] {
		want, err := os.ReadFile(fixture.Shared(t, "expected/reports/"+r.Name+".csv"))
		require.NoError(t, err)
		requireTable(t, string(want), s.report(r.Name), r.Name)
	}
}

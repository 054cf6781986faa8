package main

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOurCSVHasOneSpellingOfTimeAndKeepsThePass(t *testing.T) {
	s := newShell(t)
	s.write("in.csv", `pickup_datetime,dropoff_datetime,fare_amount
2019-11-03T05:30:00Z,2019-11-03T06:05:00Z,5
2019-11-03T06:30:00Z,2019-11-03T07:05:00Z,5
2019-11-03 01:30:00,2019-11-03 01:45:00,5
`)
	s.ok("convert", "in.csv", "--out=rides.csv")
	assert.Equal(t, s.ok("convert", "in.csv"), s.ok("convert", "rides.csv"))
	assert.Equal(t, s.read("rides.csv"), s.ok("convert", "in.csv", "--format=csv"))

	s.ok("score", "in.csv", "--out=predictions.csv")
	for _, name := range []string{"rides.csv", "predictions.csv"} {
		rows, err := csv.NewReader(strings.NewReader(s.read(name))).ReadAll()
		require.NoError(t, err)
		for i, column := range rows[0] {
			for _, row := range rows[1:] {
				if strings.HasSuffix(column, "_datetime") {
					assert.Regexp(t, `^2019-11-03 \d\d:\d\d:00$`, row[i], name)
				}
			}
		}
	}
}

func TestAWrongLabelOfTimesStopsEveryCommandBeforeItsOutput(t *testing.T) {
	s := newShell(t)
	text := "pickup_datetime,fare_amount\n"
	for minute := 6 * 60; minute < 25*60; minute++ {
		text += time.Date(2019, 1, 16, 0, minute, 0, 0, time.UTC).Format(time.RFC3339) + ",5\n"
	}
	s.write("in.csv", text)
	for _, command := range []string{"convert", "convert --limit=1", "convert --out=out.csv", "score", "run"} {
		stopped := s.ends(1, s.start(append(strings.Fields(command), "in.csv")...))
		assert.Contains(t, stopped.stderr.String(), "Use --times wall", command)
		assert.Empty(t, stopped.stdout.String(), command)
	}
	assert.NoFileExists(t, s.path("out.csv"))
	assert.Empty(t, s.status("--data=tipstream-data").Replays)
	assert.Contains(t, s.ok("convert", "in.csv", "--times=wall", "--limit=1"), "2019-01-16 06:00:00")
}

func TestUnusedColumnsAreInSummariesAndInTheReplay(t *testing.T) {
	s := newShell(t)
	s.write("in.csv", "pickup_datetime,fare_amount,driver\n2019-01-16 10:00:00,5,Ann\n")
	for _, command := range []string{"convert", "score", "run"} {
		done := s.ends(0, s.start(command, "in.csv", "--out="+command+".parquet"))
		assert.Contains(t, done.stdout.String(), `"unused_columns":["driver"]`, command)
		assert.Equal(t, 1, strings.Count(done.stderr.String(), "driver"), command)
		assert.Contains(t, s.ok("convert", command+".parquet", "--out=again.csv"), `"unused_columns":[]`, command)
	}
	assert.Equal(t, []string{"driver"}, s.status("--data=tipstream-data").Replays[0].Files[0].Unused)
}

func TestOurLakeConvertsToTheRidesThatItHas(t *testing.T) {
	s := newShell(t)
	const loads = 25 // enough for a compaction and a checkpoint
	for i := range loads {
		s.write("in.csv", fmt.Sprintf("pickup_datetime,fare_amount\n2019-01-16 10:00:00,%d\n", i))
		s.ok("score", "in.csv", "--lake=lake")
	}
	assert.JSONEq(t, `{"rides":25,"bad_rows":0,"unused_columns":[]}`, s.ok("convert", "lake", "--out=rides.csv"))
}

func TestFilesThatShareOnlyARideID(t *testing.T) {
	s := newShell(t)
	s.write("tipstream.yaml", `join_on: ride_id
files:
  fields: {ride_id: job, pickup_datetime: began, fare_amount: cents / 100}
  keep: [fleet, till]
`)
	s.write("trips.csv", "job,began,fleet\nb,2019-01-16 11:00:00,north\na,2019-01-16 10:00:00,south\n")
	s.write("fares.csv", "job,cents,till\na,550,1\nb,1200,2\n")
	files := []string{"trips.csv", "fares.csv", "--config=tipstream.yaml"}
	for _, command := range []string{"convert", "score"} {
		rides := s.ok(append([]string{command}, files...)...)
		assert.Equal(t, "a b", valuesOf(t, rides, "ride_id"), command)
		assert.Equal(t, "5.50 12.00", valuesOf(t, rides, "fare_amount"), command)
		assert.Equal(t, `{"fleet":"south","till":"1"} {"fleet":"north","till":"2"}`,
			valuesOf(t, rides, "attributes"), command)
	}
	s.ok(append([]string{"run", "--out=stream.jsonl", "--speed=100000"}, files...)...)
	assert.Equal(t, sortedLines(s.ok(append([]string{"score"}, files...)...)), sortedLines(s.read("stream.jsonl")))
}

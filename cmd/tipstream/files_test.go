package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/internal/fixture"
)

var usualNotes = regexp.MustCompile(
	`(?m)^(columns that were not used: "(?i:ehail_fee|ID)"|the times of .* are INT96, .*)\n`)

func TestEveryRealFileConverts(t *testing.T) {
	expected, err := os.ReadFile(fixture.Shared(t, "expected/files.csv"))
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(expected))).ReadAll()
	require.NoError(t, err)
	for _, zone := range []string{"UTC", "Asia/Tokyo"} {
		t.Run(zone, func(t *testing.T) {
			s := newShell(t)
			s.env = append(s.env, "TZ="+zone)
			for _, want := range rows[1:] {
				converted := s.ends(0, s.start("convert", fixture.Shared(t, "data/"+want[0])))
				assert.Empty(t, usualNotes.ReplaceAllString(converted.stderr.String(), ""))
				rides, fares, tips, first := int64(0), event.Cents(0), event.Cents(0), "9"
				for line := range strings.Lines(converted.stdout.String()) {
					var ride event.Ride
					require.NoError(t, event.RideColumns.ParseJSON([]byte(line), &ride))
					rides, first = rides+1, min(first, ride.Trip.Pickup.String())
					fares.Cents += ride.Fare.Amount.Cents
					tips.Cents += ride.Fare.Tip.Cents
				}
				assert.Equal(t, want, []string{want[0], strconv.FormatInt(rides, 10), fares.String(), tips.String(), first})
			}
		})
	}
}

const tlcRows = `VendorID,tpep_pickup_datetime,tpep_dropoff_datetime,trip_distance,payment_type,fare_amount,tip_amount,total_amount
1,2024-11-03 01:55:00,2024-11-03 01:05:00,2.5,1,12.10,2,14.10
1,2024-11-03 01:55:00,2024-11-03 01:05:00,2.5,1,12.10,2,14.10
=1+1,2024-03-10 02:30:00,2024-03-10 03:00:00,1,2,-7,0,-7
2,2088-01-24 00:25:39,2088-01-24 00:30:00,1,2,5,0,5
`

func TestRowsWithNoKeyKeepTheirIDsInEveryFormat(t *testing.T) {
	s := newShell(t)
	s.write("tlc.csv", tlcRows)
	want := s.ok("score", "tlc.csv")
	assert.Equal(t, totals{4, 4, event.Cents(26_20)}, totalsOf(t, want))
	assert.Equal(t, 4, strings.Count(want, `"medallion":null,"hack_license":null`))
	assert.NotContains(t, want, "odd_duration")

	for _, name := range []string{"out.csv", "out.jsonl", "out.parquet"} {
		for _, command := range []string{"convert", "score"} {
			s.ok(command, "tlc.csv", "--out", name)
			assert.Equal(t, want, s.ok("score", name), "%s to %s", command, name)
		}
	}
	assert.Contains(t, s.read("out.csv"), ",'=1+1,")
	assert.Equal(t, want, s.ends(0, s.pipe(tlcRows, "score", "-")).stdout.String())
	assert.Equal(t, want, s.ok("score", "tlc.csv", "out.parquet"), "the same rows twice count once")

	// At this speed, 2088 is 20 years away.
	s.ok("run", "tlc.csv", "--out=stream.jsonl", "--speed=3")
	assert.Equal(t, sortedLines(want), sortedLines(s.read("stream.jsonl")))
}

func TestBadRowsAreKeptAndTheRestGoesOn(t *testing.T) {
	s := newShell(t)
	s.write("tlc.csv", tlcRows+"1,2024-01-01 00:00:00,,far,1,5,0,5\n1,2024-01-01 00:00:00,,1,,1,5,0,5\n")
	run := s.ends(0, s.start("run", "tlc.csv"))
	assert.Contains(t, run.stderr.String(), `tlc.csv:6: trip_distance: "far" is not a number`)
	result := decodeLines[summary](t, run.stdout.String())[0]
	assert.Equal(t, [2]int64{4, 2}, [2]int64{result.Predictions, result.BadRows})
	assert.Equal(t, ingest.BadRow{File: "tlc.csv", Line: 7, Cause: "9 fields, where the header has 8", Text: "1,2024-01-01 00:00:00,,1,,1,5,0,5"},
		decodeLines[ingest.BadRow](t, s.read("tlc.csv.rejects.jsonl"))[1])
	assert.EqualValues(t, 2, s.status("--data=tipstream-data").Replays[0].Rejected)
}

func TestOutputIsWholeOrAbsent(t *testing.T) {
	s := newShell(t)
	s.write("tlc.csv", tlcRows)
	s.write("notes.csv", "a,b\n1,2\n")
	s.write("out.csv", "before")
	require.NoError(t, os.Symlink("tlc.csv", s.path("link.csv")))

	assert.Contains(t, s.fails(2, "convert", "tlc.csv", "--out=link.csv"), "is also an input")
	assert.Contains(t, s.fails(2, "convert", "tlc.csv", "--rejects=tlc.csv"), "would replace tlc.csv")
	assert.Contains(t, s.fails(1, "convert", "tlc.csv", "notes.csv", "--out=out.csv"), "notes.csv: not taxi data")
	assert.Equal(t, tlcRows+"before", s.read("tlc.csv")+s.read("out.csv"))
	left, err := filepath.Glob(s.path(".*"))
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.Equal(t, 2, strings.Count(s.ok("convert", "tlc.csv", "--limit=2"), "\n"))
}

package ingest_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/internal/fixture"
)

// pickupsOn returns a made-up day of pickups in the city, from one hour until another.
func pickupsOn(date string, from, until int) (pickups []time.Time) {
	midnight, _ := time.ParseInLocation(time.DateOnly, date, event.TimeZone())
	byHour := [24]int{25, 15, 10, 5, 5, 10, 30, 45, 55, 50, 50, 50, 50, 50, 55, 55, 50, 60, 70, 70, 60, 60, 55, 40}
	for hour := from; hour < until; hour++ {
		for minute := range byHour[hour%24] {
			pickups = append(pickups, midnight.Add(time.Duration(hour)*time.Hour+time.Duration(minute)*50*time.Second))
		}
	}
	return pickups
}

// The ways to write a pickup, rightly and wrongly.
func local(t time.Time) string       { return t.Format(time.DateTime) }
func inUTC(t time.Time) string       { return t.UTC().Format(time.RFC3339) }
func withOffset(t time.Time) string  { return t.Format(time.RFC3339) }
func markedUTC(t time.Time) string   { return local(t) + " UTC" }
func unmarkedUTC(t time.Time) string { return local(t.UTC()) }
func localEpoch(t time.Time) string  { return fmt.Sprint(event.Wall(t).Seconds()) }

func fileOf(pickups []time.Time, write func(time.Time) string) string {
	var b strings.Builder
	b.WriteString("pickup_datetime,fare_amount\n")
	for _, pickup := range pickups {
		b.WriteString(write(pickup) + ",5\n")
	}
	return b.String()
}

func TestAWrongLabelStopsTheReadingAndItsFlagMendsIt(t *testing.T) {
	for _, date := range []string{"2019-01-16", "2019-07-17"} {
		day := pickupsOn(date, 0, 24)
		want := convert(t, fileOf(day, local)).rides
		require.Len(t, want, len(day))
		for _, c := range []struct {
			write func(time.Time) string
			times decode.Times
		}{{markedUTC, decode.Wall}, {localEpoch, decode.Wall}, {unmarkedUTC, decode.UTC}} {
			paths := writeFiles(t, fileOf(day, c.write))
			assert.ErrorContains(t, convertPaths(t, ingest.Options{}, paths...).err, "Use --times "+string(c.times))
			got, notes := withNotes(t, decode.Mapping{Times: c.times}, paths...)
			assert.Equal(t, outcome{rides: want}, got)
			assert.Empty(t, notes)
		}
	}
}

func TestALabelThatMovesTimesIsFollowedWithANote(t *testing.T) {
	day := pickupsOn("2019-01-16", 0, 24)
	got, notes := withNotes(t, decode.Mapping{}, writeFiles(t, fileOf(day, inUTC))...)
	assert.Equal(t, convert(t, fileOf(day, local)), got)
	assert.Contains(t, notes, "were moved to the city's clocks: if they were local times already, use --times wall")

	_, notes = withNotes(t, decode.Mapping{}, writeFiles(t, fileOf(day, withOffset), fileOf(day, local))...)
	assert.Empty(t, notes)
}

func TestNoPartOfADayIsStopped(t *testing.T) {
	for from := 0; from < 24; from += 2 {
		for hours := 3; hours <= 33; hours += 3 {
			pickups := pickupsOn("2019-01-15", from, from+hours)
			pickups = append(append(pickups, pickups...), pickups...)
			require.NoError(t, convert(t, fileOf(pickups, local)).err, "%d hours from %d", hours, from)
			require.NoError(t, convert(t, fileOf(pickups, inUTC)).err, "%d hours from %d", hours, from)
		}
	}
}

func TestFilesOfAnHourEachAreJudgedTogether(t *testing.T) {
	var files []string
	for hour := range 24 {
		files = append(files, fileOf(pickupsOn("2019-01-16", hour, hour+1), markedUTC))
	}
	assert.ErrorContains(t, convert(t, files...).err, "more files: the times are marked as UTC")
}

func TestSyntheticRidesAreNotJudged(t *testing.T) {
	synthetic := func(t time.Time) string { return event.SyntheticPrefix + ",L,1," + unmarkedUTC(t) }
	file := "medallion,hack_license,trip_distance," + fileOf(pickupsOn("2019-01-16", 0, 24), synthetic)
	assert.NoError(t, convert(t, file).err)
}

func TestOtherCitiesAreJudgedByTheirOwnClocks(t *testing.T) {
	t.Cleanup(func() { require.NoError(t, event.SetZone(event.NewYork)) })
	for zone, tells := range map[string]bool{"America/Los_Angeles": true, "Asia/Tokyo": true, "Europe/London": false} {
		require.NoError(t, event.SetZone(zone))
		day := pickupsOn("2019-07-17", 0, 24)
		assert.NoError(t, convert(t, fileOf(day, local)).err, zone)
		assert.NoError(t, convert(t, fileOf(day, inUTC)).err, zone)
		assert.Equal(t, tells, convert(t, fileOf(day, markedUTC)).err != nil, zone)
		assert.Equal(t, tells, convert(t, fileOf(day, unmarkedUTC)).err != nil, zone)
	}
}

// Real files that are spread over whole days pass under either right label, and stop under either wrong one.
func TestTheRhythmOfRealFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads some millions of rides")
	}
	data := fixture.Shared(t, "data")
	paths, err := fs.Glob(os.DirFS(data), "history/*/*")
	require.NoError(t, err)
	paths = append(paths,
		"tlc/green_tripdata_2024-01.parquet", "tlc/yellow_2017_opendata.csv", "tlc/yellow_2019-01_renamed.csv")
	for _, path := range paths {
		asItIs := checkTimes(t, filepath.Join(data, path))
		if strings.HasSuffix(path, "yellow_2009-01.csv") {
			// Its times end in Z, yet the surcharges of the rush hour and the night begin at 16:00Z and 20:00Z.
			assert.ErrorContains(t, asItIs, "Use --times wall")
		} else {
			assert.NoError(t, asItIs)
		}
		pickups := pickupsOf(t, filepath.Join(data, path))
		rewritten := func(write func(time.Time) string) error {
			return checkTimes(t, writeFiles(t, fileOf(pickups, write))[0])
		}
		assert.NoError(t, rewritten(inUTC), path)
		assert.ErrorContains(t, rewritten(markedUTC), "Use --times wall", path)
		// In that summer's lockdown, green cabs were hardly busier at 11 at night than at 3.
		if !regexp.MustCompile(`green_tripdata_2020-0[678]`).MatchString(path) {
			assert.ErrorContains(t, rewritten(unmarkedUTC), "Use --times utc", path)
		}
	}
}

func pickupsOf(t *testing.T, path string) (pickups []time.Time) {
	inputs, err := ingest.Open(t.Context(), []string{path}, ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	for row, err := range inputs.Sources[0].Rows(&decode.Mapping{Times: decode.Wall}) {
		require.NoError(t, err)
		pickup, err := time.ParseInLocation(time.DateTime, row.Trip.Pickup.String(), event.TimeZone())
		require.NoError(t, err)
		pickups = append(pickups, pickup)
	}
	return pickups
}

func checkTimes(t *testing.T, path string) error {
	inputs, err := ingest.Open(t.Context(), []string{path}, ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	return inputs.CheckTimes(t.Context(), 0)
}

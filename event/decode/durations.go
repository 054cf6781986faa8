package decode

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// durationUnits are what a number under trip_duration may count, in seconds: hours down to nanoseconds.
var durationUnits = [...]float64{3600, 60, 1, 1e-3, 1e-6, 1e-9}

// durationVotes counts, by unit, the rides whose duration agreed with their two times.
type durationVotes [len(durationUnits)]int

// readDuration takes a number only in a unit that the pickup and drop-off times bear out. A file has one
// unit, so a ride whose meter disagrees with its clocks keeps its number. An event speaks for itself.
func readDuration(v *Values, ride *event.Ride, cell string) error {
	trip := &ride.Trip
	if trip.Seconds.Valid {
		return nil
	}
	seconds, ok := writtenDuration(cell)
	if !ok {
		seconds, ok = v.countedDuration(trip, cell)
	}
	if ok && math.Abs(seconds) <= event.MaxNumber {
		trip.Seconds = event.IntOf(int64(math.Round(seconds)))
	}
	v.durations.seen = true
	v.durations.read = v.durations.read || trip.Seconds.Valid
	return nil
}

// durations is what [Values] has learned of trip_duration.
type durations struct {
	votes      durationVotes
	against    int // the rides that agreed in no unit
	rehearsed  bool
	unit       float64 // of the file, or 0
	seen, read bool
}

// DroppedDurations reports whether there have been values of trip_duration, and none had a unit that could be told.
func (v *Values) DroppedDurations() bool { return v.durations.seen && !v.durations.read }

func (v *Values) countedDuration(trip *event.Trip, cell string) (seconds float64, ok bool) {
	number, err := strconv.ParseFloat(cell, 64)
	if err != nil || couldBeGrouped(cell) && v.decimalMark() == ',' {
		plain, _ := v.plainNumber(cell)
		if number, err = strconv.ParseFloat(plain, 64); err != nil {
			return 0, false
		}
	}
	if unit := v.unitOfFile(); unit != 0 {
		return number * unit, true
	}
	elapsed, known := trip.Duration()
	if !known || elapsed <= 0 {
		return 0, false
	}
	// Minutes are often rounded. Units are 60 times apart or more, so no two can agree.
	tolerance := min(max(60, elapsed.Seconds()/20), elapsed.Seconds()/2)
	for i, unit := range durationUnits {
		if math.Abs(number*unit-elapsed.Seconds()) <= tolerance {
			v.durations.votes[i]++
			return number * unit, true
		}
	}
	v.durations.against++
	return 0, false
}

// unitOfFile returns the unit that most of a file's first rides agree on, or 0.
func (v *Values) unitOfFile() float64 {
	if v.durations.rehearsed || v.Rehearse == nil {
		return v.durations.unit
	}
	v.durations.rehearsed = true
	trial := *v
	trial.Rehearse, trial.durations = nil, durations{}
	v.Rehearse(&trial)

	all := trial.durations.against
	for _, votes := range trial.durations.votes {
		all += votes
	}
	for i, votes := range trial.durations.votes {
		if 2*votes > all {
			v.durations.unit = durationUnits[i]
		}
	}
	return v.durations.unit
}

// Each of these has the days, hours, minutes and seconds of a duration.
var (
	timedelta   = regexp.MustCompile(`^(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)$`)
	isoDuration = regexp.MustCompile(`^P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?$`)
)

// writtenDuration reads one that names its units, as 0 days 00:12:00 and PT12M do.
func writtenDuration(cell string) (seconds float64, ok bool) {
	if !strings.ContainsAny(cell, ":HMS") {
		return 0, false
	}
	parts := timedelta.FindStringSubmatch(cell)
	if parts == nil {
		parts = isoDuration.FindStringSubmatch(cell)
	}
	if parts == nil {
		return 0, false
	}
	for i, unit := range [...]float64{86400, 3600, 60, 1} {
		count, _ := strconv.ParseFloat(parts[i+1], 64) // A part that is left out is zero.
		seconds += count * unit
	}
	return seconds, true
}

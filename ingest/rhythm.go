package ingest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// rhythm counts pickups by the hour of the day, to find times whose label is wrong. Many tools mark local
// times as UTC, and some write UTC with no mark. Read by that label, the small hours are as busy as the day.
type rhythm struct {
	labelled, zoneless tally
	moved              bool            // some time had a label that is not the city's own offset
	offsets            map[int64]int64 // of the city's clocks, by week
}

// tally has the same pickups twice: as their label has them, and as they are if it is wrong.
type tally struct{ asRead, otherwise day }

// day counts pickups by hour.
type day [24]float64

const (
	secondsAnHour = 60 * 60
	secondsAWeek  = 7 * secondsADay
)

func (r *rhythm) add(written decode.Stamp, read event.Time) {
	_, label := written.Clock.Zone()
	clock := written.Clock.Unix() + int64(label)
	counts, otherwise := &r.labelled, clock
	if written.Labelled {
		r.moved = r.moved || read.Seconds() != clock
	} else {
		counts, otherwise = &r.zoneless, clock+r.offsetAt(clock)
	}
	// Where the city's clocks are within a few hours of the label's, no rhythm can tell them apart.
	if shift := otherwise - read.Seconds(); max(shift, -shift) >= 3*secondsAnHour && isOrdinary(clock) {
		counts.asRead[hourOf(read.Seconds())]++
		counts.otherwise[hourOf(otherwise)]++
	}
}

func (r *rhythm) offsetAt(instant int64) int64 {
	offset, known := r.offsets[instant/secondsAWeek]
	if !known {
		_, seconds := time.Unix(instant, 0).In(event.TimeZone()).Zone()
		if offset = int64(seconds); r.offsets == nil {
			r.offsets = map[int64]int64{}
		}
		r.offsets[instant/secondsAWeek] = offset
	}
	return offset
}

func hourOf(seconds int64) int64 {
	return (seconds%secondsADay + secondsADay) % secondsADay / secondsAnHour
}

// isOrdinary leaves out the days whose nights are busy, which look just like a wrong label: weekends and New Year.
func isOrdinary(clock int64) bool {
	t := time.Unix(clock, 0).UTC()
	return t.Weekday() != time.Saturday && t.Weekday() != time.Sunday && t.YearDay() != 1
}

func (d *day) rides(from, until int) (sum float64) {
	for _, rides := range d[from:until] {
		sum += rides
	}
	return sum
}

// smallHours counts the pickups at the quietest time of the night.
func (d *day) smallHours() float64 { return d.rides(2, 4) }

// isWhole reports whether every hour from morning to evening has its share. Any part of a day may look like another.
func (d *day) isWhole() bool {
	const fewestRides, leastShare = 300, 0.01
	all := d.rides(0, 24)
	for _, rides := range d[8:21] {
		if rides < leastShare*all {
			return false
		}
	}
	return all >= fewestRides
}

// beats reports whether d is plainly a city's day, and other is not.
func (d *day) beats(other *day) bool {
	const (
		contrast   = 2    // how many times busier the other's small hours must be
		deviations = 4    // and by how many standard deviations
		tooBusy    = 0.04 // the share of a day that real small hours seldom reach
	)
	quiet, busy := d.smallHours(), other.smallHours()
	// A file that stops for the night has a gap, which is quieter than any small hours.
	hasGap := slices.Contains(d[:], 0)
	return d.isWhole() &&
		busy >= contrast*quiet &&
		busy-quiet >= deviations*math.Sqrt(busy+quiet) &&
		(!hasGap || busy >= tooBusy*other.rides(0, 24))
}

func (t *tally) contradicts() bool { return t.otherwise.beats(&t.asRead) }

// decides reports whether there is enough to say, one way or the other.
func (t *tally) decides() bool { return t.contradicts() || t.asRead.beats(&t.otherwise) }

func (t *tally) merge(other *tally) {
	for hour := range t.asRead {
		t.asRead[hour] += other.asRead[hour]
		t.otherwise[hour] += other.otherwise[hour]
	}
}

func (t *tally) String() string {
	all := t.asRead.rides(0, 24)
	return fmt.Sprintf("%.1f%% of weekday pickups fall between 2 and 4 in the morning, against %.1f%% the other way",
		100*t.asRead.smallHours()/all, 100*t.otherwise.smallHours()/all)
}

// checkRhythm fails if the pickups of some sources, taken together, contradict their label.
func (in *Inputs) checkRhythm(sources []*Source) error {
	if in.options.Mapping.Times != "" {
		return nil
	}
	var labelled, zoneless tally
	var labelledNames, zonelessNames []string
	for _, s := range sources {
		if found := &s.found.rhythm.labelled; *found != (tally{}) {
			labelled.merge(found)
			labelledNames = append(labelledNames, s.Name)
		}
		if found := &s.found.rhythm.zoneless; *found != (tally{}) {
			zoneless.merge(found)
			zonelessNames = append(zonelessNames, s.Name)
		}
	}
	switch {
	case labelled.contradicts():
		return fmt.Errorf("%s: the times are marked as UTC or another zone, but look like local times in %s: "+
			"by the mark, %s. Use --times wall to read them as local times, or --times utc to follow the mark",
			someOf(labelledNames, 1), event.TimeZone(), &labelled)
	case zoneless.contradicts():
		return fmt.Errorf("%s: the times have no zone, but look like UTC: as local times in %s, %s. "+
			"Use --times utc to move them to the city's clocks, or --times wall to take them as they are",
			someOf(zonelessNames, 1), event.TimeZone(), &zoneless)
	}
	return nil
}

// CheckTimes reads ahead for times whose label is wrong, which reading otherwise finds only at the end of a file.
// It is for a command that cannot take back what it has written. It reads at most so many rows, or with 0 any number.
func (in *Inputs) CheckTimes(ctx context.Context, most int64) error {
	if in.options.Mapping.Times != "" {
		return nil
	}
	defer func() {
		for _, s := range in.Sources {
			s.found = findings{}
			s.Position.Store(0)
		}
	}()
	var rows int64
	for i, s := range in.Sources {
		for _, err := range s.Rows(&in.options.Mapping) {
			if _, isRow := errors.AsType[*BadRow](err); err != nil && !isRow {
				return nil // The main pass reports it, after the bad rows that explain it.
			}
			rows++
			found := &s.found.rhythm
			due := rows%4096 == 0
			if rows == most || due && (ctx.Err() != nil || found.labelled.decides() || found.zoneless.decides()) {
				break
			}
		}
		if err := errors.Join(context.Cause(ctx), in.checkRhythm(in.Sources[i:i+1])); err != nil {
			return err
		}
		if rows == most {
			break
		}
	}
	return in.checkRhythm(in.Sources)
}

package event

import (
	"fmt"
	"time"
	_ "time/tzdata" // A zone's rules must not depend on the machine.
)

// NewYork names the zone that times are in unless [SetZone] has chosen another.
const NewYork = "America/New_York"

var (
	zone, _   = time.LoadLocation(NewYork) // Its rules are compiled in.
	inNewYork = true
)

// SetZone chooses the city whose clocks every [Time] of this process is read on, by a name such as
// America/Chicago. Like setting [time.Local], it must come before any use of a time.
func SetZone(name string) error {
	chosen, err := LoadZone(name)
	if err == nil {
		zone, inNewYork = chosen, name == NewYork
	}
	return err
}

// LoadZone returns a zone that [SetZone] would take.
func LoadZone(name string) (*time.Location, error) {
	chosen, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" { // Workers on several machines must agree.
		return nil, fmt.Errorf("%q is not a time zone such as America/Chicago", name)
	}
	return chosen, nil
}

// TimeZone returns the zone of every time in an event.
func TimeZone() *time.Location { return zone }

// InNewYork reports whether New York's flags, codes and reference data apply.
func InNewYork() bool { return inNewYork }

// mayRepeat rules out most readings cheaply. Clocks go back at night, and New York's only ever to 01:00.
func mayRepeat(hour int) bool { return hour == 1 || !inNewYork && (hour <= 4 || hour >= 22) }

// mayChangeOn does the same for days.
func mayChangeOn(day time.Weekday) bool { return day == time.Sunday || !inNewYork }

func offsetAt(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(zone).Zone()
	return int64(offset)
}

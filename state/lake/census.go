package lake

import (
	"fmt"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// cabDay is one day of one type of cab.
type cabDay struct {
	cab   string
	year  int
	month time.Month
	day   int
}

func cabDayOf(cab string, pickup event.Time) cabDay {
	year, month, day := pickup.Clock().Date()
	return cabDay{cab, year, month, day}
}

func (d cabDay) date() string { return fmt.Sprintf("%04d-%02d-%02d", d.year, d.month, d.day) }

func (d cabDay) MarshalText() ([]byte, error) { return []byte(d.date() + " " + d.cab), nil }

func (d *cabDay) UnmarshalText(text []byte) error {
	date, cab, _ := strings.Cut(string(text), " ")
	d.cab = cab
	_, err := fmt.Sscanf(date, "%d-%d-%d", &d.year, &d.month, &d.day)
	return err
}

// census counts rides.
type census map[cabDay]int64

func (c census) add(trip *event.Trip) { c[cabDayOf(trip.CabType, trip.Pickup)]++ }

func (c census) addAll(other census) {
	for day, count := range other {
		c[day] += count
	}
}

func (c census) total() (rides int64) {
	for _, count := range c {
		rides += count
	}
	return rides
}

// cover is the days that a file is about.
type cover map[cabDay]bool

func (c census) within(days cover) (rides int64) {
	for day, count := range c {
		if days[day] {
			rides += count
		}
	}
	return rides
}

func (c census) isMostlyWithin(days cover) bool { return 2*c.within(days) > c.total() }

// cover leaves out stray rides: in each month it reaches from the first to the last day that
// has a tenth of the rides of the busiest. Green cabs are far fewer than yellow, so each
// type has its own busiest day, unless it is itself a stray, with under one ride in a hundred.
func (c census) cover() cover {
	ofCab, busiest := map[string]int64{}, map[string]int64{}
	for day, count := range c {
		ofCab[day.cab] += count
		busiest[day.cab] = max(busiest[day.cab], count)
	}
	total, months := c.total(), map[cabDay][2]int{}
	for day, count := range c {
		if 10*count < busiest[day.cab] || 100*ofCab[day.cab] < total {
			continue
		}
		month := cabDay{day.cab, day.year, day.month, 0}
		ends, seen := months[month]
		if !seen {
			ends = [2]int{day.day, day.day}
		}
		months[month] = [2]int{min(ends[0], day.day), max(ends[1], day.day)}
	}
	days := cover{}
	for day, ends := range months {
		for day.day = ends[0]; day.day <= ends[1]; day.day++ {
			days[day] = true
		}
	}
	return days
}

package decode

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// DateOrder says how to read a date such as 01/02/2013.
type DateOrder string

// The orders of a date. The zero value finds the order from the file.
const (
	MonthFirst DateOrder = "mdy"
	DayFirst   DateOrder = "dmy"
)

// ErrDateOrder means that nothing in a file or an event tells its days from its months.
var ErrDateOrder = errors.New("day and month cannot be told apart: " +
	"say which comes first with --date-order mdy or --date-order dmy")

// Times overrules what times say of their zone. With the zero value, one that has an offset or counts from the
// epoch is an instant, and any other is a reading of the city's clocks.
type Times string

// What times may be said to be.
const (
	Wall Times = "wall" // readings of the city's clocks, whatever their label
	UTC  Times = "utc"  // in UTC, unless they have an offset
)

// Stamp is a time as it was written.
type Stamp struct {
	// Clock is in the zone of its label, or else in UTC.
	Clock time.Time
	// Labelled is set if it has an offset, or counts from the epoch.
	Labelled bool
}

func (s Stamp) reading(times Times) event.Time {
	if !s.Labelled && times != UTC {
		return event.Wall(s.Clock)
	}
	instant := event.At(s.Clock)
	// An offset that is the city's own still tells the passes of a repeated hour apart.
	if reading := event.Wall(s.Clock); times == Wall && reading.Seconds() != instant.Seconds() {
		return reading
	}
	return instant
}

// passesForCompact reports whether epoch milliseconds of some time would also read as 201903140805 or
// 20190314080510. That is so only in 1976, and after 2500.
func passesForCompact(t event.Time) bool {
	seconds := t.Seconds()
	return seconds > 1.9e8 && seconds < 2.2e8 || seconds > 1.9e10
}

// numericClock reads a number of days, or of seconds to nanoseconds since 1970. From 1973 on, its size gives its unit.
func (v *Values) numericClock(cell string) (clock time.Time, labelled, ok bool) {
	const unixEpochInDays, daysUntil1904, year9999 = 25569, 1462, 2534e8
	number, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil {
		return clock, false, false
	}
	if number > 30_000 && number < 80_000 { // A spreadsheet's serial number: these are 1982 to 2119.
		if v.From1904 {
			number += daysUntil1904
		}
		return time.Unix(int64(math.Round((number-unixEpochInDays)*86400)), 0).UTC(), false, true
	}
	if compact := "20060102150405"; (len(cell) == 12 || len(cell) == 14) && strings.HasPrefix(cell, "20") {
		if clock, err := time.Parse(compact[:len(cell)], cell); err == nil {
			return clock, false, true
		}
	}
	perSecond := int64(1)
	for ; number >= 1e11 && perSecond < 1e9; perSecond *= 1000 {
		number /= 1000
	}
	if !(number >= 1e8 && number < year9999) {
		return clock, false, false
	}
	seconds := int64(number)
	if exact, err := strconv.ParseInt(cell, 10, 64); err == nil { // A float cannot hold nanoseconds.
		seconds = exact / perSecond
	}
	return time.Unix(seconds, 0).UTC(), !v.zoneless, true
}

// layouts holds every date with every time of day. A date that could be in
// either order is turned month first before it comes here.
var layouts = func() (all []string) {
	dates := []string{
		"1/2/2006", "1/2/06", "2006-1-2", "2006/1/2", "2006.1.2", "2006 Jan 2", "2 Jan 2006", "2-Jan-2006", "2-Jan-06",
		"Jan 2 2006", "2 January 2006", "January 2 2006",
	}
	for _, date := range dates {
		for _, clock := range []string{"15:04:05", "3:04:05 PM", "15:04", "3:04 PM", "3:04:05PM", "3:04PM"} {
			all = append(all, date+" "+clock)
		}
	}
	return all
}()

var eitherOrder = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)[ ,T]`)

// spacing evens out what may stand between the parts of a time.
var spacing = strings.NewReplacer(", ", " ", "  ", " ", "\u202f", " ", "\u00a0", " ", " am", " AM", " pm", " PM")

// clock reads a time, and says whether it was labelled with a zone. If not, it is in UTC.
func (v *Values) clock(cell string) (clock time.Time, labelled bool, err error) {
	if clock, labelled, ok := event.ParseClock(bytesOf(cell)); ok {
		return clock, labelled, nil
	}
	if clock, labelled, ok := v.numericClock(cell); ok {
		return clock, labelled, nil
	}
	if zone := otherOffset.FindStringSubmatch(cell); zone != nil {
		stamp := zone[1] + cmp.Or(zone[2], ":00") + cmp.Or(zone[3], "+00") + ":" + cmp.Or(zone[4], "00")
		if clock, _, ok := event.ParseClock([]byte(stamp)); ok {
			return clock, true, nil
		}
	}
	clock, err = v.writtenClock(cell)
	return clock, false, err
}

// writtenClock reads the times that spreadsheets and portals write.
func (v *Values) writtenClock(cell string) (time.Time, error) {
	const longest = 64
	text := spacing.Replace(cell[:min(len(cell), longest)])
	if v.DateOnly && !strings.Contains(text, ":") {
		text += " 00:00"
	}
	if parts := eitherOrder.FindStringSubmatch(text); parts != nil {
		month, day := parts[1], parts[3]
		if strings.TrimPrefix(month, "0") != strings.TrimPrefix(day, "0") {
			switch v.dateOrder(cell) {
			case DayFirst:
				month, day = day, month
			case "":
				return time.Time{}, fmt.Errorf("%s: %w", quote(cell), ErrDateOrder)
			}
		}
		text = month + "/" + day + "/" + parts[4] + " " + text[len(parts[0]):]
	}
	text = isoMinutes.ReplaceAllString(text, "$1 $2")
	for range layouts {
		if clock, err := time.Parse(layouts[v.lastLayout], text); err == nil {
			return clock, nil
		}
		v.lastLayout = (v.lastLayout + 1) % len(layouts)
	}
	return time.Time{}, fmt.Errorf("%s is not a date and time, such as 2013-01-31 15:11:48", quote(cell))
}

// IsTime reports whether a cell could be a time, in either order of day and month.
func IsTime(cell string) bool {
	_, _, err := (&Mapping{DateOrder: MonthFirst}).NewValues(nil).clock(cell)
	return err == nil || eitherOrder.MatchString(cell)
}

// otherOffset matches the offsets that databases and Java write, and RFC 3339 does not.
var otherOffset = regexp.MustCompile(`^(.{16})(:[\d.]+)? ?(?:UTC|Z|([-+]\d\d):?(\d\d)?)(?:\[[\w/]+\])?$`)

var isoMinutes = regexp.MustCompile(`^([\d-]{10})T(\d\d:\d\d)$`)

// findDateOrder goes by most of the days past the 12th. Failing that, AM and PM mean
// America, and dots mean Europe. It returns "" if there is no telling.
func findDateOrder(file CellScan) (order DateOrder) {
	dayFirst, monthFirst := 0, 0
	file(func(field event.Value, cell string) bool {
		if _, isTime := field.(*event.Time); !isTime {
			return true
		}
		parts := eitherOrder.FindStringSubmatch(cell + " ")
		if parts == nil {
			return true
		}
		first, _ := strconv.Atoi(parts[1])
		second, _ := strconv.Atoi(parts[3])
		switch {
		case first > 12 && second <= 12:
			dayFirst++
		case second > 12 && first <= 12:
			monthFirst++
		case parts[2] == ".":
			order = DayFirst
		case strings.HasSuffix(strings.ToUpper(cell), "M"):
			order = MonthFirst
		}
		return dayFirst+monthFirst < evidence
	})
	switch {
	case dayFirst > monthFirst:
		return DayFirst
	case monthFirst > dayFirst:
		return MonthFirst
	}
	return order
}

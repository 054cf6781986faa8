package event

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Time is a reading of the city's wall clock, to the second, or null. See [SetZone].
//
// It is not an instant, because taxi data is not: meters report 02:30 on the
// night that has none, and 01:30 twice on the night that has two.
type Time struct {
	wall int64 // the reading, as Unix seconds as if it were UTC
	pass Pass  // zero if null
}

// Pass says which of two instants a reading means, if the clocks show it twice.
type Pass uint8

// The passes of a [Time].
const (
	OnlyPass    Pass = iota + 1 // the clocks do not repeat this reading
	UnknownPass                 // they do, and it came with no offset
	FirstPass                   // daylight time
	SecondPass                  // standard time
)

// Wall returns the reading on t's own clock, whatever its zone.
func Wall(t time.Time) Time {
	_, offset := t.Zone()
	reading := Time{t.Unix() + int64(offset), OnlyPass}
	if mayRepeat(t.Hour()) && len(reading.instants()) == 2 {
		reading.pass = UnknownPass
	}
	return reading
}

// At returns what the city's clocks showed at an instant.
func At(instant time.Time) Time {
	reading := Wall(instant.In(zone))
	if reading.pass == UnknownPass && reading.instants()[0] == instant.Unix() {
		return reading.InPass(FirstPass)
	}
	return reading.InPass(SecondPass)
}

// Clock returns the reading as a time in UTC, for its calendar fields.
func (t Time) Clock() time.Time { return time.Unix(t.wall, 0).UTC() }

// Seconds returns the reading as seconds since 1970-01-01 00:00:00.
func (t Time) Seconds() int64 { return t.wall }

// Pass returns which of two instants the reading means.
func (t Time) Pass() Pass { return t.pass }

// InPass returns a repeated reading in another pass, and any other unchanged.
func (t Time) InPass(pass Pass) Time {
	if t.pass > OnlyPass {
		t.pass = pass
	}
	return t
}

// Spans, in seconds.
const (
	day     = 24 * 60 * 60
	longest = 100 * 365 * day // A Duration overflows at 292 years.
)

// Sub returns the time that passed from start to t, allowing for a change of
// the clocks. Where a reading could mean two instants, it returns the shortest
// duration that is not negative.
func (t Time) Sub(start Time) time.Duration {
	elapsed := t.wall - start.wall
	if max(elapsed, -elapsed) < day && !mayChangeOn(t.Clock().Weekday()) && !mayChangeOn(start.Clock().Weekday()) {
		return time.Duration(elapsed) * time.Second
	}
	// A reading that never was has no instants. Its meter did not change its
	// clock, so the difference of the readings stands.
	found := false
	for _, from := range start.instants() {
		for _, to := range t.instants() {
			if d := to - from; !found || (elapsed < 0 && d > elapsed) || (d >= 0 && d < elapsed) {
				elapsed, found = d, true
			}
		}
	}
	return time.Duration(min(max(elapsed, -longest), longest)) * time.Second
}

// instants returns the Unix times that the reading can mean: none, one or two.
func (t Time) instants() []int64 {
	found := make([]int64, 0, 2)
	for _, offset := range [...]int64{offsetAt(t.wall - day), offsetAt(t.wall + day)} {
		if instant := t.wall - offset; offsetAt(instant) == offset && !slices.Contains(found, instant) {
			found = append(found, instant)
		}
	}
	switch {
	case t.pass < FirstPass:
		return found
	case len(found) < 2 || t.pass > SecondPass:
		return nil
	default:
		return found[t.pass-FirstPass:][:1]
	}
}

// String returns the reading as 2013-01-01 15:11:48, or "null".
func (t Time) String() string {
	if t.Null() {
		return "null"
	}
	return string(t.appendWall(nil))
}

// appendWall and ParseClock go by way of RFC 3339, which package time handles
// several times faster than any other layout.
func (t Time) appendWall(b []byte) []byte {
	b = t.Clock().AppendFormat(b, time.RFC3339)
	b[len(b)-len("T15:04:05Z")] = ' '
	return b[:len(b)-len("Z")]
}

// ParseClock reads a time like 2013-01-01 15:11:48, or RFC 3339, and says whether it came with an offset.
// If it did not, the clock is in UTC.
func ParseClock(text []byte) (clock time.Time, offset, ok bool) {
	if len(text) < len(time.DateTime) || text[4] != '-' || text[10] != ' ' && text[10] != 'T' {
		return time.Time{}, false, false
	}
	stamp := append(make([]byte, 0, 32), text...)
	stamp[len(time.DateOnly)] = 'T'
	startsOffset := func(c byte) bool { return c == 'Z' || c == '+' || c == '-' }
	offset = slices.ContainsFunc(text[len("2013-01-01 5:11:48"):], startsOffset)
	if !offset {
		stamp = append(stamp, 'Z')
	}
	clock, err := time.Parse(time.RFC3339, string(stamp))
	if err != nil { // An hour may be padded with a space.
		clock, err = time.Parse(time.DateTime, string(text))
		return clock, false, err == nil
	}
	return clock, offset, !offset || clock.Year() > 0 && clock.UnixMilli() < maxEpochMillis
}

// Null implements [Value].
func (t *Time) Null() bool { return t.pass == 0 }

// AppendTo implements [Value]. It writes RFC 3339 where only the offset tells
// two instants apart, and the plain reading everywhere else.
func (t *Time) AppendTo(b []byte) []byte {
	if t.pass >= FirstPass {
		return time.Unix(t.instants()[0], 0).In(zone).AppendFormat(b, time.RFC3339)
	}
	return t.appendWall(b)
}

// Epoch milliseconds must fall between 1973 and the year 9999. Smaller numbers
// are surely seconds, and larger ones microseconds.
const (
	minEpochMillis = 1e11
	maxEpochMillis = 2534e11
)

// Parse implements [Value]. It takes a wall-clock reading, RFC 3339 with an
// offset, or epoch milliseconds, and drops fractions of a second.
func (t *Time) Parse(text []byte) error {
	switch clock, offset, ok := ParseClock(text); {
	case ok && offset:
		*t = At(clock)
		return nil
	case ok:
		*t = Wall(clock)
		return nil
	}
	if millis, err := strconv.ParseFloat(string(text), 64); err == nil && millis >= minEpochMillis && millis < maxEpochMillis {
		*t = At(time.UnixMilli(int64(millis)))
		return nil
	}
	return fmt.Errorf("%s is not a time like 2013-01-01 15:11:48, RFC 3339 or epoch milliseconds", quote(text))
}

func (t *Time) pack(b []byte) []byte { return binary.AppendVarint(b, t.wall<<3|int64(t.pass)) }

func (t *Time) unpack(s string) string {
	n, s := varint(s)
	*t = unpackTime(n)
	return s
}

func unpackTime(n int64) Time { return Time{n >> 3, Pass(n & 7)} }

// possible reports whether the reading has a pass, and one that the clocks give it.
func (t Time) possible() bool {
	if t.pass == FirstPass || t.pass == SecondPass {
		return len(t.instants()) == 1
	}
	return t.pass == OnlyPass || t.pass == UnknownPass
}

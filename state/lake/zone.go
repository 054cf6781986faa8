package lake

import (
	"cmp"
	"fmt"

	"github.com/tipstream/tipstream/event"
)

// zoneKey is the table property that names the city whose clocks its times are on. Without it, that is New York.
const zoneKey = "tipstream.timeZone"

// TimeZone returns the name of the zone of the table's times, or "" if it has no commit yet.
func (t *Table) TimeZone() string {
	if t.Version < 0 {
		return ""
	}
	return cmp.Or(t.property(zoneKey), event.NewYork)
}

// CheckZone returns [ErrUnwritable] if the table's times are not in the zone of [event.TimeZone].
// Its timestamps have no zone, so nothing could tell the rides of two cities apart.
func (t *Table) CheckZone() error {
	theirs, ours := t.TimeZone(), event.TimeZone().String()
	if theirs == "" || theirs == ours {
		return nil
	}
	return fmt.Errorf("the lake %s: %w: its times are in %s, and these rides' are in %s: "+
		"give --time-zone %[3]s, or choose another folder with --lake", t.dir, ErrUnwritable, theirs, ours)
}

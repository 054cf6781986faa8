package decode

import (
	"cmp"

	"github.com/tipstream/tipstream/event"
)

// hint is a field that is none of our columns, but says something of a trip. It is read after the
// columns, fills in only what they left null, and is ignored if its value does not fit.
type hint func(v *Values, ride *event.Ride, cell string)

// hints are found by folded name.
var hints = map[string]hint{
	"lpeppickupdatetime": func(_ *Values, ride *event.Ride, _ string) {
		ride.Trip.CabType = cmp.Or(ride.Trip.CabType, "green")
	},
}

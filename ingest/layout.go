package ingest

import (
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// debsHeader names the columns of the DEBS 2015 file, which has no header.
var debsHeader = []string{
	"medallion", "hack_license", "pickup_datetime", "dropoff_datetime", "trip_time_in_secs", "trip_distance",
	"pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude",
	"payment_type", "fare_amount", "surcharge", "mta_tax", "tip_amount", "tolls_amount", "total_amount",
}

// oftenBlank are the columns that real files leave blank at the end of a row.
// A row that stops short of any other has been cut off.
var oftenBlank = []string{"trip_type", "congestion_surcharge", "airport_fee", "cbd_congestion_fee"}

const expectedColumns = "expected pickup_datetime (or tpep_ or lpep_pickup_datetime) with fare_amount and the trip's columns, " +
	"or medallion, hack_license and pickup_datetime with either"

// layout says what each cell of a row is, and which halves the row holds.
type layout struct {
	*decode.Layout
	cells   int
	least   int     // the fewest cells that a whole row has
	holds   [2]bool // by side
	cabType string  // if the header gives it away
	mixed   bool    // its rows may be from several layouts, as those of our output are
}

// layoutOf matches a header to our columns.
func layoutOf(mapping *decode.Mapping, names []string) (*layout, error) {
	l := &layout{Layout: mapping.Layout(names, decode.OfRides), cells: len(names)}
	l.Strict = true
	for i := range names {
		if column := l.ColumnAt(i); column != nil && !slices.Contains(oftenBlank, column.Name) {
			l.least = i + 1
		}
	}
	l.holds[event.Trips] = slices.ContainsFunc(event.RideColumns, func(c event.Column[event.Ride]) bool {
		return l.Has(c.Name) && event.FareColumns.Index(c.Name) < 0
	})
	l.holds[event.Fares] = l.Has("fare_amount")
	l.mixed = l.Has("cab_type")
	has := func(folded string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return decode.Fold(name) == folded })
	}
	if has("ehailfee") && !has("tpeppickupdatetime") { // Only the files of green cabs have it.
		l.cabType = "green"
	}
	keyed := l.Has("medallion") && l.Has("hack_license")
	if len(mapping.JoinOn) > 0 {
		keyed = !slices.ContainsFunc(mapping.JoinOn, func(name string) bool { return !l.Has(name) })
	}
	loneFares := keyed && len(mapping.JoinOn) > 0 && l.holds[event.Fares] && !l.holds[event.Trips]
	switch {
	case !l.Has("pickup_datetime") && !loneFares:
		return nil, fmt.Errorf("no pickup_datetime among %s; %s", decode.List(names), expectedColumns)
	case !l.holds[event.Fares] && (!keyed || l.Has("tip_amount") || l.Has("total_amount")):
		return nil, fmt.Errorf("no fare_amount among %s; %s", decode.List(names), expectedColumns)
	case !l.holds[event.Trips] && !l.holds[event.Fares]:
		l.holds[event.Trips] = true // A trip needs nothing but its key.
	case !keyed:
		l.holds[event.Trips] = true // With no key to find a trip by, a fare is the whole ride.
	}
	return l, nil
}

// rideHeader returns the header test of taxi data.
func rideHeader(mapping *decode.Mapping) headerTest {
	return func(names []string) (known int, err error) {
		_, err = layoutOf(mapping, names)
		return len(names) - len(mapping.Layout(names, decode.OfRides).Unused), err
	}
}

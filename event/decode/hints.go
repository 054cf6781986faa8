package decode

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// hint is a field that is none of our columns, but says something of a ride. It is read after the columns.
type hint struct {
	names []string
	side  event.Side
	// forHire is set if the name has this meaning only in TLC's high-volume for-hire records.
	forHire bool
	// read is given a cell that is not null. Its error counts only in a strict layout.
	read func(v *Values, ride *event.Ride, cell string) error
}

// The columns in which our CSV says which pass of the repeated hour a time is in: 1, 2, or null.
const (
	PickupPass  = "pickup_pass"
	DropoffPass = "dropoff_pass"
)

// forHireMarks are the names that only for-hire records have.
var forHireMarks = []string{"hvfhs_license_num", "base_passenger_fare"}

// hints are read in this order, and the first to fill a field counts.
var hints = withFoldedNames(
	[]hint{
		{names: []string{PickupPass}, read: passOf(func(t *event.Trip) *event.Time { return &t.Pickup })},
		{names: []string{DropoffPass}, read: passOf(func(t *event.Trip) *event.Time { return &t.Dropoff })},
		{names: []string{"trip_duration"}, read: readDuration},

		{names: []string{"color", "colour", "taxi_color", "cab_color", "service_type"}, read: readColour},
		{names: []string{"lpep_pickup_datetime"}, read: cabTypeIs(event.Green)},
		{names: forHireMarks, read: cabTypeIs(event.ForHire)},

		{names: []string{"hvfhs_license_num"}, read: fills("vendor_id")},
		{names: []string{"trip_time"}, forHire: true, read: fills("trip_time_in_secs")},
		{names: []string{"base_passenger_fare"}, side: event.Fares, read: paidInApp},
		{names: []string{"bcf"}, side: event.Fares, forHire: true, read: addsToSurcharge("bcf")},
		{names: []string{"sales_tax"}, side: event.Fares, forHire: true, read: addsToSurcharge("sales_tax")},
	},
	pointHints,
)

type readHint = func(v *Values, ride *event.Ride, cell string) error

func withFoldedNames(lists ...[]hint) []hint {
	all := slices.Concat(lists...)
	for i, h := range all {
		all[i].names = nil
		for _, name := range h.names {
			all[i].names = append(all[i].names, Fold(name))
		}
	}
	return all
}

func (l *Layout) addHints(scope Scope) {
	cells := map[string]int{}
	for i, name := range slices.Backward(l.names) {
		cells[Fold(bareName(name))] = i
	}
	forHire := slices.ContainsFunc(forHireMarks, func(name string) bool {
		_, has := cells[Fold(name)]
		return has
	})
	for _, h := range hints {
		if scope == ScopeOf(h.side.Other()) || h.forHire && !forHire {
			continue
		}
		for _, name := range h.names {
			if cell, has := cells[name]; has {
				l.hints, l.used[cell] = append(l.hints, hinted{cell, h.read}), true
			}
		}
	}
}

func passOf(field func(*event.Trip) *event.Time) readHint {
	return func(_ *Values, ride *event.Ride, cell string) error {
		reading := field(&ride.Trip)
		if reading.Pass() != event.UnknownPass {
			return nil
		}
		switch wholeNumber(cell) {
		case "1":
			*reading = reading.InPass(event.FirstPass)
		case "2":
			*reading = reading.InPass(event.SecondPass)
		default:
			return fmt.Errorf("%s is not a pass of the repeated hour, which is 1 or 2", quote(cell))
		}
		return nil
	}
}

// readColour takes only a kind of cab that we know, since a car may just be silver.
func readColour(_ *Values, ride *event.Ride, cell string) error {
	ride.Trip.CabType = cmp.Or(ride.Trip.CabType, event.CabTypeOf(cell))
	return nil
}

func cabTypeIs(cabType string) readHint {
	return func(_ *Values, ride *event.Ride, _ string) error {
		ride.Trip.CabType = cmp.Or(ride.Trip.CabType, cabType)
		return nil
	}
}

func fills(name string) readHint {
	c := columnOf(name)
	return func(v *Values, ride *event.Ride, cell string) error {
		if !c.Field(ride).Null() {
			return nil
		}
		return Set(v, c, ride, cell)
	}
}

// paidInApp makes a for-hire ride one by card: its tip is recorded, so a tip of zero means that none was given.
func paidInApp(_ *Values, ride *event.Ride, _ string) error {
	ride.Fare.Payment = cmp.Or(ride.Fare.Payment, event.Card)
	return nil
}

// addsToSurcharge puts a charge that has no column of its own among the extras, so that it is part of the bill.
func addsToSurcharge(name string) readHint {
	charge := event.NewColumn(name, func(m *event.Money) event.Value { return m })
	return func(v *Values, ride *event.Ride, cell string) error {
		var amount event.Money
		if err := Set(v, &charge, &amount, cell); err != nil {
			return err
		}
		sum := event.Cents(ride.Fare.Surcharge.Cents + amount.Cents)
		if dollars := sum.Dollars(); max(dollars, -dollars) > event.MaxNumber {
			return fmt.Errorf("%s: it takes the surcharge past the limit of ±%.0f", name, event.MaxNumber)
		}
		ride.Fare.Surcharge = sum
		return nil
	}
}

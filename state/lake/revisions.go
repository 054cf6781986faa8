package lake

import (
	"cmp"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// version is as much of a row as says which ride it is, and how new.
type version struct {
	id       event.ID
	pickup   event.Time
	revision event.Int
	tip      event.Money
}

var versionColumns = event.Columns[version]{
	event.NewColumn("id", func(v *version) event.Value { return &v.id }),
	event.NewColumn("pickup_datetime", func(v *version) event.Value { return &v.pickup }),
	event.NewColumn("revision", func(v *version) event.Value { return &v.revision }),
	event.NewColumn("tip_amount", func(v *version) event.Value { return &v.tip }),
}

func versionOf(ride *event.Prediction) version {
	return version{ride.ID, ride.Trip.Pickup, ride.Revision, ride.Fare.Tip}
}

// supersedes reports whether a version that came later should take the place of a row.
//
// Two have one number only if the stream has lost the first and the ride was joined again. A tip
// that was late the first time may then be in time, and so be part of the settlement.
func (v version) supersedes(row version) bool {
	if v.revision.Value != row.revision.Value {
		return v.revision.Value > row.revision.Value
	}
	return v.revision.Value > 0 || v.tip.Valid && !row.tip.Valid
}

// revision is a ride that is to take the place of its row.
type revision struct {
	version
	packed string
	own    ownSet
	found  bool // its row has been seen
}

// revisions is the newest revision of some rides of one month.
type revisions struct {
	byID     map[event.ID]*revision
	byPickup []*revision // set by sort
	own      ownSet      // of those that have been found to replace a row
}

func (r *revisions) add(ride *event.Prediction) {
	next := versionOf(ride)
	if earlier := r.byID[ride.ID]; earlier == nil || next.supersedes(earlier.version) {
		r.byID[ride.ID] = &revision{version: next, packed: string(packRide(nil, ride)), own: ownOf(ride)}
	}
}

func (r *revisions) sort() {
	for _, each := range r.byID {
		r.byPickup = append(r.byPickup, each)
	}
	slices.SortFunc(r.byPickup, func(a, b *revision) int { return cmp.Compare(a.pickup.Seconds(), b.pickup.Seconds()) })
}

// soughtIn reports whether a ride of a period has yet to be found.
func (r *revisions) soughtIn(pickups period) bool {
	start, _ := slices.BinarySearchFunc(r.byPickup, pickups.first, func(each *revision, first int64) int {
		return cmp.Compare(each.pickup.Seconds(), first)
	})
	for _, each := range r.byPickup[start:] {
		if !each.found {
			return each.pickup.Seconds() <= pickups.last
		}
	}
	return false
}

// find notes that a row has been seen, and reports whether it is to be replaced.
func (r *revisions) find(row *version) bool {
	each := r.byID[row.id]
	if each == nil {
		return false
	}
	each.found = true
	if !each.supersedes(*row) {
		return false
	}
	r.own |= each.own
	return true
}

// apply turns a row into its ride's revision, if it has one.
func (r *revisions) apply(row *event.Prediction) {
	if each := r.byID[row.ID]; each != nil && each.supersedes(versionOf(row)) {
		unpackRide(each.packed, row)
	}
}

// absent counts the revised rides that have no row.
func (r *revisions) absent() (rides int64) {
	for _, each := range r.byPickup {
		if !each.found && each.revision.Value > 0 {
			rides++
		}
	}
	return rides
}

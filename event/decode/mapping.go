package decode

import (
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// Mapping says how someone's fields become ours. The zero value finds each by its usual names.
type Mapping struct {
	// Fields gives some of our fields, by name, another source.
	Fields map[string]Formula
	// Keep names the fields that pass into a ride's attributes.
	Keep      []string
	JoinOn    JoinKey
	Times     Times
	DateOrder DateOrder

	// Ours is set for records that tipstream sent. They may bring attributes of their own, unless NoAttributes is set.
	Ours, NoAttributes bool
	// reserved names have a meaning of their own on the topic, and so not their usual one.
	reserved []string
}

// plain reports whether a record in our own shape means just what it says.
func (t *Topic) plain() bool {
	return len(t.Fields)+len(t.Keep)+len(t.JoinOn) == 0 && t.Times == "" && (t.Format == "" || t.Format == JSON)
}

// Formula works one of our fields out of a record's.
type Formula struct {
	// Inputs names the fields that it reads. One within another is named like cab.id.
	Inputs []string
	// Evaluate takes their values, and returns its own. Empty is null. It is safe for concurrent
	// use. If it is nil, the value is that of the one input.
	Evaluate func(inputs []string) (string, error)
	// Source quotes the formula and its place, for messages.
	Source string
}

// FieldNames lists the fields that a [Mapping] can give a source.
func FieldNames(scope Scope) (names []string) {
	for i := range columns {
		if name := columns[i].Name; scope.has(name) && name != unreadable {
			names = append(names, name)
		}
	}
	return names
}

// Scope is which halves a source's records are read for.
type Scope uint8

// The scopes of a [Layout].
const (
	OfTrips Scope = iota
	OfFares
	OfRides     // whole ones, or either half
	OfQuestions // rides that are only to be scored, and need nothing but a fare_amount
)

// ScopeOf returns the scope of one side's topic.
func ScopeOf(side event.Side) Scope { return Scope(side) }

func (s Scope) has(column string) bool {
	switch s {
	case OfTrips:
		return event.TripColumns.Index(column) >= 0
	case OfFares:
		return event.FareColumns.Index(column) >= 0
	}
	return true
}

// JoinKey names the fields that the halves of a ride share. Empty means [UsualKey].
type JoinKey []string

// UsualKey is what a pipeline joins on unless its file says otherwise. KeyFields are those that it may name.
var (
	UsualKey  = JoinKey{"medallion", "hack_license", "pickup_datetime"}
	KeyFields = append(JoinKey{rideID}, UsualKey...)
)

// String lists the fields as a pipeline file does.
func (j JoinKey) String() string {
	if len(j) == 0 {
		j = UsualKey
	}
	return "[" + strings.Join(j, ", ") + "]"
}

// Keyless reports whether a ride has nothing that tells it from others, as most of TLC's have not.
func Keyless(key *event.Key) bool {
	return key.RideID == "" && key.Medallion == "" && key.HackLicense == ""
}

// Apply takes a ride whose shared fields are in its trip. It makes the key of them, and gives the fare its part.
func (j JoinKey) Apply(ride *event.Ride, holds [2]bool) error {
	trip, fare := &ride.Trip, &ride.Fare
	if len(j) > 0 && !strings.HasPrefix(trip.Medallion, event.MadeUpPrefix) {
		id, err := j.rideID(ride)
		if err != nil {
			return err
		}
		trip.RideID = id
	}
	fare.Key, fare.Vendor = trip.Key, trip.Vendor
	if !holds[event.Trips] {
		fare.Attributes, trip.Attributes = trip.Attributes, ""
	}
	return nil
}

// rideID joins the values of several fields with bars.
func (j JoinKey) rideID(ride *event.Ride) (string, error) {
	if len(j) == 1 && j[0] == rideID && ride.Trip.RideID != "" {
		return ride.Trip.RideID, nil
	}
	parts := *ride
	parts.Trip.Pickup = parts.Trip.Pickup.InPass(event.UnknownPass) // Only one half may have had an offset.
	values := make([]string, len(j))
	for i, name := range j {
		field := columnOf(name).Field(&parts)
		if field.Null() {
			return "", event.MissingError(name)
		}
		values[i] = barEscaper.Replace(string(field.AppendTo(nil)))
	}
	// A record that we wrote has the whole of it as its ride_id already.
	if j[0] == rideID && strings.HasSuffix(ride.Trip.RideID, "|"+strings.Join(values[1:], "|")) {
		return ride.Trip.RideID, nil
	}
	var id event.Text
	if err := id.Parse([]byte(strings.Join(values, "|"))); err != nil {
		return "", &event.FieldError{Column: rideID, Err: err}
	}
	return string(id), nil
}

var barEscaper = strings.NewReplacer(`|`, `\|`, `\`, `\\`)

func (j JoinKey) usesRideID() bool { return slices.Contains(j, rideID) }

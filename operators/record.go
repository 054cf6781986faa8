package operators

import (
	"errors"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Millis is an instant, in milliseconds since the Unix epoch.
type Millis = int64

// Record is one Kafka record. A [Packer] must see it before a pipeline does.
type Record struct {
	Offset int64
	// Value is what a reject shows. If it is nil, that shows the half in our own shape.
	Value  []byte
	Replay event.ReplayID
	// Time orders the record among those of other lanes.
	Time Millis
	// Arrived starts the record's window. It must not be earlier than the
	// moment at which the record was really published.
	Arrived Millis
	// Misplaced is set if the record's ride belongs to another shard.
	Misplaced bool

	tipped  bool
	tipOnly bool // a fare with no amount
	id      event.ID
	pickup  event.Time // null unless it is part of the key
	packed  string     // the trip or fare
	trip    string     // that a fare carries, on one topic of whole rides
	version string     // see [decode.Event]
	skipped bool       // it holds no ride
	vendor  string     // of a malformed record
	fault   error      // set instead, if the record is malformed
}

// identity is equal for a record and its repeats.
func (r *Record) identity() string { return r.packed + r.trip + r.version }

// Batch is the result of one fetch from one lane. It may hold no records.
type Batch struct {
	Records []Record
	// Next is the offset to fetch next. Transactions leave gaps before it.
	Next int64
	// Behind is set if the broker has records from Next on.
	Behind bool
	// CompleteAt, unless zero, is a time at which the lane had none from Next on.
	CompleteAt Millis
	// Outage, unless zero, is the time before this fetch in which the lane could not be read.
	Outage Outage
}

// Packer readies records ahead of the join, so that lanes do it in parallel.
// The zero value is ready to use.
type Packer struct {
	buffer []byte
	texts  arena
}

// SetEvent gives a record what a [decode.Decoder] has made of it.
func (p *Packer) SetEvent(side event.Side, r *Record, read *decode.Event, fault error) {
	switch {
	case errors.Is(fault, decode.ErrNoRide):
		r.skipped = true
		return
	case fault != nil:
		r.fault, r.vendor = fault, read.Trip.Vendor
		return
	}
	p.Set(side, r, &read.Ride)
	r.version = read.Version
	if side == event.Fares && read.Holds[event.Trips] {
		r.trip = p.pack(event.Trips, &read.Ride)
	}
	if !read.Verbatim {
		r.Value = nil
	}
}

// Set gives a record one half of a ride.
func (p *Packer) Set(side event.Side, r *Record, ride *event.Ride) {
	r.SetPacked(side, ride, keyIn(ride, side).ID(), p.pack(side, ride))
}

// SetPacked is [Packer.Set] for a caller that has the ride's id and the packed half already.
func (r *Record) SetPacked(side event.Side, ride *event.Ride, id event.ID, half string) {
	r.id, r.pickup, r.packed = id, keyedPickup(keyIn(ride, side)), half
	if side == event.Fares {
		r.tipped, r.tipOnly = ride.Fare.Tip.Valid, !ride.Fare.Amount.Valid
	}
}

func keyIn(ride *event.Ride, side event.Side) *event.Key {
	if side == event.Trips {
		return &ride.Trip.Key
	}
	return &ride.Fare.Key
}

func (p *Packer) pack(side event.Side, ride *event.Ride) string {
	p.buffer = packHalf(p.buffer[:0], ride, side)
	return p.texts.copyOf(p.buffer)
}

// keyedPickup returns the time under which a ride is kept. With a ride id that is null, since a fare may have none.
func keyedPickup(key *event.Key) event.Time {
	if key.RideID != "" {
		return event.Time{}
	}
	return key.Pickup
}

package operators

import "github.com/tipstream/tipstream/event"

// Millis is an instant, in milliseconds since the Unix epoch.
type Millis = int64

// Record is one Kafka record. A [Decoder] must see it before a pipeline does.
type Record struct {
	Offset int64
	Value  []byte
	Replay event.ReplayID
	// Time orders the record among those of other lanes.
	Time Millis
	// Arrived starts the record's window. It must not be earlier than the
	// moment at which the record was really published.
	Arrived Millis
	// Misplaced is set if the record's medallion belongs to another shard.
	Misplaced bool

	tipped  bool
	tipOnly bool // a fare with no amount
	id      event.ID
	pickup  event.Time
	packed  string // the trip or fare
	vendor  string // of a malformed record
	fault   error  // set instead, if the record is malformed
}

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

// Decoder parses records ahead of the join, so that lanes do it in parallel.
// The zero value is ready to use.
type Decoder struct {
	ride   event.Ride
	buffer []byte
}

// Decode parses a record's value. It returns the ride's medallion, or "" if the
// record is malformed.
func (d *Decoder) Decode(side event.Side, r *Record) (medallion string) {
	if side == event.Trips {
		r.fault = event.TripColumns.ParseJSON(r.Value, &d.ride.Trip)
	} else {
		r.fault = d.ride.Fare.UnmarshalJSON(r.Value)
	}
	if r.fault != nil {
		r.vendor = [2]string{d.ride.Trip.Vendor, d.ride.Fare.Vendor}[side]
		return ""
	}
	return d.Set(side, r, &d.ride)
}

// Set is Decode for a record that has no value, because its half is at hand.
func (d *Decoder) Set(side event.Side, r *Record, ride *event.Ride) (medallion string) {
	key := &ride.Trip.Key
	if side == event.Trips {
		d.buffer = event.TripColumns.Pack(d.buffer[:0], &ride.Trip)
	} else {
		d.buffer = event.FareColumns.Pack(d.buffer[:0], &ride.Fare)
		key, r.tipped, r.tipOnly = &ride.Fare.Key, ride.Fare.Tip.Valid, !ride.Fare.Amount.Valid
	}
	r.id, r.pickup, r.packed = key.ID(), key.Pickup, string(d.buffer)
	return key.Medallion
}

package rejects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Reader reads the records of a pipeline's rejects. It is not safe for concurrent use.
//
// A malformed record is as its producer sent it, and so needs the pipeline file's mapping. Any other has
// been through that once, and is in our own shape.
type Reader struct {
	// LacksMapping is set if the pipeline has a mapping that the reader was not given. A producer's record
	// may seem sound without it, and have cents for dollars.
	LacksMapping bool

	oneTopic     bool
	ours, theirs [2]*decode.Decoder
	// mended reads a producer's fields from JSON, since nobody can edit Avro or Protobuf by hand.
	mended [2]*decode.Decoder
}

// NewReader takes how a pipeline reads each side's topic, and whether those are one topic of whole rides.
func NewReader(topics [2]decode.Topic, oneTopic bool) *Reader {
	r := &Reader{oneTopic: oneTopic}
	for _, side := range event.Sides {
		topic, scope := topics[side], decode.ScopeOf(side)
		if oneTopic {
			scope = decode.OfRides
		}
		r.ours[side] = decode.Topic{Mapping: decode.Mapping{JoinOn: topic.JoinOn}}.ForOurs().NewDecoder(scope)
		r.theirs[side] = topic.NewDecoder(scope)
		r.mended[side] = decode.Topic{Mapping: topic.Mapping}.NewDecoder(scope)
	}
	return r
}

var errNoMapping = errors.New("only the pipeline's own mapping can read it: give its --config")

// Read decodes the whole value of an entry's record. The event is valid until the next call.
func (r *Reader) Read(ctx context.Context, entry *Entry, value []byte) (*decode.Event, error) {
	switch {
	case entry.Reason == event.Duplicate, entry.Reason == event.Unmatched, entry.Replay:
		record, err := r.ours[entry.Side].Decode(ctx, value)
		dropBareTrip(record)
		return record, err
	case r.LacksMapping:
		return nil, errNoMapping
	case bytes.HasPrefix(value, []byte("{")) && json.Valid(value):
		return r.mended[entry.Side].Decode(ctx, value)
	}
	return r.theirs[entry.Side].Decode(ctx, value)
}

// dropBareTrip undoes the reading of a lone fare as a whole ride, whose trip would have only what a fare has too.
// A ride that did come so has joined, and has that trip already.
func dropBareTrip(record *decode.Event) {
	trip := record.Trip
	bare := event.Trip{Key: trip.Key, Vendor: trip.Vendor, Attributes: trip.Attributes}
	if record.Holds == [2]bool{true, true} && trip == bare {
		record.Holds[event.Trips] = false
		record.Fare.Attributes, record.Trip.Attributes = trip.Attributes, ""
	}
}

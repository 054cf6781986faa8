package rejects

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// history is every version of one ride that the output stream holds, oldest first.
type history []version

type version struct {
	published time.Time
	packed    string // by packRide
	settled   bool
	numbered  bool // it has a revision, which releases that could not revise rides did not give
}

func packRide(ride *event.Ride) string {
	return string(event.OwnColumns.Pack(event.RideColumns.Pack(nil, ride), ride))
}

func unpackRide(packed string) *event.Ride {
	ride := &event.Ride{}
	event.OwnColumns.Unpack(event.RideColumns.Unpack(packed, ride), ride)
	return ride
}

// fewCabs is the most cabs whose subjects are read one by one. For more, reading all rides once is quicker.
const fewCabs = 200

// readHistories finds the rides of some keys in the stream, up to a sequence.
func readHistories(ctx context.Context, nats *broker.NATS, keys []event.Key, end uint64) (map[event.ID]history, error) {
	histories := map[event.ID]history{}
	for _, key := range keys {
		histories[key.ID()] = nil
	}
	for _, subject := range subjectsOf(nats, keys) {
		if err := addVersions(ctx, nats, subject, end, histories); err != nil {
			return nil, err
		}
	}
	return histories, nil
}

func subjectsOf(nats *broker.NATS, keys []event.Key) []string {
	subjects := map[string]bool{}
	for _, key := range keys {
		medallion := key.Medallion
		if strings.HasPrefix(medallion, event.MadeUpPrefix) {
			medallion = ""
		}
		subjects[nats.RideSubject(broker.AnyRide, medallion)] = true
		// A ride with a ride_id may have been published under any medallion, and under several.
		if len(subjects) > fewCabs || key.RideID != "" {
			return []string{nats.Subject(broker.AnyRide)}
		}
	}
	return slices.Collect(maps.Keys(subjects))
}

// addVersions adds to the histories that are in the map already.
func addVersions(ctx context.Context, nats *broker.NATS, subject string, end uint64, to map[event.ID]history) error {
	for message, err := range nats.Read(ctx, broker.Span{Subject: subject}) {
		if err != nil || message.Sequence > end {
			return err
		}
		origin, ours := message.Origin()
		versions, wanted := to[origin.Receipt.ID]
		if !ours || !wanted {
			continue
		}
		var ride event.Prediction
		if err := ride.UnmarshalJSON(message.Data); err != nil {
			continue
		}
		to[origin.Receipt.ID] = append(versions, version{
			published: time.Unix(0, message.Stamp),
			packed:    packRide(&ride.Ride),
			settled:   ride.Settled.Value,
			numbered:  ride.Revision.Valid,
		})
	}
	return nil
}

// at returns the ride as it stood at a time. All of it is null if it had not been published.
func (h history) at(t time.Time) *event.Ride {
	for _, v := range slices.Backward(h) {
		if !v.published.After(t) {
			return unpackRide(v.packed)
		}
	}
	return &event.Ride{}
}

// objection says why a record that was rejected at a time should not be sent now, and is empty if it should.
// The record is a ride that has only the values which it offers.
//
// The join takes a retried record for the newest word on its ride. So the record must not overwrite a value
// that the ride has been given since. It may fill a null, or replace what the ride had all along.
func (h history) objection(record *event.Ride, rejected time.Time) (why Why, cause string) {
	if len(h) == 0 {
		return "", ""
	}
	then, now := h.at(rejected), h.at(h[len(h)-1].published)
	if record.Fare.Tip.Valid && !now.Fare.Tip.Valid {
		now.Fare.Total = event.Money{} // A total without the tip is older than one with it.
	}
	differs := false
	for _, f := range offeredFields(record, then, now) {
		if same(f.offered, f.now) {
			continue
		}
		if !f.now.Null() && !same(f.now, f.then) {
			return Superseded, "its ride has been given another " + f.name + " since"
		}
		differs = true
	}
	if !differs {
		return Known, "its ride has all its values already"
	}
	return "", ""
}

// offeredField is a value of a record, with what its ride had at the rejection and has now.
type offeredField struct {
	name               string
	offered, then, now event.Value
}

var plainColumns = slices.Concat(event.RideColumns, event.OwnColumns.Only("ride_id"))

// offeredFields takes each attribute for a field, since a ride also has those of its other half and derived ones.
func offeredFields(record, then, now *event.Ride) (fields []offeredField) {
	for _, column := range plainColumns {
		if offered := column.Field(record); !offered.Null() {
			fields = append(fields, offeredField{column.Name, offered, column.Field(then), column.Field(now)})
		}
	}
	if record.Trip.Attributes == "" {
		return fields
	}
	offered, had, has := record.Trip.Attributes.Map(), then.Trip.Attributes.Map(), now.Trip.Attributes.Map()
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		in := func(values map[string]string) event.Value { return new(event.Text(values[name])) }
		fields = append(fields, offeredField{"attributes." + name, in(offered), in(had), in(has)})
	}
	return fields
}

// forgotten reports whether the join can no longer revise the ride, if it remembers those that settled from
// some time on. It would take the ride's trip and fare for those of a new one, and count it twice.
func (h history) forgotten(rememberedFrom time.Time) bool {
	first := slices.IndexFunc(h, func(v version) bool { return v.settled })
	return first >= 0 && (h[first].published.Before(rememberedFrom) || !h[first].numbered)
}

func same(a, b event.Value) bool {
	return a.Null() == b.Null() && bytes.Equal(a.AppendTo(nil), b.AppendTo(nil))
}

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
	packed    string // by [event.RideColumns]
	settled   bool
	numbered  bool // it has a revision, which releases that could not revise rides did not give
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
		if len(subjects) > fewCabs {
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
		if err := event.PredictionColumns.ParseJSON(message.Data, &ride); err != nil {
			continue
		}
		to[origin.Receipt.ID] = append(versions, version{
			published: time.Unix(0, message.Stamp),
			packed:    string(event.RideColumns.Pack(nil, &ride.Ride)),
			settled:   ride.Settled.Value,
			numbered:  ride.Revision.Valid,
		})
	}
	return nil
}

// at returns the ride as it stood at a time. All of it is null if it had not been published.
func (h history) at(t time.Time) *event.Ride {
	ride := &event.Ride{}
	for _, v := range slices.Backward(h) {
		if !v.published.After(t) {
			event.RideColumns.Unpack(v.packed, ride)
			break
		}
	}
	return ride
}

// objection says why a record that was rejected at a time should not be sent now, and is empty if it should.
// The half is a ride whose other half is null.
//
// The join takes a retried record for the newest word on its ride. So the record must not overwrite a value
// that the ride has been given since. It may fill a null, or replace what the ride had all along.
func (h history) objection(half event.Ride, rejected time.Time) (why Why, cause string) {
	if len(h) == 0 {
		return "", ""
	}
	then, now := h.at(rejected), h.at(h[len(h)-1].published)
	half.Trip.Key = event.Key{}
	half.Trip.Dropoff = half.Trip.Dropoff.InPass(event.UnknownPass) // as rides are published
	if half.Fare.Tip.Valid && !now.Fare.Tip.Valid {
		now.Fare.Total = event.Money{} // A total without the tip is older than one with it.
	}
	differs := false
	for _, column := range event.RideColumns {
		offered, current := column.Field(&half), column.Field(now)
		if offered.Null() || same(offered, current) {
			continue
		}
		if !current.Null() && !same(current, column.Field(then)) {
			return Superseded, "its ride has been given another " + column.Name + " since"
		}
		differs = true
	}
	if !differs {
		return Known, "its ride has all its values already"
	}
	return "", ""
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

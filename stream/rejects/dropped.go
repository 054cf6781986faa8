package rejects

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/lake"
)

// droppedRide is what the lake or the join has of a ride that the stream has dropped: its last
// version, and not when that came.
type droppedRide struct {
	packed   string // by packRide
	pickup   time.Time
	fromFile bool
	revised  bool
	open     bool // it awaits its tip, so the join will remember it for long enough
	// finalBy is a time by which it had its last version, or zero if none is known.
	finalBy time.Time
}

// readDropped looks for the rides that have no history, if the stream may have dropped them.
// One that has settled is in the lake, and an open one only in the join.
func (r *Retry) readDropped(
	ctx context.Context, keys []event.Key, histories map[event.ID]history,
) (map[event.ID]droppedRide, error) {
	absent := withoutHistory(keys, histories)
	extent, err := r.NATS.Describe(ctx)
	if err != nil || extent.First <= 1 || len(absent) == 0 {
		return nil, err
	}
	oldest, err := r.NATS.MarkAt(ctx, extent.First)
	if err != nil {
		return nil, err
	}
	inJoin, err := r.AskJoin(ctx, absent)
	if err != nil {
		return nil, err
	}
	dropped := map[event.ID]droppedRide{}
	add := func(ride *event.Prediction) { dropped[ride.ID] = newDroppedRide(ride, oldest.Stamp) }
	if err := r.readLake(ctx, absent, add); err != nil {
		return nil, err
	}
	for i := range inJoin {
		add(&inJoin[i])
	}
	return dropped, nil
}

// withoutHistory returns one key of each ride that has none.
func withoutHistory(keys []event.Key, histories map[event.ID]history) []event.Key {
	absent := map[event.ID]event.Key{}
	for _, key := range keys {
		if id := key.ID(); len(histories[id]) == 0 {
			absent[id] = key
		}
	}
	return slices.Collect(maps.Values(absent))
}

func (r *Retry) readLake(ctx context.Context, keys []event.Key, visit func(*event.Prediction)) error {
	if r.OpenLake == nil {
		return nil
	}
	table, err := r.OpenLake(ctx)
	if err != nil {
		return fmt.Errorf("the stream has dropped rides that these records are to be compared with: %w", err)
	} else if table == nil {
		return nil
	}
	var wanted lake.Selection[struct{}]
	defer wanted.Close()
	for _, key := range keys {
		if err := wanted.Add(key.ID(), struct{}{}); err != nil {
			return err
		}
	}
	return wanted.Read(table, func(_ struct{}, ride *event.Prediction) error {
		visit(ride)
		return nil
	})
}

// newDroppedRide takes the stamp of the stream's oldest message, or 0.
func newDroppedRide(ride *event.Prediction, oldestStamp int64) droppedRide {
	dropped := droppedRide{
		packed:   packRide(&ride.Ride),
		pickup:   ride.Trip.Pickup.Clock(),
		fromFile: ride.Replay.Value,
		revised:  ride.Revision.Value > 0,
		open:     !ride.Settled.Value,
	}
	if oldestStamp != 0 {
		dropped.finalBy = time.Unix(0, oldestStamp)
	}
	return dropped
}

// objection is like [history.objection]. Where it cannot tell, it takes the ride to be newer than the record.
func (d *droppedRide) objection(c *candidate, rememberedFrom time.Time) (why Why, cause string) {
	last := version{packed: d.packed}
	if !d.predates(&c.entry) {
		last.published = c.entry.Time.Add(time.Nanosecond)
	}
	switch why, cause = (history{last}).objection(unpackRide(c.offered), c.entry.Time); {
	case why == Superseded:
		return why, "its ride has other values, which may be newer"
	case why != "":
		return why, cause
	}
	// A ride settles after its pickup, whose clock is within a day of ours. The join keeps the id of a file's ride.
	if !d.open && !d.fromFile && d.pickup.Add(-24*time.Hour).Before(rememberedFrom) {
		return Forgotten, "its ride may have settled too long ago to be revised"
	}
	return "", ""
}

// predates reports whether the ride is known to have been as it is when a record was rejected.
func (d *droppedRide) predates(entry *Entry) bool {
	if entry.Reason == event.Duplicate && d.fromFile && !d.revised {
		return true
	}
	return !d.finalBy.IsZero() && !d.finalBy.After(entry.Time)
}

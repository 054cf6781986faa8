package rejects

import (
	"context"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/lake"
)

// landedRide is what the lake has of a ride that the stream has dropped: its last version, and not when that came.
type landedRide struct {
	packed   string // by packRide
	pickup   time.Time
	fromFile bool
	revised  bool
	// settledBy is a time by which it had its last version, or zero if none is known.
	settledBy time.Time
}

// readLanded looks in the lake for the rides that have no history, if the stream may have dropped them.
func (r *Retry) readLanded(ctx context.Context, histories map[event.ID]history) (map[event.ID]landedRide, error) {
	extent, err := r.NATS.Describe(ctx)
	if err != nil || extent.First <= 1 || r.OpenLake == nil {
		return nil, err
	}
	var absent lake.Selection[struct{}]
	defer absent.Close()
	for id, versions := range histories {
		if len(versions) > 0 {
			continue
		}
		if err := absent.Add(id, struct{}{}); err != nil {
			return nil, err
		}
	}
	if absent.Empty() {
		return nil, nil
	}
	oldest, err := r.NATS.MarkAt(ctx, extent.First)
	if err != nil {
		return nil, err
	}
	table, err := r.OpenLake(ctx)
	if err != nil {
		return nil, fmt.Errorf("the stream has dropped rides that these records are to be compared with: %w", err)
	} else if table == nil {
		return nil, nil
	}
	landed := map[event.ID]landedRide{}
	return landed, absent.Read(table, func(_ struct{}, ride *event.Prediction) error {
		landed[ride.ID] = newLandedRide(ride, oldest.Stamp)
		return nil
	})
}

// newLandedRide takes the stamp of the stream's oldest message, or 0.
func newLandedRide(ride *event.Prediction, oldestStamp int64) landedRide {
	landed := landedRide{
		packed:   packRide(&ride.Ride),
		pickup:   ride.Trip.Pickup.Clock(),
		fromFile: ride.Replay.Value,
		revised:  ride.Revision.Value > 0,
	}
	if oldestStamp != 0 {
		landed.settledBy = time.Unix(0, oldestStamp)
	}
	return landed
}

// objection is like [history.objection]. Where the lake cannot tell, it takes the ride to be newer than the record.
func (l *landedRide) objection(c *candidate, rememberedFrom time.Time) (why Why, cause string) {
	last := version{packed: l.packed}
	if !l.predates(&c.entry) {
		last.published = c.entry.Time.Add(time.Nanosecond)
	}
	if why, cause = (history{last}).objection(unpackRide(c.offered), c.entry.Time); why != "" {
		return why, cause
	}
	// A ride settles after its pickup, whose clock is within a day of ours. The join keeps the id of a file's ride.
	if !l.fromFile && l.pickup.Add(-24*time.Hour).Before(rememberedFrom) {
		return Forgotten, "its ride may have settled too long ago to be revised"
	}
	return "", ""
}

// predates reports whether the ride is known to have been as it is when a record was rejected.
func (l *landedRide) predates(entry *Entry) bool {
	if entry.Reason == event.Duplicate && l.fromFile && !l.revised {
		return true
	}
	return !l.settledBy.IsZero() && !l.settledBy.After(entry.Time)
}

package operators

import (
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
)

// Tutor teaches a learner from history that comes in order of pickup. It holds each tip
// back until the ride's drop-off, so the learner knows no more than it would have live.
type Tutor struct {
	Learner *model.Learner
	Policy  model.Policy

	riding []lesson // by drop-off
}

type lesson struct {
	dropoff int64 // seconds on the wall clock
	example *model.Example
}

// Scored takes a ride that has been scored, and returns the model for the next.
func (t *Tutor) Scored(ride *event.Prediction) (*model.Model, error) {
	now := ride.Trip.Pickup.Seconds()
	for len(t.riding) > 0 && t.riding[0].dropoff < now {
		if err := t.Learner.Learn(t.riding[0].example); err != nil {
			return t.Learner.Model(), err
		}
		t.riding = t.riding[1:]
	}

	// A ride that claims to take days would only take up memory.
	const usual, longest = time.Hour, 24 * time.Hour
	duration, known := ride.Trip.Duration()
	if !known || duration <= 0 {
		duration = usual
	}
	if example := t.Policy.Example(ride); example != nil && duration <= longest {
		dropoff := now + int64(duration.Seconds())
		later, _ := slices.BinarySearchFunc(t.riding, dropoff+1, func(l lesson, at int64) int { return int(l.dropoff - at) })
		t.riding = slices.Insert(t.riding, later, lesson{dropoff, example})
	}
	return t.Learner.Model(), nil
}

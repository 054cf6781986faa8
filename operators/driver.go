package operators

import (
	"context"

	"github.com/tipstream/tipstream/event"
)

// DriversRides is a driver, and the rides that are known to be theirs. With a ride id, some of
// a ride's records and outputs may name no driver, or one that was corrected later.
type DriversRides struct {
	Driver event.Driver
	IDs    map[event.ID]bool
}

// Held counts what pipelines remember of a driver.
type Held struct {
	Rides  int64 `json:"rides"`  // that are open or settled
	Halves int64 `json:"halves"` // that wait
}

// Gather adds the pipeline's rides of the driver to those that are known, and to a count. A ride
// that has only its id left names nobody, and is not among them.
func (p *Pipeline) Gather(ctx context.Context, known *DriversRides, held *Held) error {
	for _, name := range []queueName{settledRides, openRides, waitingTrips, waitingFares} {
		for e := range p.join.rides.waitingIn(name) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if !known.IDs[e.id] && !e.names(known.Driver) {
				continue
			}
			known.IDs[e.id] = true
			if e.stage == waiting {
				held.Halves++
			} else {
				held.Rides++
			}
		}
	}
	return p.Err()
}

func (e *entry) names(driver event.Driver) bool {
	for _, side := range event.Sides {
		if e.has(side) && driver.Drove(keyOf(side, e.halves[side])) {
			return true
		}
	}
	return false
}

package operators

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// ErrUnknownRide means that a pipeline has never had a ride, or no longer remembers it.
var ErrUnknownRide = errors.New("the ride is not remembered")

// Found is a ride as the join has it.
type Found struct {
	ID string `json:"id"`
	// Stage is "waiting", "open", "settled", or "forgotten" if only the id is left.
	Stage string `json:"stage"`
	// Waiting holds the halves that have come, if the ride is waiting.
	Waiting []WaitingHalf `json:"waiting,omitempty"`
	// Ride is set if it is open or settled.
	Ride *event.Prediction `json:"ride,omitempty"`
}

// WaitingHalf is a trip or a fare that has not joined.
type WaitingHalf struct {
	Half      string          `json:"half"` // "trip" or "fare"
	Since     time.Time       `json:"since"`
	Partition int32           `json:"partition"`
	Offset    int64           `json:"offset"`
	Record    json.RawMessage `json:"record"` // with the changes that later records brought
}

var stageNames = [stages]string{waiting: "waiting", open: "open", settled: "settled", onlyID: "forgotten"}

// Find begins a search for a ride. The function that it returns may take seconds, and is for another
// goroutine to call while the pipeline goes on. It fails with [ErrUnknownRide] if there is none.
func (p *Pipeline) Find(id event.ID) func() (*Found, error) {
	rides := p.join.rides
	e, inMemory := rides.inMemory(id)
	var pages [queues][2]int64
	for name, q := range rides.queues {
		pages[name] = [2]int64{q.first, q.next}
	}
	return func() (_ *Found, err error) {
		if !inMemory {
			if e, err = searchStore(rides.store, pages, id); err != nil {
				return nil, err
			}
		}
		if e.stage == absent {
			return nil, ErrUnknownRide
		}
		return p.describe(&e), nil
	}
}

// Address says where a pipeline keeps a ride. Unlike the id alone, it leads there with no search.
type Address struct {
	ID     event.ID `json:"id"`
	Pickup int64    `json:"pickup"`
}

// AddressOf returns the address of the ride with a key.
func AddressOf(key *event.Key) Address { return Address{key.ID(), keyedPickup(key).Seconds()} }

// LookUp returns those of some rides that have been predicted, and are remembered whole.
func (p *Pipeline) LookUp(addresses []Address) (rides []event.Prediction, err error) {
	for _, at := range addresses {
		e := p.join.rides.get(rideKey{at.ID, at.Pickup})
		if e.stage == open || e.stage == settled {
			rides = append(rides, *p.describe(&e).Ride)
		}
	}
	return rides, p.Err()
}

// searchStore finds a ride's key, which holds its pickup time, in the queues. The latest rides come first.
func searchStore(store Store, pages [queues][2]int64, id event.ID) (entry, error) {
	for back, more := int64(1), true; more; back++ {
		more = false
		for name, span := range pages {
			if first, next := span[0], span[1]; back <= next-first {
				more = true
				if e, err := searchPage(store, pageKey{queueName(name), next - back}, id); e.stage != absent || err != nil {
					return e, err
				}
			}
		}
	}
	return entry{}, nil
}

func searchPage(store Store, page pageKey, id event.ID) (entry, error) {
	value, err := store.Get(page.appendTo(nil))
	if err != nil || !strings.Contains(value, string(id[:])) {
		return entry{}, err
	}
	timers, err := readPage(value)
	i := slices.IndexFunc(timers, func(t timer) bool { return t.id == id })
	if err != nil || i < 0 {
		return entry{}, err
	}
	key := timers[i].rideKey
	return loadEntry(store, key, appendRideKey(nil, key))
}

func (p *Pipeline) describe(e *entry) *Found {
	found := &Found{ID: e.id.String(), Stage: stageNames[e.stage]}
	if e.stage == open || e.stage == settled {
		found.Ride = &event.Prediction{}
		e.asCounted(found.Ride, p.atlas)
		asReadings(&found.Ride.Trip)
	}
	for _, side := range event.Sides {
		if half := &e.waits[side]; e.stage == waiting && e.has(side) {
			found.Waiting = append(found.Waiting, WaitingHalf{
				Half: side.Half(), Since: time.UnixMilli(half.since).UTC(),
				Partition: half.at.Partition, Offset: half.at.Offset, Record: halfJSON(side, e.halves[side]),
			})
		}
	}
	return found
}

package operators

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// queueName says what the rides in a queue wait for. The store's keys hold these numbers.
type queueName uint8

const (
	waitingTrips queueName = iota // for their fares
	waitingFares                  // for their trips
	openRides                     // for their tips
	settledRides                  // to be forgotten
	rideIDs                       // to be forgotten, if there is no room for them

	queues = iota
)

func queueOf(side event.Side) queueName { return queueName(side) }

// timer is a ride's place in a queue. It stays there when the ride moves on, and is then stale.
type timer struct {
	rideKey
	since Millis
}

// heldBy reports whether an entry is still waiting for what its timer in a queue was set for.
func (t *timer) heldBy(e *entry, name queueName) bool {
	switch name {
	case waitingTrips, waitingFares:
		return e.stage == waiting && e.has(event.Side(name)) && e.waits[name].since == t.since
	case openRides:
		return e.stage == open && e.since == t.since
	case settledRides:
		return e.stage == settled && e.since == t.since
	default:
		return e.stage == onlyID
	}
}

// queue is timers, oldest first. The older ones are in the store, in numbered pages.
type queue struct {
	first, next int64   // of the pages that are stored
	page        []timer // the first of those, once it has been needed
	taken       int     // from it
	fresh       []timer // not yet spilled
	latest      Millis
}

const timersInPage = 256

type pageKey struct {
	queue  queueName
	number int64
}

func (k pageKey) compare(other pageKey) int {
	return cmp.Or(cmp.Compare(k.queue, other.queue), cmp.Compare(k.number, other.number))
}

// push sets a timer, and returns its time. That is later than the one given if another timer's is.
func (t *table) push(name queueName, key rideKey, since Millis) Millis {
	q := &t.queues[name]
	q.latest = max(q.latest, since)
	q.fresh = append(q.fresh, timer{key, q.latest})
	return q.latest
}

// oldest returns the first timer of a queue, or nil.
func (t *table) oldest(name queueName) *timer {
	q := &t.queues[name]
	if q.first == q.next {
		if len(q.fresh) == 0 {
			return nil
		}
		return &q.fresh[0]
	}
	if q.page == nil {
		q.page = t.page(pageKey{name, q.first})
	}
	if q.taken >= len(q.page) {
		t.fail(errMissingPage)
		return nil
	}
	return &q.page[q.taken]
}

// pop removes the timer that oldest has returned.
func (t *table) pop(name queueName) {
	q := &t.queues[name]
	if q.first == q.next {
		q.fresh = q.fresh[1:]
		return
	}
	q.taken++
	if q.taken == len(q.page) {
		t.fresh.setPage(pageKey{name, q.first}, nil)
		q.first, q.page, q.taken = q.first+1, nil, 0
	}
}

func (t *table) page(key pageKey) []timer {
	if timers, found := t.spilled.pages[key]; found {
		return timers
	}
	timers, err := loadPage(t.store, key)
	t.fail(err)
	return timers
}

func (t *table) hasFreshTimers() bool {
	return slices.ContainsFunc(t.queues[:], func(q queue) bool { return len(q.fresh) > 0 })
}

// paginate moves a queue's fresh timers into pages of the fresh generation. It leaves out the stale
// ones, which in a healthy stream are nearly all those of halves.
func (t *table) paginate(name queueName) {
	q := &t.queues[name]
	held := slices.DeleteFunc(q.fresh, func(set timer) bool {
		e := t.fresh.find(set.id)
		return e == nil || !set.heldBy(e, name)
	})
	for page := range slices.Chunk(slices.Clone(held), timersInPage) {
		t.fresh.setPage(pageKey{name, q.next}, page)
		q.next++
	}
	q.fresh = q.fresh[:0]
}

// cursor walks a queue without changing it, and may be kept while the table changes.
type cursor struct {
	next   pageKey
	timers []timer
	last   bool // these were the fresh timers
}

// advance returns the next timer. Some that it returns may be stale.
func (t *table) advance(c *cursor) (next timer, ok bool) {
	q := &t.queues[c.next.queue]
	for len(c.timers) == 0 {
		if c.last || t.err != nil {
			return timer{}, false
		}
		c.next.number = max(c.next.number, q.first)
		if c.next.number < q.next {
			c.timers = t.page(c.next)
			c.next.number++
		} else {
			c.timers, c.last = slices.Clone(q.fresh), true
		}
	}
	next, c.timers = c.timers[0], c.timers[1:]
	return next, true
}

// waitingIn yields the entries that wait in a queue, oldest first. The loop may change them.
func (t *table) waitingIn(name queueName) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		c := cursor{next: pageKey{queue: name}}
		for next, ok := t.advance(&c); ok; next, ok = t.advance(&c) {
			e := t.get(next.rideKey)
			if next.heldBy(&e, name) && !yield(&e) {
				return
			}
			t.spillIfFull()
		}
	}
}

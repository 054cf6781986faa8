package operators

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/tipstream/tipstream/event"
)

// Move takes all that the pipelines of some shards hold to new ones, of any number. The ledgers, the
// accuracy and the reports add up as before.
//
//   - A ride goes, with its part of those sums, to the shard that its later records will come to.
//   - Each queue keeps its order and its times, so no wait gets longer or shorter.
//   - What is left of an old shard's sums, which is of no remembered ride, goes to its heir: the new shard
//     with the same remainder.
//
// The rides are copied one by one, so the new stores have no trace of any that is left behind.
type Move struct {
	// From have been restored and are not recovering. They are emptied. To are new.
	From, To []*Pipeline
	// Partition places a ride by its [event.Key.Routing]. It is needed unless the new number of shards
	// divides the old one: then each shard's partitions, and so its rides, all go to its heir.
	Partition func(routing string) int32
	// Forget is left behind.
	Forget DriversRides

	moved  Moved
	recent recentMove
	ride   event.Prediction
}

// Moved says what a [Move] has met.
type Moved struct {
	// Misplaced counts the predicted rides that one of several shards had, though Partition gives another.
	Misplaced int64
	// CopiedIDs counts the extra copies of ids. An id does not tell its ride's partition, so each shard
	// that may get the ride again is given one.
	CopiedIDs int64
}

// Recovering reports whether the stream has output that the pipeline has yet to read the records of.
func (p *Pipeline) Recovering() bool { return !p.join.published.empty() }

// Run does the move. After an error, all its pipelines must be dropped.
func (m *Move) Run(ctx context.Context) (Moved, error) {
	m.recent = newRecentMove(m.From)
	// A ride that has been predicted comes before any half with its id.
	steps := []struct {
		queue queueName
		move  func(source int, e *entry)
	}{
		{settledRides, m.moveRide},
		{openRides, m.moveRide},
		{rideIDs, m.moveID},
		{waitingFares, func(source int, e *entry) { m.moveHalf(source, e, event.Fares) }},
		{waitingTrips, m.reunite},
		{waitingTrips, func(source int, e *entry) { m.moveHalf(source, e, event.Trips) }},
	}
	for _, step := range steps {
		for source, e := range m.waitingIn(step.queue) {
			step.move(source, e)
			if err := cmp.Or(ctx.Err(), m.spill()); err != nil {
				return Moved{}, err
			}
		}
	}
	if err := cmp.Or(m.spill(), m.checkEmptied()); err != nil {
		return Moved{}, err
	}
	m.bequeath()
	return m.moved, nil
}

// waitingIn merges one queue of every old shard, and yields each entry with the number of its shard.
func (m *Move) waitingIn(name queueName) iter.Seq2[int, *entry] {
	type head struct {
		cursor cursor
		timer  timer
		ok     bool
	}
	return func(yield func(int, *entry) bool) {
		heads := make([]head, len(m.From))
		advance := func(source int) {
			h := &heads[source]
			h.timer, h.ok = m.From[source].join.rides.advance(&h.cursor)
		}
		for source := range heads {
			heads[source].cursor.next.queue = name
			advance(source)
		}
		for {
			oldest := -1
			for source := range heads {
				if h := &heads[source]; h.ok && (oldest < 0 || h.timer.before(&heads[oldest].timer)) {
					oldest = source
				}
			}
			if oldest < 0 {
				return
			}
			next := heads[oldest].timer
			e := m.From[oldest].join.rides.get(next.rideKey)
			if next.heldBy(&e, name) && !yield(oldest, &e) {
				return
			}
			advance(oldest)
		}
	}
}

func (t *timer) before(other *timer) bool {
	return cmp.Or(cmp.Compare(t.since, other.since), cmp.Compare(t.pickup, other.pickup)) < 0
}

// spill keeps every pipeline within its budget, and returns the first failure of a store.
func (m *Move) spill() (err error) {
	for _, pipelines := range [...][]*Pipeline{m.From, m.To} {
		for _, p := range pipelines {
			p.join.rides.spillIfFull()
			err = cmp.Or(err, p.Err())
		}
	}
	return err
}

// checkEmptied makes sure that the queues have led to every ride.
func (m *Move) checkEmptied() error {
	for source, p := range m.From {
		if left := p.join.rides.usage; left != (usage{}) {
			return fmt.Errorf("%w: shard %d has %d bytes of rides that are in no queue", ErrDamaged, source, left.bytes())
		}
	}
	return nil
}

func (m *Move) heir(source int) int { return source % len(m.To) }

// onlyMerges reports whether each shard's partitions all go to its heir.
func (m *Move) onlyMerges() bool { return len(m.From)%len(m.To) == 0 }

// target returns the shard to which the later records of a ride will come, given one of its halves.
func (m *Move) target(source int, e *entry, side event.Side) int {
	if m.onlyMerges() {
		return m.heir(source)
	}
	partition := int(m.Partition(keyOf(side, e.halves[side]).Routing()))
	if e.stage != waiting && partition%len(m.From) != source {
		m.moved.Misplaced++
	}
	return partition % len(m.To)
}

// take removes an entry from an old shard, and returns it as a new one would get it.
func (m *Move) take(source int, e *entry) entry {
	m.From[source].join.rides.remove(e)
	taken := *e
	taken.counted = share{}
	return taken
}

// moveRide takes one that is open or settled.
func (m *Move) moveRide(source int, e *entry) {
	from, taken := m.From[source], m.take(source, e)
	target := m.target(source, e, event.Trips)
	to := m.To[target]
	m.ride = event.Prediction{}
	e.asCounted(&m.ride, &noAtlas)

	// Two shards have the same ride if it was sent twice, to different partitions. Both stay counted.
	repeated := to.join.rides.get(e.rideKey).stage != absent
	forgotten := m.Forget.IDs[e.id]
	if forgotten {
		from.Reports.Remove(&m.ride)
		m.ride.Trip.Medallion = ""
		from.Reports.Add(&m.ride)
	}
	if forgotten && e.fromFile && !repeated {
		to.join.keepOnlyID(&taken)
	}
	if forgotten || repeated {
		if e.stage == open { // Its tip is no longer awaited.
			from.join.ledger.Settled++
		}
		return
	}

	from.Reports.Remove(&m.ride)
	to.Reports.Add(&m.ride)
	from.join.ledger.countRide(e.stage == settled, -1)
	to.join.ledger.countRide(e.stage == settled, 1)
	if errors, counts := errorsOf(&m.ride); counts {
		from.countErrors(m.ride.Model, errors.times(-1))
		to.countErrors(m.ride.Model, errors.times(1))
		m.recent.follow(errors.ride, target)
	}
	queue := settledRides
	if e.stage == open {
		queue = openRides
	}
	taken.since = to.join.rides.push(queue, e.rideKey, e.since)
	to.join.rides.put(&taken)
}

// moveID gives an id to each new shard that shares a partition with the old one.
func (m *Move) moveID(source int, e *entry) {
	taken, copies := m.take(source, e), int64(0)
	stride := greatestCommonDivisor(len(m.From), len(m.To))
	for target := source % stride; target < len(m.To); target += stride {
		rides := m.To[target].join.rides
		if rides.get(e.rideKey).stage != absent {
			continue
		}
		if e.pickup == undatedPickup {
			rides.undated++
		}
		rides.push(rideIDs, e.rideKey, 0)
		rides.put(new(taken))
		copies++
	}
	m.moved.CopiedIDs += max(0, copies-1)
}

func greatestCommonDivisor(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

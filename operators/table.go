package operators

import (
	"fmt"
	"math"

	"github.com/tipstream/tipstream/event"
)

// table holds an entry for each ride that the join knows, and the queues in which they wait.
//
// Changes gather in memory, as a generation. When that has reached the budget, and at each snapshot, all of it
// is spilled: the store writes it in the background, while the next generation gathers. So:
//
//   - The newest version of an entry is in the fresh generation, or else the spilled one, or else the store.
//   - A generation does not change once it is spilled, and is kept until the store has it.
//   - Nothing that the table returns depends on when it spilled.
//
// If the store fails, err is set, and nothing that the table has returned since may be acted on.
type table struct {
	store  Store // nil if nothing is ever spilled
	budget int

	fresh, spilled *generation
	written        func() error // waits until the store has the spilled generation
	queues         [queues]queue
	usage          usage
	// undated counts the entries that format 1 kept without a pickup time.
	undated int64

	key []byte
	err error
}

// undatedPickup stands in the keys of those entries.
const undatedPickup = math.MinInt64

// usage counts the entries in each stage, and their sizes.
type usage [stages]struct{ rides, bytes int64 }

// share is what one entry adds to a [usage].
type share struct {
	stage stage
	bytes int64
}

func (u *usage) add(s share, sign int64) {
	if s.stage != absent {
		u[s.stage].rides += sign
		u[s.stage].bytes += sign * s.bytes
	}
}

func (u *usage) bytes() (all int64) {
	for _, of := range u {
		all += of.bytes
	}
	return all
}

func newTable(store Store, budget int) *table {
	idle := func() error { return nil }
	return &table{store: store, budget: budget, fresh: &generation{}, spilled: &generation{}, written: idle}
}

// get returns a copy of a ride's entry, whose stage is absent if there is none.
func (t *table) get(key rideKey) entry {
	e, found := t.inMemory(key.id)
	if !found && t.store != nil {
		e = t.load(key)
		if e.stage == absent && t.undated > 0 {
			e = t.load(rideKey{key.id, undatedPickup})
		}
	}
	if e.stage == absent {
		return entry{rideKey: key}
	}
	return e
}

func (t *table) inMemory(id event.ID) (entry, bool) {
	for _, g := range [...]*generation{t.fresh, t.spilled} {
		if e := g.find(id); e != nil {
			return *e, true
		}
	}
	return entry{}, false
}

func (t *table) load(key rideKey) entry {
	t.key = appendRideKey(t.key[:0], key)
	e, err := loadEntry(t.store, key, t.key)
	t.fail(err)
	return e
}

// put stores an entry that came from get. One that is absent is deleted.
func (t *table) put(e *entry) {
	t.usage.add(e.counted, -1)
	e.counted = share{e.stage, e.size()}
	t.usage.add(e.counted, 1)
	t.fresh.set(e)
}

// remove deletes an entry that came from get.
func (t *table) remove(e *entry) {
	if e.pickup == undatedPickup {
		t.undated--
	}
	t.put(&entry{rideKey: e.rideKey, counted: e.counted})
}

func (t *table) fail(err error) {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("the join's state: %w", err)
	}
}

// spillIfFull keeps memory within the budget.
func (t *table) spillIfFull() {
	if t.budget > 0 && len(t.fresh.entries) >= t.budget {
		t.spill()
	}
}

// spill hands the fresh generation to the store. It waits if that is still writing the one before.
func (t *table) spill() {
	if t.fresh.empty() && !t.hasFreshTimers() {
		return
	}
	t.fail(t.written())
	if t.err != nil {
		return
	}
	t.spilled.reset()
	for name := range t.queues {
		t.paginate(queueName(name))
	}
	t.fresh, t.spilled = t.spilled, t.fresh
	t.written = t.store.Write(t.spilled.changes)
}

// clear forgets every ride of a table that has no store.
func (t *table) clear() {
	t.fresh.reset()
	t.queues, t.usage = [queues]queue{}, usage{}
}

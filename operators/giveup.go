package operators

import (
	"container/heap"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// A waiting half is given up in three cases, and in no other: the other topic
// has been read a window past it (expire), the other topic has been read past
// the end of its replay (abandon), or both sides are full (evict). A half whose
// prediction is already in the stream is pinned, and never given up.

func (j *join) expire(reached [2]Millis) *Output {
	for _, side := range event.Sides {
		// Where there is room, a half also waits for its own topic, which may
		// hold its tip or a repeat of it.
		passed := reached[side.Other()]
		if !j.full(side) {
			passed = min(passed, reached[side])
		}
		id, h := j.waiting[side].oldest()
		if h != nil && h.arrived+j.Window.Milliseconds() < passed && !j.published.pins(id) {
			detail := fmt.Sprintf("no %s came within the window of %s", side.Other().Half(), j.Window)
			return j.giveUp(side, id, windowPassed, detail)
		}
	}
	return j.expireOpen(reached[event.Fares])
}

// EndReplay says that a replay of both sides is complete, and that all of it
// lies before the given offsets.
func (p *Pipeline) EndReplay(id event.ReplayID, ends []event.Position) { p.join.ended[id] = ends }

// abandon gives up one half of a finished replay.
func (j *join) abandon() *Output {
	if len(j.abandoned) == 0 {
		j.findAbandoned()
	}
	for len(j.abandoned) > 0 {
		w := j.abandoned[0]
		j.abandoned = j.abandoned[1:]
		if j.stillWaits(w) {
			return j.giveUp(w.side, w.id, replayEnded, "the replay ended without its "+w.side.Other().Half())
		}
	}
	return nil
}

func (j *join) findAbandoned() {
	for _, side := range event.Sides {
		// Where there is room, a half stays until its own side has ended too, so
		// that a repeat of it is seen to be one.
		over := func(replay event.ReplayID) bool {
			return j.passed(replay, side.Other()) && (j.full(side) || j.passed(replay, side))
		}
		for replay := range j.replaying[side] {
			if !over(replay) {
				continue
			}
			for id, h := range j.waiting[side].all() {
				if h.replay == replay && !j.published.pins(id) {
					j.abandoned = append(j.abandoned, waiterOf(id, h))
				}
			}
		}
	}
}

// passed reports whether one topic has been read past the end of a replay.
func (j *join) passed(replay event.ReplayID, side event.Side) bool {
	ends, ok := j.ended[replay]
	return ok && !slices.ContainsFunc(ends, func(end event.Position) bool {
		l := j.lane(end.Lane)
		return end.Side == side && l != nil && l.offset < end.Offset
	})
}

// evict gives up the half with the earliest pickup, if both sides are full and
// that stops a record from being read. Arrival would be the wrong measure: when
// all trips precede all fares, the oldest halves are the sound ones.
func (j *join) evict() (out *Output, ok bool) {
	if !j.full(event.Trips) || !j.full(event.Fares) {
		return nil, false
	}
	blocked := j.blocked()
	if blocked == nil {
		return nil, false
	}
	if j.earliest == nil {
		for _, side := range event.Sides {
			for id, h := range j.waiting[side].all() {
				j.earliest = append(j.earliest, waiterOf(id, h))
			}
		}
		heap.Init(&j.earliest)
	}
	var spared []waiter
	defer func() {
		for _, w := range spared {
			heap.Push(&j.earliest, w)
		}
	}()
	for len(j.earliest) > 0 && len(spared) < lookahead*len(j.lanes) {
		switch w := heap.Pop(&j.earliest).(waiter); {
		case !j.stillWaits(w):
		case j.published.pins(w.id) || j.near(w.side.Other(), w.id):
			spared = append(spared, w)
		default:
			missing := w.side.Other().Half()
			detail := fmt.Sprintf("no %s came before both sides filled the budget of %d", missing, j.Budget)
			return j.giveUp(w.side, w.id, budgetFull, detail), true
		}
	}
	return j.read(blocked), true // over the budget, until those spared have joined
}

func (j *join) giveUp(side event.Side, id event.ID, why cause, detail string) *Output {
	h := j.stopWaiting(side, id)
	switch {
	case h.misplaced:
		why = wrongShard
		detail += ": this record is misplaced, in a partition of another shard than its medallion's; key records by medallion and partition them with murmur2"
	case j.Shards > 1:
		detail += "; if it was sent, it is misplaced in another shard's partition"
	}
	j.rejects.countOutcome()
	out := j.reject(h.at, why, detail, &Record{Replay: h.replay, packed: h.packed})
	if h.merged {
		out.Merged = []event.Merge{{At: h.tip, Outcome: event.RecordSettling}}
	}
	return out
}

// waiter names a half that was waiting when the name was taken.
type waiter struct {
	id             event.ID
	pickup, offset int64
	side           event.Side
}

func waiterOf(id event.ID, h *half) waiter {
	return waiter{id, h.pickup.Seconds(), h.at.Offset, h.at.Side}
}

func (j *join) stillWaits(w waiter) bool {
	h := j.waiting[w.side].get(w.id)
	return h != nil && h.at.Offset == w.offset
}

// byPickup is a heap of every waiting half, and of some that have left. It is
// nil until both sides fill, which in most pipelines they never do.
type byPickup []waiter

func (b *byPickup) track(id event.ID, h *half, budget int) {
	if len(*b) > 3*budget {
		*b = nil // Much of it is stale. evict builds it again if it must.
	} else if *b != nil {
		heap.Push(b, waiterOf(id, h))
	}
}

func (b *byPickup) Len() int      { return len(*b) }
func (b *byPickup) Swap(i, k int) { (*b)[i], (*b)[k] = (*b)[k], (*b)[i] }
func (b *byPickup) Push(w any)    { *b = append(*b, w.(waiter)) }

func (b *byPickup) Less(i, k int) bool {
	x, y := &(*b)[i], &(*b)[k]
	return x.pickup < y.pickup || x.pickup == y.pickup && x.offset < y.offset
}

func (b *byPickup) Pop() any {
	last := (*b)[len(*b)-1]
	*b = (*b)[:len(*b)-1]
	return last
}

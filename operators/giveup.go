package operators

import (
	"fmt"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
)

// A waiting half is given up in two cases, and in no other: both topics have been read a window past it
// (expire), or past the end of its replay (abandon). A half whose prediction is already in the stream
// is pinned, and never given up.
//
// A half waits for its own topic because that may hold its tip or a repeat of it. It does not while the
// state is full, since its topic cannot be read then.

// expire ends one wait that is over, for a partner or for a tip.
func (j *join) expire(reached [2]Millis) (out *Output, ok bool) {
	for _, side := range event.Sides {
		passed := reached[side.Other()]
		if !j.full() {
			passed = min(passed, reached[side])
		}
		due := j.due(queueOf(side), j.Window, passed)
		if due == nil {
			continue
		}
		e := j.rides.get(due.rideKey)
		held := due.heldBy(&e, queueOf(side))
		if held && j.published.pins(e.id) {
			continue
		}
		j.rides.pop(queueOf(side))
		if !held {
			return nil, true
		}
		detail := fmt.Sprintf("no %s came within the window of %s", side.Other().Half(), j.Window)
		if side == event.Fares && e.tipOnly {
			detail = fmt.Sprintf("it has no fare_amount, its ride is not remembered, "+
				"and no fare came within the window of %s", j.Window)
		}
		return j.giveUp(&e, side, windowPassed, detail), true
	}
	return j.expireOpen(reached[event.Fares])
}

// due returns the oldest timer of a queue, if it has waited for longer than it may.
func (j *join) due(name queueName, wait time.Duration, now Millis) *timer {
	oldest := j.rides.oldest(name)
	if oldest == nil || !j.outages.longerThan(wait, oldest.since, now) {
		return nil
	}
	return oldest
}

// expireOpen settles the oldest open ride without a tip, if the fares have been read past its wait.
func (j *join) expireOpen(faresReached Millis) (out *Output, ok bool) {
	due := j.due(openRides, j.TipWait, faresReached)
	if due == nil {
		return nil, false
	}
	e := j.rides.get(due.rideKey)
	held := due.heldBy(&e, openRides)
	if held && j.published.rides[e.id].settlement == event.TipKnown {
		return nil, false // Its tip was read before the restart, and will be again.
	}
	j.rides.pop(openRides)
	if !held {
		return nil, true
	}
	j.recall(&e)
	e.since += j.TipWait.Milliseconds()
	return j.announce(event.Settled, &e, true), true
}

// abandon looks at one half, in search of those that a finished replay has left waiting.
func (j *join) abandon() (out *Output, ok bool) {
	search := j.replays.search(j.over)
	if search == nil {
		return nil, false
	}
	next, ok := j.rides.advance(&search.cursor)
	if !ok {
		j.replays.endSearch()
		return nil, true
	}
	side, e := search.side, j.rides.get(next.rideKey)
	if !next.heldBy(&e, queueOf(side)) || e.waits[side].replay != search.replay || j.published.pins(e.id) {
		return nil, true
	}
	return j.giveUp(&e, side, replayEnded, "the replay ended without its "+side.Other().Half()), true
}

// over reports whether the halves of one side of a replay can expect nothing more from it.
func (j *join) over(side event.Side, ends []event.Position) bool {
	return !slices.ContainsFunc(ends, func(end event.Position) bool {
		l := j.lane(end.Lane)
		return l != nil && l.offset < end.Offset && (end.Side != side || !j.full())
	})
}

func (j *join) giveUp(e *entry, side event.Side, why cause, detail string) *Output {
	half, packed := e.waits[side], e.halves[side]
	j.dropHalf(e, side)
	switch {
	case half.misplaced:
		why = wrongShard
		detail += ": this record is misplaced, in a partition of another shard than its medallion's; " +
			"key records by medallion and partition them with murmur2"
	case j.Shards > 1:
		detail += "; if it was sent, it is misplaced in another shard's partition"
	}
	j.rejects.countOutcome()
	out := j.reject(half.at, why, detail, &Record{Replay: half.replay, packed: packed})
	out.Merged = half.merged
	return out
}

// dropHalf takes a waiting half from its ride. A trip and a fare that is only a tip may wait together.
func (j *join) dropHalf(e *entry, side event.Side) {
	j.countWaiting(&e.waits[side], -1)
	if !e.has(side.Other()) {
		j.rides.remove(e)
		return
	}
	e.halves[side], e.waits[side], e.seen = "", wait{}, e.seen.without(side)
	if side == event.Fares {
		e.tipOnly, e.final = false, false
	}
	j.rides.put(e)
}

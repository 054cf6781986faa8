package operators

import (
	"crypto/sha256"
	"fmt"

	"github.com/tipstream/tipstream/event"
)

// Misplaced records leave the halves of one ride in different shards, which a move may bring together:
//
//   - A trip and its fare become one entry, which is paired at the pipeline's first step.
//   - A half whose ride has one already waits under an id that no record has. It ends as unmatched,
//     as it would have where it was, and can then be retried.

// reunitedSince is the time of a trip whose fare has come in a move. It is before that of any record.
const reunitedSince Millis = -1

// moveHalf takes one waiting half of an entry.
func (m *Move) moveHalf(source int, e *entry, side event.Side) {
	from := m.From[source].join
	if m.Forget.IDs[e.id] {
		from.dropHalf(e, side)
		from.ledger.Side(side).Skipped++
		return
	}
	to := m.To[m.target(source, e, side)].join
	there := to.rides.get(e.rideKey)
	if there.stage > waiting || there.has(side) {
		there = to.rides.get(rideKey{spareID(e.id, source, e.waits[side].at), e.pickup})
	}

	half := e.waits[side]
	half.misplaced = half.misplaced && len(m.To) > 1 && m.onlyMerges()
	half.since = to.rides.push(queueOf(side), there.rideKey, half.since)
	there.stage, there.halves[side], there.waits[side] = waiting, e.halves[side], half
	there.seen += e.seen.without(side.Other())
	if side == event.Fares {
		there.tipOnly, there.final = e.tipOnly, e.final
	}
	to.rides.put(&there)
	to.countWaiting(&half, 1)
	to.ledger.Side(side).Read++
	from.dropHalf(e, side)
	from.ledger.Side(side).Read--
}

func spareID(id event.ID, source int, at event.Position) event.ID {
	sum := sha256.Sum256(fmt.Append(id[:], source, at))
	return event.ID(sum[:len(id)])
}

// reunite moves a trip ahead of the others, if that makes its ride whole. The fares must have been moved.
func (m *Move) reunite(source int, e *entry) {
	to := m.To[m.target(source, e, event.Trips)].join
	there := to.rides.get(e.rideKey)
	if there.stage == waiting && !there.has(event.Trips) && !there.tipOnly {
		to.rides.queues[waitingTrips].latest = reunitedSince
		e.waits[event.Trips].since = reunitedSince
		m.moveHalf(source, e, event.Trips)
	}
}

// pairReunited pairs one ride whose halves a move has brought together. It is not ok if there is none.
func (j *join) pairReunited() (out *Output, ok bool) {
	oldest := j.rides.oldest(waitingTrips)
	if oldest == nil || oldest.since != reunitedSince {
		return nil, false
	}
	e := j.rides.get(oldest.rideKey)
	held := oldest.heldBy(&e, waitingTrips)
	j.rides.pop(waitingTrips)
	if !held || !e.whole() {
		return nil, true
	}
	return j.pair(&e), true
}

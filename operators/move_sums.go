package operators

import (
	"iter"

	"github.com/tipstream/tipstream/event"
)

// bequeath hands on what is left of the old shards once their rides have gone.
func (m *Move) bequeath() {
	var tallies [][]Tally
	var lostRecords int64
	for source, from := range m.From {
		heir := m.To[m.heir(source)]
		heir.join.ledger.Add(from.join.ledger)
		heir.join.forgottenEarly += from.join.forgottenEarly
		heir.join.forgottenIDs += from.join.forgottenIDs
		heir.Reports.Absorb(from.Reports, m.Forget.Driver.Medallion)
		for _, accuracy := range from.accuracy {
			heir.accuracy.Add(accuracy)
		}
		for _, l := range from.join.lanes {
			m.To[int(l.Partition)%len(m.To)].AddLane(event.Position{Lane: l.Lane, Offset: l.offset})
		}
		tallies = append(tallies, from.join.replays.tallies)
		lostRecords = max(lostRecords, from.join.lostRecords)
	}
	for source, tally := range interleaved(tallies) {
		m.To[m.heir(source)].join.replays.tally(tally.Replay).Add(tally)
	}
	for source, ride := range interleaved(m.recent.lists) {
		m.recentFor(source, ride).add(ride)
	}
	for target, to := range m.To {
		to.join.lostRecords = lostRecords
		for source, from := range m.From {
			if m.onlyMerges() && m.heir(source) != target {
				continue
			}
			for _, outage := range from.join.outages {
				to.join.outages.add(outage)
			}
		}
	}
}

// recentFor returns the list of the shard that a recent ride has gone to or, if that is full, one with room.
func (m *Move) recentFor(source int, ride rideErrors) *recentErrors {
	target := m.recent.targets[ride.ride]
	if target == unmoved {
		target = m.heir(source)
	}
	for next := range m.To {
		if recent := &m.To[(target+next)%len(m.To)].recent; len(recent.rides) < recent.most {
			return recent
		}
	}
	return &m.To[target].recent
}

// interleaved merges lists that are each oldest first, and end at about the same time. It yields
// each item with the number of its list.
func interleaved[T any](lists [][]T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		longest := 0
		for _, list := range lists {
			longest = max(longest, len(list))
		}
		for back := longest; back > 0; back-- {
			for number, list := range lists {
				if back <= len(list) && !yield(number, list[len(list)-back]) {
					return
				}
			}
		}
	}
}

// recentMove lets the errors of a recent ride follow it to its new shard, where a revision looks for them.
type recentMove struct {
	lists   [][]rideErrors
	targets map[uint32]int // by the start of the ride's id
}

// unmoved is the target of a ride that is no longer remembered.
const unmoved = -1

func newRecentMove(from []*Pipeline) recentMove {
	r := recentMove{targets: map[uint32]int{}}
	for _, p := range from {
		r.lists = append(r.lists, p.recent.rides)
		for _, ride := range p.recent.rides {
			r.targets[ride.ride] = unmoved
		}
	}
	return r
}

func (r *recentMove) follow(ride uint32, target int) {
	if _, recent := r.targets[ride]; recent {
		r.targets[ride] = target
	}
}

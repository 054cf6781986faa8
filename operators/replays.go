package operators

import (
	"maps"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Tally says what the rides of one replay turned out to be.
type Tally struct {
	Replay event.ReplayID `json:"replay"`
	// New counts the rides that it made.
	New int64 `json:"new"`
	// Repeats counts, by side, its records whose rides had that half already.
	Repeats [2]int64 `json:"repeats"`
	// Differing counts those of the repeats that had other values.
	Differing int64 `json:"differing"`
}

// Known returns how many of the replay's rides the pipeline had already.
func (t *Tally) Known() int64 { return max(t.Repeats[event.Trips], t.Repeats[event.Fares]) }

// Add adds another shard's tally of the same replay.
func (t *Tally) Add(other Tally) {
	t.New += other.New
	t.Differing += other.Differing
	for _, side := range event.Sides {
		t.Repeats[side] += other.Repeats[side]
	}
}

// mostTallies is how many of the latest replays have their tallies kept.
const mostTallies = 32

// replays is what the join knows of the replays of files. Its methods ignore the zero id of live records.
type replays struct {
	tallies []Tally                             // oldest first
	waiting [2]map[event.ReplayID]int           // halves, by side
	ended   map[event.ReplayID][]event.Position // where each finished replay ends

	searching *search
	searched  [2]map[event.ReplayID]bool // those that have no halves left but pinned ones
}

// search is a walk through the waiting halves of one side, for those of one replay.
type search struct {
	replay event.ReplayID
	side   event.Side
	cursor cursor
}

func newReplays() replays {
	return replays{
		waiting:  [2]map[event.ReplayID]int{{}, {}},
		ended:    map[event.ReplayID][]event.Position{},
		searched: [2]map[event.ReplayID]bool{{}, {}},
	}
}

// EndReplay says that a replay of both sides is complete, and that all of it
// lies before the given offsets.
func (p *Pipeline) EndReplay(id event.ReplayID, ends []event.Position) {
	p.join.replays.ended[id] = ends
}

func (r *replays) tally(id event.ReplayID) *Tally {
	for i := len(r.tallies) - 1; i >= 0; i-- {
		if r.tallies[i].Replay == id {
			return &r.tallies[i]
		}
	}
	r.tallies = append(r.tallies[max(0, len(r.tallies)+1-mostTallies):], Tally{Replay: id})
	return &r.tallies[len(r.tallies)-1]
}

func (r *replays) countNew(id event.ReplayID) {
	if id != 0 {
		r.tally(id).New++
	}
}

func (r *replays) countRepeat(id event.ReplayID, side event.Side, outcome event.Outcome) {
	if id == 0 || outcome == event.RecordMalformed || outcome == event.RecordUnmatched {
		return
	}
	tally := r.tally(id)
	tally.Repeats[side]++
	if outcome == event.RecordDiffering {
		tally.Differing++
	}
}

func (r *replays) countWaiting(id event.ReplayID, side event.Side, change int) {
	if id == 0 {
		return
	}
	r.waiting[side][id] += change
	if r.waiting[side][id] == 0 {
		delete(r.waiting[side], id)
	}
	if change > 0 {
		delete(r.searched[side], id)
	}
}

// search returns the search that is under way, or begins one for halves whose replay is over, or returns nil.
func (r *replays) search(over func(event.Side, []event.Position) bool) *search {
	if s := r.searching; s != nil && r.waiting[s.side][s.replay] > 0 && over(s.side, r.ended[s.replay]) {
		return s
	} else if s != nil {
		delete(r.searched[s.side], s.replay) // It was cut short.
		r.endSearch()
	}
	for _, side := range event.Sides {
		for _, id := range slices.Sorted(maps.Keys(r.waiting[side])) {
			if ends, ended := r.ended[id]; ended && !r.searched[side][id] && over(side, ends) {
				r.searched[side][id] = true
				r.searching = &search{replay: id, side: side, cursor: cursor{next: pageKey{queue: queueOf(side)}}}
				return r.searching
			}
		}
	}
	return nil
}

func (r *replays) endSearch() { r.searching = nil }

// searchAgain is for when halves are no longer pinned.
func (r *replays) searchAgain() {
	r.endSearch()
	for _, searched := range r.searched {
		clear(searched)
	}
}

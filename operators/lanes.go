package operators

import (
	"math"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// lane is what the join knows of one partition.
type lane struct {
	event.Lane
	offset int64 // of the next record to read
	batch  Batch // its Records shrink as they are read
	// reached is a time before which the lane has no unread record.
	reached Millis
	waiting int  // halves that were read from it
	hungry  bool // it wants a batch before it has finished the last
}

// lookahead is how many records of each lane are searched for a half's partner
// before the half is given up for want of room.
const lookahead = 64

// AddLane starts to read a lane at an offset. If the pipeline knows the lane
// already, it keeps its own offset. AddLane returns the offset to fetch from.
func (p *Pipeline) AddLane(start event.Position) int64 {
	l := p.join.lane(start.Lane)
	if l == nil {
		// Until its first fetch says otherwise, a lane may hold the oldest record.
		l = &lane{Lane: start.Lane, offset: start.Offset, batch: Batch{Behind: true}}
		p.join.lanes = append(p.join.lanes, l)
	}
	return l.offset
}

// Wants reports whether a lane is ready for another batch.
func (p *Pipeline) Wants(lane event.Lane) bool {
	l := p.join.lane(lane)
	return l.empty() || l.hungry
}

// Feed gives a lane that wants it its next batch. It reports whether the batch
// takes the lane further.
func (p *Pipeline) Feed(lane event.Lane, batch Batch) bool {
	l := p.join.lane(lane)
	further := batch.Next > max(l.offset, l.batch.Next)
	if !l.empty() {
		batch.Records = slices.Concat(l.batch.Records, batch.Records)
	}
	l.batch, l.hungry = batch, false
	l.settle()
	return further
}

// Behind reports whether the broker had more in any lane than its last batch.
func (p *Pipeline) Behind() bool {
	return slices.ContainsFunc(p.join.lanes, func(l *lane) bool { return l.batch.Behind })
}

func (j *join) lane(name event.Lane) *lane {
	if i := slices.IndexFunc(j.lanes, func(l *lane) bool { return l.Lane == name }); i >= 0 {
		return j.lanes[i]
	}
	return nil
}

func (l *lane) empty() bool { return len(l.batch.Records) == 0 }

func (l *lane) head() *Record { return &l.batch.Records[0] }

// take removes the lane's first record.
func (l *lane) take() (*Record, event.Position) {
	r := l.head()
	l.batch.Records = l.batch.Records[1:]
	l.settle()
	return r, event.Position{Lane: l.Lane, Offset: r.Offset}
}

// settle brings offset and reached up to date with the batch.
func (l *lane) settle() {
	if l.empty() {
		l.batch.Records = nil // lets the fetched bytes go
		l.offset, l.reached = l.batch.Next, max(l.reached, l.batch.CompleteAt)
	} else {
		l.offset, l.reached = l.head().Offset, l.head().Time
	}
}

// reached returns, for each topic, the time up to which all of it has been
// read. It is not ok while the broker holds records that have yet to be fed:
// they may be the oldest, and nothing can be decided without them.
func (j *join) reached() (times [2]Millis, ok bool) {
	times = [2]Millis{math.MaxInt64, math.MaxInt64}
	for _, l := range j.lanes {
		if l.empty() && l.batch.Behind {
			return times, false
		}
		times[l.Side] = min(times[l.Side], l.reached)
	}
	return times, true
}

// pick returns the lane to read next, or nil. That is the one with the oldest
// record, except that a lane which has run far ahead yields to the others: they
// hold the partners that its halves wait for.
func (j *join) pick() (best *lane) {
	j.readable = j.readable[:0]
	fewest := math.MaxInt
	for _, l := range j.lanes {
		if !l.empty() && j.admits(l) {
			j.readable, fewest = append(j.readable, l), min(fewest, l.waiting)
		}
	}
	lead := j.Budget / (4 * max(len(j.lanes), 1))
	for _, l := range j.readable {
		if l.waiting <= fewest+lead && (best == nil || l.before(best)) {
			best = l
		}
	}
	return best
}

func (l *lane) before(other *lane) bool {
	if l.head().Time != other.head().Time {
		return l.head().Time < other.head().Time
	}
	return l.Side == other.Side && !l.head().tipped && other.head().tipped // a fare precedes its tip
}

// admits reports whether a lane's first record can be read within the budget.
// A full side still reads what does not have to wait.
func (j *join) admits(l *lane) bool {
	if !j.full(l.Side) {
		return true
	}
	r := l.head()
	return r.fault != nil || j.knows(j.identify(l.Side, r)) ||
		j.published.decided(event.Position{Lane: l.Lane, Offset: r.Offset})
}

func (j *join) full(side event.Side) bool { return j.waiting[side].len() >= j.Budget }

// blocked returns a lane whose first record cannot be read, provided that no
// record which could change that is still on its way.
func (j *join) blocked() (found *lane) {
	newest, quietUntil, hungry := Millis(0), Millis(math.MaxInt64), false
	for _, l := range j.lanes {
		if l.empty() {
			quietUntil = min(quietUntil, l.reached)
			continue
		}
		l.hungry = l.batch.Behind && len(l.batch.Records) < lookahead
		if newest, hungry = max(newest, l.head().Time), hungry || l.hungry; found == nil || l.before(found) {
			found = l
		}
	}
	if quietUntil < newest || hungry {
		return nil
	}
	return found
}

// near reports whether a ride is among the next few records of a side.
func (j *join) near(side event.Side, id event.ID) bool {
	for _, l := range j.lanes {
		for i := 0; l.Side == side && i < min(lookahead, len(l.batch.Records)); i++ {
			if l.batch.Records[i].id == id {
				return true
			}
		}
	}
	return false
}

// caughtUp reports whether every record that was fed has been read.
func (j *join) caughtUp() bool {
	return !slices.ContainsFunc(j.lanes, func(l *lane) bool { return !l.empty() })
}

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
}

// AddLane starts to read a lane at an offset. If the pipeline knows the lane
// already, it keeps its own offset. AddLane returns the offset to fetch from.
func (p *Pipeline) AddLane(start event.Position) int64 {
	l := p.join.lane(start.Lane)
	if l == nil {
		// Until its first fetch says otherwise, a lane may hold the oldest record.
		l = &lane{Lane: start.Lane, offset: start.Offset, batch: Batch{Behind: true}}
		p.join.lanes = append(p.join.lanes, l)
		p.join.survey.valid = false
	}
	return l.offset
}

// Wants reports whether a lane is ready for another batch.
func (p *Pipeline) Wants(lane event.Lane) bool { return p.join.lane(lane).empty() }

// Feed gives a lane that wants it its next batch. It reports whether the batch
// brings more than the news that time has passed.
func (p *Pipeline) Feed(lane event.Lane, batch Batch) bool {
	l := p.join.lane(lane)
	further := batch.Next > l.offset
	if batch.Outage != (Outage{}) {
		p.join.noteOutage(batch.Outage)
		further = true
	}
	l.batch = batch
	l.settle()
	p.join.survey.valid = false
	return further
}

func (j *join) noteOutage(outage Outage) {
	read := outage.To
	for _, l := range j.lanes {
		read = min(read, l.reached)
	}
	j.outages.dropBefore(read, max(j.Window, j.TipWait, j.Remember))
	j.outages.add(outage)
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

// take removes a lane's first record.
func (j *join) take(l *lane) (*Record, event.Position) {
	r := l.head()
	l.batch.Records = l.batch.Records[1:]
	l.settle()
	if l.empty() || l.head().Time != r.Time || l.head().tipped != r.tipped {
		j.survey.valid = false
	}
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

// survey is what a look at every lane has found. Kafka gives the records of a producer's batch one
// time, so in a backlog it holds for many steps.
type survey struct {
	valid bool
	// awaitsBatch is set while the broker holds records that have yet to be fed:
	// they may be the oldest, and nothing can be decided without them.
	awaitsBatch bool
	// reached is, for each topic, the time up to which all of it has been read.
	reached [2]Millis
	// oldest is the lane with the oldest record, or nil.
	oldest *lane
}

func (j *join) surveyLanes() {
	s := &j.survey
	if s.valid {
		return
	}
	*s = survey{valid: true, reached: [2]Millis{math.MaxInt64, math.MaxInt64}}
	for _, l := range j.lanes {
		s.reached[l.Side] = min(s.reached[l.Side], l.reached)
		if l.empty() {
			s.awaitsBatch = s.awaitsBatch || l.batch.Behind
		} else if s.oldest == nil || l.before(s.oldest) {
			s.oldest = l
		}
	}
}

// pick returns the lane with the oldest record that can be read, or nil.
func (j *join) pick() (best *lane) {
	full := j.full()
	if !full && !j.OneTopic {
		return j.survey.oldest
	}
	for _, l := range j.lanes {
		if !l.empty() && (best == nil || l.before(best)) && !j.overtakes(l) && (!full || j.needsNoRoom(l)) {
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

// needsNoRoom reports whether a lane's first record is of a ride that is known, or of none.
func (j *join) needsNoRoom(l *lane) bool {
	r := l.head()
	return r.fault != nil || r.skipped || j.identify(l.Side, r).stage != absent || j.published.pins(r.id) ||
		j.published.decided(event.Position{Lane: l.Lane, Offset: r.Offset})
}

// caughtUp reports whether every record that was fed has been read.
func (j *join) caughtUp() bool {
	return !slices.ContainsFunc(j.lanes, func(l *lane) bool { return !l.empty() })
}

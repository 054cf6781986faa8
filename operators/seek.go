package operators

import (
	"maps"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Seek makes the pipeline read a lane from an offset, because its topic was made anew or lost its tail.
// Whatever was at or past that offset is taken to be gone, and new records may use the same offsets.
// Waiting halves and open rides stay. A half whose record is gone has a negative offset if it is rejected.
//
// Call it after Restore and Recover, and store a snapshot before the first Advance: the receipts
// of new records mean something else to an earlier snapshot.
func (p *Pipeline) Seek(at event.Position) {
	p.AddLane(at)
	p.join.forgetRecordsFrom(at)
	l := p.join.lane(at.Lane)
	*l = lane{Lane: at.Lane, offset: at.Offset, batch: Batch{Behind: true}, waiting: l.waiting}
}

// DropLane stops reading a lane that its topic no longer has. The halves that came from it still
// join or expire. It is called when [Pipeline.Seek] is.
func (p *Pipeline) DropLane(name event.Lane) {
	p.join.forgetRecordsFrom(event.Position{Lane: name})
	p.join.lanes = slices.DeleteFunc(p.join.lanes, func(l *lane) bool { return l.Lane == name })
}

// forgetRecordsFrom leaves nothing that names a lane's offsets from start on. A receipt names its record
// by position, so that of an old record would swallow a new one, and that of a new one a waiting half.
func (j *join) forgetRecordsFrom(start event.Position) {
	gone := func(at event.Position) bool { return at.Lane == start.Lane && at.Offset >= start.Offset }
	maps.DeleteFunc(j.published.records, func(at event.Position, _ event.Outcome) bool { return gone(at) })

	var lowest int64
	for _, h := range j.waiting[start.Side].all() {
		lowest = min(lowest, h.at.Offset)
	}
	for _, h := range j.waiting[start.Side].all() {
		if h.merged && gone(h.tip) {
			h.merged, h.tip = false, event.Position{}
		}
		if gone(h.at) {
			j.countWaiting(h.at, -1)
			lowest--
			h.at.Offset = lowest
		}
	}
}

// countWaiting changes the count of a lane's waiting halves. A half whose record is gone is in no lane.
func (j *join) countWaiting(at event.Position, change int) {
	if at.Offset >= 0 {
		j.lane(at.Lane).waiting += change
	}
}

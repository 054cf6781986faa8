package operators

import (
	"maps"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Seek makes the pipeline read a lane from an offset, because its topic was made anew or lost its tail.
// Whatever was at or past that offset is taken to be gone, and new records may use the same offsets.
// Every ride stays. A waiting half whose record is gone has a negative offset if it is rejected.
//
// Call it after Restore and Recover, and store a snapshot before the first Advance: the receipts
// of new records mean something else to an earlier snapshot.
func (p *Pipeline) Seek(at event.Position) {
	p.AddLane(at)
	p.join.forgetRecordsFrom(at)
	*p.join.lane(at.Lane) = lane{Lane: at.Lane, offset: at.Offset, batch: Batch{Behind: true}}
	p.join.survey.valid = false
}

// DropLane stops reading a lane that its topic no longer has. The halves that came from it still
// join or expire. It is called when [Pipeline.Seek] is.
func (p *Pipeline) DropLane(name event.Lane) {
	p.join.forgetRecordsFrom(event.Position{Lane: name})
	p.join.lanes = slices.DeleteFunc(p.join.lanes, func(l *lane) bool { return l.Lane == name })
	p.join.survey.valid = false
}

// forgetRecordsFrom leaves nothing that names a lane's offsets from start on. A receipt names its record
// by position, so that of an old record would swallow a new one, and that of a new one a waiting half.
func (j *join) forgetRecordsFrom(start event.Position) {
	gone := func(at event.Position) bool { return at.Lane == start.Lane && at.Offset >= start.Offset }
	maps.DeleteFunc(j.published.records, func(at event.Position, _ event.Outcome) bool { return gone(at) })

	mergeIsGone := func(merge event.Merge) bool { return gone(merge.At) }
	for e := range j.rides.waitingIn(queueOf(start.Side)) {
		half := &e.waits[start.Side]
		if !gone(half.at) && !slices.ContainsFunc(half.merged, mergeIsGone) {
			continue
		}
		half.merged = slices.DeleteFunc(slices.Clone(half.merged), mergeIsGone)
		if gone(half.at) {
			j.lostRecords++
			half.at.Offset = -j.lostRecords
		}
		j.rides.put(e)
	}
}

package operators

import (
	"math"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// sections lists what [JoinPart] holds.
func (j *join) sections() []section {
	return []section{
		j.waitingSection(1, event.Trips),
		j.waitingSection(2, event.Fares),
		{3, j.writeOpen, j.readOpen},
		{4, j.writeSettled, j.readSettled},
		{5, j.published.writeRides, j.published.readRides},
		{6, j.published.writeRecords, j.published.readRecords},
	}
}

// snapshotSize is an estimate, so that a large snapshot is not copied as it grows.
func (j *join) snapshotSize() int {
	size := 4096 + 17*j.settled.len() + 80*len(j.published.rides)
	size += j.open.len() * (32 + len(j.open.newest().packed))
	for _, waiting := range j.waiting {
		size += waiting.len() * (48 + len(waiting.newest().packed))
	}
	return size
}

func (j *join) waitingSection(tag int64, side event.Side) section {
	return section{
		tag:   tag,
		write: func(w *codec.Writer) { j.writeWaiting(w, side) },
		read:  func(r *codec.Reader) { j.readWaiting(r, side) },
	}
}

func (j *join) writeWaiting(w *codec.Writer, side event.Side) {
	w.Count(j.waiting[side].len())
	for id, h := range j.waiting[side].all() {
		w.Raw(id[:])
		w.Text(h.packed)
		writePosition(w, h.at)
		writePosition(w, h.tip)
		w.Int(h.arrived)
		w.Int(int64(h.replay))
		w.Bool(h.merged)
		w.Bool(h.misplaced)
	}
}

func (j *join) readWaiting(r *codec.Reader, side event.Side) {
	check := event.TripColumns.CheckPacked
	if side == event.Fares {
		check = event.FareColumns.CheckPacked
	}
	for range r.Entries() {
		id := readNewID(r, j.waiting[side])
		h := half{
			packed:    readPacked(r, check),
			at:        readPosition(r),
			tip:       readPosition(r),
			arrived:   r.Int(),
			replay:    event.ReplayID(r.Int()),
			merged:    r.Bool(),
			misplaced: r.Bool(),
		}
		if h.at.Side != side || h.at.Offset >= 0 && j.lane(h.at.Lane) == nil {
			r.Damaged("a waiting " + side.Half() + " is from no partition of its topic")
		}
		if r.Err() != nil {
			return
		}
		h.pickup = j.unpack(side, h.packed).Pickup
		h.tipped = side == event.Fares && j.out.Ride.Fare.Tip.Valid
		j.wait(id, h)
	}
}

func (j *join) writeOpen(w *codec.Writer) {
	w.Count(j.open.len())
	for id, ride := range j.open.all() {
		w.Raw(id[:])
		w.Text(ride.packed)
		w.Int(ride.arrived)
	}
}

func (j *join) readOpen(r *codec.Reader) {
	for range r.Entries() {
		id := readNewID(r, j.open)
		j.open.push(id, openRide{packed: readPacked(r, event.CheckPackedPrediction), arrived: r.Int()})
	}
}

func (j *join) writeSettled(w *codec.Writer) {
	w.Count(j.settled.len())
	for id, withTip := range j.settled.all() {
		w.Raw(id[:])
		w.Bool(*withTip)
	}
}

func (j *join) readSettled(r *codec.Reader) {
	for range r.Entries() {
		id := readNewID(r, j.settled)
		j.settled.push(id, r.Bool())
	}
}

func (p *published) writeRides(w *codec.Writer) {
	w.Count(len(p.rides))
	for id, ride := range p.rides {
		w.Raw(id[:])
		w.Bool(ride.predicted)
		w.Int(int64(ride.settlement))
		w.Text(ride.score)
	}
}

func (p *published) readRides(r *codec.Reader) {
	checkScore := func(packed []byte) error {
		if len(packed) == 0 {
			return nil
		}
		return event.ScoreColumns.CheckPacked(packed)
	}
	for range r.Entries() {
		id := readID(r)
		p.rides[id] = publishedRide{predicted: r.Bool(), settlement: readOutcome(r), score: readPacked(r, checkScore)}
	}
}

func (p *published) writeRecords(w *codec.Writer) {
	w.Count(len(p.records))
	for at, outcome := range p.records {
		writePosition(w, at)
		w.Int(int64(outcome))
	}
}

func (p *published) readRecords(r *codec.Reader) {
	for range r.Entries() {
		at := readPosition(r)
		p.records[at] = readOutcome(r)
	}
}

func readID(r *codec.Reader) (id event.ID) {
	copy(id[:], r.Raw(len(id)))
	return id
}

// readNewID reads the id of a ride that a table must not have yet.
func readNewID[V any](r *codec.Reader, table *queue[V]) event.ID {
	id := readID(r)
	if table.get(id) != nil {
		r.Damaged("a table has a ride twice")
	}
	return id
}

// readPacked reads a packed event, which the join may trust from then on.
func readPacked(r *codec.Reader, check func([]byte) error) string {
	packed := r.Block()
	r.Fail(check(packed))
	return string(packed)
}

func readOutcome(r *codec.Reader) event.Outcome {
	return event.Outcome(r.UpTo(int64(event.LastOutcome)))
}

func writePosition(w *codec.Writer, at event.Position) {
	w.Int(int64(at.Side))
	w.Int(int64(at.Partition))
	w.Int(at.Offset)
}

func readPosition(r *codec.Reader) (at event.Position) {
	at.Side = event.Side(r.UpTo(int64(event.Fares)))
	at.Partition = int32(r.UpTo(math.MaxInt32))
	at.Offset = r.Int()
	return at
}

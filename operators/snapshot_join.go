package operators

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// sections lists what [JoinPart] holds. The table must have just spilled.
func (j *join) sections() []section {
	return []section{
		{1, j.writeCounts, j.readCounts},
		{2, j.rides.writeQueues, j.rides.readQueues},
		{3, j.outages.write, j.outages.read},
		{4, j.replays.write, j.replays.read},
		{5, j.published.writeRides, j.published.readRides},
		{6, j.published.writeRecords, j.published.readRecords},
	}
}

// storedCounts lists the counts in their stored order.
func (j *join) storedCounts() []*int64 {
	counts := []*int64{&j.forgottenEarly, &j.forgottenIDs, &j.lostRecords, &j.rides.undated}
	for s := waiting; s < stages; s++ {
		counts = append(counts, &j.rides.usage[s].rides, &j.rides.usage[s].bytes)
	}
	return counts
}

func (j *join) writeCounts(w *codec.Writer) { writeCounts(w, j.storedCounts()) }
func (j *join) readCounts(r *codec.Reader)  { readCounts(r, j.storedCounts()) }

func (t *table) writeQueues(w *codec.Writer) {
	for _, q := range t.queues {
		w.Int(q.first)
		w.Int(q.next - q.first)
		w.Count(q.taken)
		w.Int(q.latest)
	}
}

func (t *table) readQueues(r *codec.Reader) {
	const mostPages = 1 << 40
	for name := range t.queues {
		first, pages := r.UpTo(mostPages), r.UpTo(mostPages)
		t.queues[name] = queue{first: first, next: first + pages, taken: int(r.UpTo(timersInPage)), latest: r.Int()}
	}
}

func (all *outages) write(w *codec.Writer) {
	w.Count(len(*all))
	for _, outage := range *all {
		w.Int(outage.From)
		w.Int(outage.To)
	}
}

func (all *outages) read(r *codec.Reader) {
	for range r.Entries() {
		all.add(Outage{From: r.Int(), To: r.Int()})
	}
}

// storedCounts lists the counts in their stored order.
func (t *Tally) storedCounts() []*int64 {
	return []*int64{&t.New, &t.Repeats[event.Trips], &t.Repeats[event.Fares], &t.Differing}
}

func (r *replays) write(w *codec.Writer) {
	w.Count(len(r.tallies))
	for _, tally := range r.tallies {
		w.Int(int64(tally.Replay))
		writeCounts(w, tally.storedCounts())
	}
	for _, waiting := range r.waiting {
		w.Count(len(waiting))
		for id, halves := range waiting {
			w.Int(int64(id))
			w.Count(halves)
		}
	}
}

func (r *replays) read(in *codec.Reader) {
	for range in.Entries() {
		readCounts(in, r.tally(event.ReplayID(in.Int())).storedCounts())
	}
	for _, side := range event.Sides {
		for range in.Entries() {
			r.countWaiting(event.ReplayID(in.Int()), side, int(in.Int()))
		}
	}
}

func (p *published) writeRides(w *codec.Writer) {
	w.Count(len(p.rides))
	for id, ride := range p.rides {
		w.Raw(id[:])
		w.Bool(ride.predicted)
		w.Int(int64(ride.settlement))
		w.Bool(ride.settledUntipped)
		w.Int(ride.revision)
		w.Int(ride.pickup)
		w.Text(ride.score)
		w.Int(int64(ride.content))
	}
}

func (p *published) readRides(r *codec.Reader) {
	for range r.Entries() {
		id := readID(r)
		p.rides[id] = publishedRide{
			predicted:       r.Bool(),
			settlement:      readOutcome(r),
			settledUntipped: r.Bool(),
			revision:        r.Int(),
			pickup:          r.Int(),
			score:           checked(r, r.Block(), event.ScoreColumns.CheckPacked),
			content:         uint64(r.Int()),
		}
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

package operators

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// progressSections lists what [ProgressPart] holds.
func (p *Pipeline) progressSections() []section {
	return []section{
		{1, p.writeLedger, p.readLedger},
		{2, p.writeOffsets, p.readOffsets},
		{3, p.writeAccuracy, p.readAccuracy},
		{4, p.recent.write, p.recent.read},
	}
}

// storedCounts lists the ledger's counts in their stored order.
func (l *Ledger) storedCounts() []*int64 {
	counts := []*int64{&l.Predictions, &l.Settled}
	for _, side := range event.Sides {
		a := l.Side(side)
		counts = append(counts, &a.Read, &a.Joined, &a.Settling, &a.Revising)
		counts = append(counts, &a.Malformed, &a.Duplicate, &a.Unmatched, &a.Waiting, &a.Skipped, &a.Misplaced)
	}
	return counts
}

// storedCounts lists the sums in their stored order.
func (a *Accuracy) storedCounts() []*int64 {
	return []*int64{&a.Rides, &a.Synthetic, &a.ErrorCents, &a.BaselineCents, &a.RightClass}
}

func writeCounts(w *codec.Writer, counts []*int64) {
	for _, count := range counts {
		w.Int(*count)
	}
}

func readCounts(r *codec.Reader, counts []*int64) {
	for _, count := range counts {
		*count = r.Int()
	}
}

func (p *Pipeline) writeLedger(w *codec.Writer) { writeCounts(w, p.join.ledger.storedCounts()) }
func (p *Pipeline) readLedger(r *codec.Reader)  { readCounts(r, p.join.ledger.storedCounts()) }

func (p *Pipeline) writeOffsets(w *codec.Writer) {
	w.Count(len(p.join.lanes))
	for _, l := range p.join.lanes {
		writePosition(w, event.Position{Lane: l.Lane, Offset: l.offset})
	}
}

func (p *Pipeline) readOffsets(r *codec.Reader) {
	for range r.Entries() {
		p.AddLane(readPosition(r))
	}
}

func (p *Pipeline) writeAccuracy(w *codec.Writer) {
	w.Count(len(p.accuracy))
	for _, a := range p.accuracy {
		w.Text(a.Model)
		writeCounts(w, a.storedCounts())
	}
}

func (p *Pipeline) readAccuracy(r *codec.Reader) {
	for range r.Entries() {
		a := Accuracy{Model: r.Text()}
		readCounts(r, a.storedCounts())
		p.accuracy.Add(a)
	}
}

func (r *recentErrors) write(w *codec.Writer) {
	w.Count(len(r.rides))
	for _, ride := range r.rides {
		w.Int(int64(ride.ride))
		w.Int(ride.cents)
		w.Int(ride.baselineCents)
		w.Bool(ride.rightClass)
		w.Bool(ride.synthetic)
	}
}

func (r *recentErrors) read(in *codec.Reader) {
	for range in.Entries() {
		r.add(rideErrors{
			ride: uint32(in.Int()), cents: in.Int(), baselineCents: in.Int(), rightClass: in.Bool(), synthetic: in.Bool(),
		})
	}
}

package operators

import (
	"encoding/json"
	"fmt"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// restoreVersion1 reads the join's part as version 1 has it: the progress as JSON, and then the tables,
// with no tags. Its receipts have no scores.
func (p *Pipeline) restoreVersion1(body []byte) error {
	r := codec.NewReader(body)
	var progress struct {
		Ledger   Ledger           `json:"ledger"`
		Accuracy Accuracies       `json:"accuracy"`
		Offsets  []event.Position `json:"offsets"`
	}
	if err := json.Unmarshal(r.Block(), &progress); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	j := p.join
	j.ledger = progress.Ledger
	for _, accuracy := range progress.Accuracy {
		p.accuracy.Add(accuracy)
	}
	for _, start := range progress.Offsets {
		if start.Side > event.Fares || start.Partition < 0 {
			r.Damaged("an offset is in no partition of either topic")
		}
		p.AddLane(start)
	}

	j.readWaiting(r, event.Trips)
	j.readWaiting(r, event.Fares)
	j.readOpen(r)
	j.readSettled(r)
	for range r.Entries() {
		id := readID(r)
		j.published.rides[id] = publishedRide{predicted: r.Bool(), settlement: readOutcome(r)}
	}
	j.published.readRecords(r)
	return r.End()
}

package operators

import "github.com/tipstream/tipstream/event"

// aggregate adds a ride that has just joined to the running totals.
func (p *Pipeline) aggregate(ride *event.Prediction) {
	p.Reports.Add(ride)
	p.judge(nil, ride)
}

// amend replaces a ride in the totals with the same ride, now settled or revised.
func (p *Pipeline) amend(before, after *event.Prediction) {
	p.Reports.Remove(before)
	p.Reports.Add(after)
	p.judge(before, after)
}

package operators

import "github.com/tipstream/tipstream/event"

// aggregate adds a ride to the running totals.
func (p *Pipeline) aggregate(ride *event.Prediction) {
	p.Reports.Add(ride)
	p.judge(ride)
}

// amend replaces a ride in the totals with the same ride, now settled.
func (p *Pipeline) amend(ride *event.Prediction) {
	addTimes(&p.join.unsettled)
	p.Reports.Remove(&p.join.unsettled)
	Enrich(ride, p.atlas)
	p.aggregate(ride)
}

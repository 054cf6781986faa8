package operators

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/report"
)

// aggregate adds rides to the running totals. One that has settled or been revised replaces what it was before.
func (p *Pipeline) aggregate(results []result) {
	p.changes = p.changes[:0]
	for i := range results {
		r := &results[i]
		if r.out.Kind == event.Rejected {
			continue
		}
		change := report.Change{After: &r.out.Ride}
		if r.amends {
			change.Before = &r.before
		}
		p.judge(change.Before, change.After)
		p.changes = append(p.changes, change)
	}
	p.Reports.Count(p.changes)
}

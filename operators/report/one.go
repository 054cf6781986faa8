package report

// NewSetOf returns a set of only one report, which spares each ride the work of the others.
func NewSetOf(report *Report) *Set { return &Set{tables: []*table{newTable(report)}} }

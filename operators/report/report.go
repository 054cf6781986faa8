// Package report keeps live aggregates over every ride that has joined.
//
// A report is a table of whole-number sums, with a row for each group of rides.
// So it is exact, it does not depend on the order of rides, the tables of shards
// add up, and reading one takes a time that follows its groups, not its rides.
// When a tip or a correction comes, the ride is taken away as it was and added as it is.
//
// A table has a bound that real data does not reach. Past it, totals still add up, and
// the result says what is no longer exact: see [InexactColumn].
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Report is the declaration of one aggregate.
type Report struct {
	Name, About string
	// Min, unless 0, is the default for leaving out groups with few rides.
	Min int64

	where func(*ride) bool
	by    []key
	// tripsOnly is set if it reads nothing that comes from a fare or the reference data, so that a tip passes it by.
	tripsOnly bool
	// detail splits each group further, for measures that need every value.
	detail  *key
	columns []measure
	// order lists columns to sort by, descending after a minus. The keys follow.
	order     []string
	published bool
	// bound is the most rows that it keeps exactly, counting each detail. 0 means defaultMostRows.
	bound int
}

// Least returns the fewest rides that a group needs to be shown, by default.
func (r *Report) Least() int64 {
	if r.Min == 0 {
		return 0
	}
	return r.Min + 1
}

// Keys names the columns that the report groups by, which are its first.
func (r *Report) Keys() (names []string) {
	for _, k := range r.by {
		names = append(names, k.name)
	}
	return names
}

// Find returns a report by name.
func Find(name string) (*Report, error) {
	var names []string
	for _, report := range Catalogue {
		if names = append(names, report.Name); report.Name == name {
			return report, nil
		}
	}
	return nil, fmt.Errorf("there is no report %q: choose from %s", name, strings.Join(names, ", "))
}

// table holds the sums of one report.
type table struct {
	*Report
	rows
	baseline    baseline
	unpublished map[int32]bool // the rows that have changed, if the report is published

	mostRows  int
	otherKey  []byte // of the row for all other groups
	coarseKey []byte // see coarser
}

func newTable(report *Report) *table {
	t := &table{Report: report, rows: newRows(), unpublished: map[int32]bool{}}
	for _, column := range report.columns {
		t.width += column.sums
	}
	t.mostRows = cmp.Or(report.bound, defaultMostRows)
	t.otherKey = slices.Repeat([]byte{otherKind}, len(report.by))
	return t
}

// split parts a row's key into the values of its group and its detail, which may be empty.
func (t *table) split(key []byte) (group, detail []byte) { return cutValues(key, len(t.by)) }

// Set holds the sums of every report. The zero value has no reports. It is not safe
// for concurrent use.
type Set struct {
	tables []*table
	batch  batch
}

// NewSet returns reports of no rides.
func NewSet() *Set {
	s := &Set{}
	for _, report := range Catalogue {
		s.tables = append(s.tables, newTable(report))
	}
	return s
}

func (s *Set) table(name string) *table {
	if i := slices.IndexFunc(s.tables, func(t *table) bool { return t.Name == name }); i >= 0 {
		return s.tables[i]
	}
	return nil
}

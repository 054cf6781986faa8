// Package report keeps live aggregates over every ride that has joined.
//
// A report is a table of whole-number sums, with a row for each group of rides.
// So it is exact, it does not depend on the order of rides, the tables of shards
// add up, and reading one takes a time that follows its groups, not its rides.
// When a tip comes, the ride is taken away as it was and added as it is.
package report

import (
	"fmt"
	"iter"
	"maps"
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
	// detail splits each group further, for measures that need every value.
	detail  *key
	columns []measure
	// order lists columns to sort by, descending after a minus. The keys follow.
	order     []string
	published bool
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
	changed map[int32]bool // if the report is published
}

// Set holds the sums of every report. The zero value has no reports. It is not safe
// for concurrent use.
type Set struct {
	tables []*table
	key    []byte
}

// NewSet returns reports of no rides.
func NewSet() *Set {
	s := &Set{}
	for _, report := range Catalogue {
		t := &table{Report: report, rows: newRows(), changed: map[int32]bool{}}
		for _, column := range report.columns {
			t.width += column.sums
		}
		s.tables = append(s.tables, t)
	}
	return s
}

func (s *Set) table(name string) *table {
	if i := slices.IndexFunc(s.tables, func(t *table) bool { return t.Name == name }); i >= 0 {
		return s.tables[i]
	}
	return nil
}

// Add counts a ride.
func (s *Set) Add(r *ride) { s.add(r, 1) }

// Remove takes away a ride that was added.
func (s *Set) Remove(r *ride) { s.add(r, -1) }

func (s *Set) add(r *ride, sign int64) {
	for _, t := range s.tables {
		if t.where != nil && !t.where(r) {
			continue
		}
		row := s.rowOf(t, r)
		sums := t.sumsOf(row)
		sums[0].add(sign)
		sums = sums[1:]
		for i := range t.columns {
			if column := &t.columns[i]; column.sums > 0 {
				column.add(sums[:column.sums], r, sign)
				sums = sums[column.sums:]
			}
		}
		if t.published {
			t.changed[row] = true
		}
	}
}

// AddMissingMedallions counts rows that never became rides.
func (s *Set) AddMissingMedallions(vendor string, rows int64) {
	var r ride
	r.Trip.Vendor = vendor
	t := s.table(Quality)
	sums := t.sumsOf(s.rowOf(t, &r))
	sums[len(sums)-1].add(rows)
}

func (s *Set) rowOf(t *table, r *ride) int32 {
	s.key = s.key[:0]
	for i := range t.by {
		s.key = t.by[i].append(s.key, r)
	}
	if t.detail != nil {
		s.key = t.detail.append(s.key, r)
	}
	return t.row(s.key)
}

// Result is a report as it is shown. A value is nil, a string, an int64 or a float64.
type Result struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
}

// group is the rows of a table that share the report's keys.
type group struct {
	rides   int64
	sums    []wide
	details []detail // those that are not null
	ranked  []rank
}

type detail struct {
	value string // packed
	rides int64
}

// Result works out a report, leaving out groups with fewer rides than least.
func (s *Set) Result(report *Report, least int64) Result {
	t := s.table(report.Name)
	return t.result(t.all(), func(g *group) bool {
		return g.rides >= least && slices.ContainsFunc(g.sums, func(w wide) bool { return w != wide{} })
	})
}

// Changes returns the rows of [Hourly] that have changed since the last call.
func (s *Set) Changes() Result {
	t := s.table(Hourly)
	defer clear(t.changed)
	return t.result(maps.Keys(t.changed), func(*group) bool { return true })
}

func (t *table) result(rows iter.Seq[int32], keep func(*group) bool) Result {
	result := Result{Columns: t.Keys(), Rows: [][]any{}}
	for _, column := range t.columns {
		result.Columns = append(result.Columns, column.name)
	}
	for packed, g := range t.groups(rows) {
		if !keep(g) {
			continue
		}
		row, sums := make([]any, 0, len(result.Columns)), g.sums[1:]
		for ; packed != ""; packed = skipValue(packed) {
			row = append(row, firstValue(packed))
		}
		for _, column := range t.columns {
			row, sums = append(row, column.value(g, sums[:column.sums])), sums[column.sums:]
		}
		result.Rows = append(result.Rows, row)
	}
	order := slices.Concat(t.order, result.Columns[:len(t.by)])
	slices.SortFunc(result.Rows, func(a, b []any) (sign int) {
		for _, name := range order {
			name, descending := strings.CutPrefix(name, "-")
			i := slices.Index(result.Columns, name)
			if sign = compareValues(a[i], b[i]); descending {
				sign = -sign
			}
			if sign != 0 {
				break
			}
		}
		return sign
	})
	return result
}

func (t *table) groups(rows iter.Seq[int32]) map[string]*group {
	groups := map[string]*group{}
	for row := range rows {
		packed := string(t.keyOf(row))
		sums, rest := t.sumsOf(row), packed
		for range t.by {
			rest = skipValue(rest)
		}
		name := packed[:len(packed)-len(rest)]
		g := groups[name]
		if g == nil {
			g = &group{sums: make([]wide, t.width)}
			groups[name] = g
		}
		for i, w := range sums {
			g.sums[i].addWide(w)
		}
		rides := int64(sums[0].low)
		if g.rides += rides; rest != "" && rest[0] != nullKind && rides > 0 {
			g.details = append(g.details, detail{rest, rides})
		}
	}
	return groups
}

package report

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// Result is a report as it is shown. A value is nil, a string, an int64 or a float64.
type Result struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
}

// group is the rows of a table that share the report's keys.
type group struct {
	key     []byte
	rides   int64
	sums    []wide
	details []detail // those that are not null
	ranked  []rank

	// These count the rides whose detail a full table did not keep as it was.
	roundedRides, ridesWithoutDetail int64
}

type detail struct {
	value []byte // packed
	rides int64
}

func (g *group) isOther() bool { return g.key[0] == otherKind }

func (g *group) empty() bool { return allZero(g.sums) }

// Result works out a report, leaving out groups with fewer rides than least. A report that has run out of
// room has the [InexactColumn], and may end with a row for the [Other] groups, whatever its size.
func (s *Set) Result(report *Report, least int64) Result {
	t := s.table(report.Name)
	groups := slices.DeleteFunc(t.groups(t.all()), (*group).empty)
	hasOther := slices.ContainsFunc(groups, (*group).isOther)
	inexact := slices.ContainsFunc(groups, func(g *group) bool { return t.inexact(g, hasOther) != nil })

	result := Result{Columns: t.columnNames(), Rows: [][]any{}}
	if inexact {
		result.Columns = append(result.Columns, InexactColumn)
	}
	var last [][]any
	for _, g := range groups {
		switch {
		case g.isOther():
			last = append(last, append(t.values(g), "the groups that the report has no room for"))
		case g.rides < least:
		case inexact:
			result.Rows = append(result.Rows, append(t.values(g), t.inexact(g, hasOther)))
		default:
			result.Rows = append(result.Rows, t.values(g))
		}
	}
	t.sort(result)
	result.Rows = append(result.Rows, last...)
	return result
}

// Changes returns the rows of [Hourly] that have changed since the last call. One whose last ride
// has left is among them, with no trips.
func (s *Set) Changes() Result {
	t := s.table(Hourly)
	defer clear(t.unpublished)
	result := Result{Columns: t.columnNames(), Rows: [][]any{}}
	for _, g := range t.groups(maps.Keys(t.unpublished)) {
		result.Rows = append(result.Rows, t.values(g))
	}
	t.sort(result)
	return result
}

// Restate makes the next [Set.Changes] give a row for every hour and borough that another set has,
// which may be the same one.
func (s *Set) Restate(other *Set) {
	t, groups := s.table(Hourly), other.table(Hourly)
	for row := range groups.all() {
		t.unpublished[t.rowFor(groups.keyOf(row))] = true
	}
}

func (t *table) columnNames() []string {
	names := t.Keys()
	for _, column := range t.columns {
		names = append(names, column.name)
	}
	return names
}

// values returns a group's keys and measures.
func (t *table) values(g *group) []any {
	row := make([]any, 0, len(t.by)+len(t.columns)+1)
	for rest := g.key; len(rest) > 0; {
		var packed []byte
		packed, rest = cutValues(rest, 1)
		row = append(row, valueOf(packed))
	}
	sums := g.sums[1:]
	for _, column := range t.columns {
		if column.ofDetail && g.isOther() {
			row = append(row, nil)
		} else {
			row = append(row, column.value(g, sums[:column.sums]))
		}
		sums = sums[column.sums:]
	}
	return row
}

func (t *table) sort(result Result) {
	order := slices.Concat(t.order, t.Keys())
	slices.SortFunc(result.Rows, func(a, b []any) int {
		for _, name := range order {
			name, descending := strings.CutPrefix(name, "-")
			i := slices.Index(result.Columns, name)
			sign := compareValues(a[i], b[i])
			if descending {
				sign = -sign
			}
			if sign != 0 {
				return sign
			}
		}
		return 0
	})
}

func (t *table) groups(rows iter.Seq[int32]) (groups []*group) {
	byKey := map[string]*group{}
	for row := range rows {
		key, detail := t.split(t.keyOf(row))
		g := byKey[string(key)]
		if g == nil {
			g = &group{key: key, sums: make([]wide, t.width)}
			byKey[string(key)] = g
			groups = append(groups, g)
		}
		g.add(t.sumsOf(row), detail)
	}
	return groups
}

func (g *group) add(sums []wide, packedDetail []byte) {
	for i, w := range sums {
		g.sums[i].addWide(w)
	}
	rides := int64(sums[0].low)
	g.rides += rides
	switch {
	case len(packedDetail) == 0 || packedDetail[0] == nullKind || rides <= 0:
	case packedDetail[0] == otherKind:
		g.ridesWithoutDetail += rides
	case packedDetail[0] == roundedKind:
		g.roundedRides += rides
		fallthrough
	default:
		g.details = append(g.details, detail{packedDetail, rides})
	}
}

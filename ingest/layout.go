package ingest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// oftenBlank are the columns that real files leave blank at the end of a row.
// A row that stops short of any other has been cut off.
var oftenBlank = []string{"trip_type", "congestion_surcharge", "airport_fee", "cbd_congestion_fee"}

const expectedColumns = "expected pickup_datetime (or tpep_ or lpep_pickup_datetime) with fare_amount and the trip's columns, " +
	"or medallion, hack_license and pickup_datetime with either"

var (
	errNotTaxi = errors.New("not taxi data")
	errLacking = errors.New("this taxi data lacks")
)

// taxiColumns is how many of our columns make a header that of taxi data, whatever it lacks.
const taxiColumns = 3

// layout says what each cell of a row is, and which halves the row holds.
type layout struct {
	*decode.Layout
	names     []string // the file's, and then the partition's
	partition []string // the values of the latter
	cells     int      // that the file has
	least     int      // the fewest cells that a whole row has
	holds     [2]bool  // by side
	cabType   string   // if the header gives it away
	mixed     bool     // its rows may be from several layouts, as those of our output are
}

// matcher matches the names in one file to our columns.
type matcher struct {
	mapping   *decode.Mapping
	partition map[string]string
	inputs    map[string]string // the column that each input of a formula goes to, by its folded name
	// tableHeader, unless nil, stands in for the test of taxi data, and has every column read.
	tableHeader headerTest
}

func newMatcher(mapping *decode.Mapping, partition map[string]string) *matcher {
	m := &matcher{mapping: mapping, partition: partition, inputs: map[string]string{}}
	for _, column := range slices.Sorted(maps.Keys(mapping.Fields)) {
		for _, input := range mapping.Fields[column].Inputs {
			m.inputs[decode.Fold(input)] = column
		}
	}
	return m
}

// named returns the column that a name means or that its value goes into, or nil.
func (m *matcher) named(name string) *event.Column[event.Ride] {
	if column, ok := m.inputs[decode.Fold(name)]; ok {
		return decode.Named(column)
	}
	return decode.Named(name)
}

// asksFor reports whether the pipeline file reads a field.
func (m *matcher) asksFor(name string) bool {
	folded := decode.Fold(name)
	return m.inputs[folded] != "" || hasName(m.mapping.Keep, folded)
}

// marksARecord reports whether a field is one that each ride has, and what holds the rides has not.
func (m *matcher) marksARecord(name string) bool {
	column := m.named(name)
	return column != nil && (column.Name == "pickup_datetime" || slices.Contains(m.mapping.JoinOn, column.Name))
}

func hasName(names []string, folded string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return decode.Fold(name) == folded })
}

// header is the [headerTest] of taxi data.
func (m *matcher) header(names []string) (known int, err error) {
	if m.tableHeader != nil {
		return m.tableHeader(names)
	}
	_, err = m.layoutOf(names)
	return m.known(names), err
}

func (m *matcher) known(names []string) (known int) {
	for _, name := range names {
		if m.named(name) != nil {
			known++
		}
	}
	return known
}

func (m *matcher) layoutOf(names []string) (*layout, error) {
	l := &layout{names: names, cells: len(names)}
	m.addPartition(l)
	l.Layout = m.mapping.Layout(l.names, decode.OfRides)
	joinOn := m.mapping.JoinOn
	keyed := l.Has("medallion") && l.Has("hack_license")
	if len(joinOn) > 0 {
		keyed = !slices.ContainsFunc(joinOn, func(name string) bool { return !l.Has(name) })
	}
	l.holds[event.Fares] = l.Has("fare_amount")
	l.holds[event.Trips] = slices.ContainsFunc(event.RideColumns, func(c event.Column[event.Ride]) bool {
		formula, mapped := m.mapping.Fields[c.Name]
		isConstant := mapped && len(formula.Inputs) == 0 // It holds for the fares' file too.
		return l.Has(c.Name) && event.FareColumns.Index(c.Name) < 0 && !isConstant
	})
	switch {
	case !l.Has("pickup_datetime") && (!keyed || len(joinOn) == 0 || !l.holds[event.Fares]):
		return nil, m.lacking(l, "a pickup time", "pickup_datetime")
	case !l.Has("pickup_datetime"):
		l.holds[event.Trips], l.Layout = false, m.mapping.Layout(l.names, decode.OfFares)
	case !l.holds[event.Fares] && (!keyed || l.Has("tip_amount") || l.Has("total_amount")):
		return nil, m.lacking(l, "a fare", "fare_amount")
	case !l.holds[event.Trips] && !l.holds[event.Fares]:
		l.holds[event.Trips] = true // A trip needs nothing but its key.
	case !keyed:
		l.holds[event.Trips] = true // With no key to find a trip by, a fare is the whole ride.
	}

	l.Strict, l.mixed = true, l.Has("cab_type")
	for i := range names {
		if column := l.ColumnAt(i); column != nil && !slices.Contains(oftenBlank, column.Name) {
			l.least = i + 1
		}
	}
	if hasName(names, "ehailfee") && !hasName(names, "tpeppickupdatetime") { // Only the files of green cabs have it.
		l.cabType = event.Green
	}
	return l, nil
}

// addPartition adds the columns that the file does not have itself.
func (m *matcher) addPartition(l *layout) {
	for _, name := range slices.Sorted(maps.Keys(m.partition)) {
		column := decode.Named(name)
		sameColumn := func(other string) bool { return column != nil && m.named(other) == column }
		if !hasName(l.names, decode.Fold(name)) && !slices.ContainsFunc(l.names, sameColumn) {
			l.names = append(slices.Clip(l.names), name)
			l.partition = append(l.partition, m.partition[name])
		}
	}
}

// lacking explains a header that has no source for a column that rides need.
func (m *matcher) lacking(l *layout, what, column string) error {
	names := l.names[:l.cells]
	known := m.known(names)
	if known < taxiColumns && (known < 2 || !l.Has("pickup_datetime") && !l.Has("fare_amount")) {
		return fmt.Errorf("%w: no %s among %s; %s", errNotTaxi, m.sourceOf(column), decode.List(names), expectedColumns)
	}
	err := fmt.Errorf("%w %s: no %s among %s", errLacking, what, m.sourceOf(column), decode.List(names))
	if key := slices.IndexFunc(m.mapping.JoinOn, func(name string) bool { return !l.Has(name) }); key >= 0 {
		err = fmt.Errorf("%w, and no %s to join it on", err, m.sourceOf(m.mapping.JoinOn[key]))
	}
	if _, mapped := m.mapping.Fields[column]; mapped {
		return err
	}
	return fmt.Errorf(`%w; if another column has it, name that under "files: fields:" in a pipeline file`, err)
}

// sourceOf names what a column is read from.
func (m *matcher) sourceOf(column string) string {
	formula, mapped := m.mapping.Fields[column]
	if !mapped {
		return column
	}
	return fmt.Sprintf("%s (which %s reads)", strings.Join(formula.Inputs, " or "), formula.Source)
}

// indexName matches what pandas, R and Spark call the numbers of their rows.
var indexName = regexp.MustCompile(`^(|Unnamed: \d+|__index_level_\d+__|\.\.\.1|_c0)$`)

// unused returns the names that are not read and are worth telling of. What we derive from a ride is not.
func (l *layout) unused() []string {
	ours := slices.Contains(l.names, "predicted_tip") && slices.Contains(l.names, "id")
	return slices.DeleteFunc(slices.Clone(l.Unused), func(name string) bool {
		derived := ours && event.PredictionColumns.Index(strings.TrimSuffix(name, " list")) >= 0
		return derived || indexName.MatchString(strings.TrimSpace(name))
	})
}

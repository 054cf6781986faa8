package lake

import (
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// A table gains one of [event.OwnColumns] in the commit that lands the first ride with a value
// in it. Its older files stay as they are, and read as null there.

// ownKey is the table property that lists those which it has gained. The schema alone would not
// tell them from columns of the same names that a user has added, whose values a revision must keep.
const ownKey = "tipstream.columns"

// ownSet holds some of [event.OwnPredictionColumns], as a bit for each.
type ownSet uint8

// ownOf returns the columns in which a ride has a value.
func ownOf(ride *event.Prediction) (own ownSet) {
	for i := range event.OwnPredictionColumns {
		if !event.OwnPredictionColumns[i].Field(ride).Null() {
			own |= 1 << i
		}
	}
	return own
}

// ownOfAll returns the columns in which any of some rides has a value.
func ownOfAll(rides *Rides) (own ownSet) {
	for i := range event.OwnPredictionColumns {
		if !rides.IsAllNull(event.OwnPredictionColumns[i].Name) {
			own |= 1 << i
		}
	}
	return own
}

// ownAddedBy returns the columns of the new files among some actions.
func ownAddedBy(actions []action) (own ownSet) {
	for _, a := range actions {
		if a.Add != nil {
			own |= a.Add.own
		}
	}
	return own
}

// own returns the columns that the table has gained.
func (t *Table) own() (own ownSet) {
	for name := range strings.SplitSeq(t.property(ownKey), ",") {
		if i := event.OwnPredictionColumns.Index(name); i >= 0 {
			own |= 1 << i
		}
	}
	return own
}

// OwnColumns names those of [event.OwnColumns] that the table has.
func (t *Table) OwnColumns() []string { return t.own().names() }

func (s ownSet) names() (names []string) {
	for i, column := range event.OwnPredictionColumns {
		if s&(1<<i) != 0 {
			names = append(names, column.Name)
		}
	}
	return names
}

// withUsual returns all the columns of a file that has the set's.
func (s ownSet) withUsual() event.Columns[event.Prediction] {
	return slices.Concat(event.PredictionColumns, event.OwnPredictionColumns.Only(s.names()...))
}

// packRide appends a ride in a form that must not outlive the process.
func packRide(b []byte, ride *event.Prediction) []byte {
	return event.OwnPredictionColumns.Pack(event.PredictionColumns.Pack(b, ride), ride)
}

func unpackRide(packed string, ride *event.Prediction) {
	*ride = event.Prediction{}
	event.OwnPredictionColumns.Unpack(event.PredictionColumns.Unpack(packed, ride), ride)
}

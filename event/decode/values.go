package decode

import (
	"encoding/json"
	"errors"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/tipstream/tipstream/event"
)

// Values reads the text of fields, however a tool has spelled it. It is not safe for concurrent use.
type Values struct {
	// DateOnly lets a time of day be left out.
	DateOnly bool
	// From1904 makes a spreadsheet's serial dates count from that year, as some workbooks do, and not from 1900.
	From1904 bool
	// Rehearse, if set, reads a file's first rides with other values, which learn from them how it counts.
	Rehearse func(trial *Values)
	// Pickup is the last pickup time that was read, as it was written.
	Pickup Stamp

	times       Times
	zoneless    bool // see [Record]
	inFile      bool
	dateOrder   func(cell string) DateOrder
	decimalMark func() byte
	lastLayout  int // the one that fitted last
	durations   durations
	meridian    *float64 // see isLongitude
}

// CellScan makes a pass of its own over the cells of a file's columns that we use,
// until visit returns false. The field shows what type a cell should have.
type CellScan func(visit func(field event.Value, cell string) bool)

// NewValues returns a reader of one file's values, or with nil of events'. Most are as we would write them.
// For the others it looks through the file, once, for how it writes such things. An event speaks for itself.
func (m *Mapping) NewValues(file CellScan) *Values {
	v := &Values{times: m.Times, inFile: file != nil, decimalMark: func() byte { return '.' }}
	v.dateOrder = func(cell string) DateOrder {
		return findDateOrder(func(visit func(event.Value, string) bool) { visit(&event.Time{}, cell) })
	}
	if file != nil {
		v.decimalMark = sync.OnceValue(func() byte { return findDecimalMark(file) })
		order := sync.OnceValue(func() DateOrder { return findDateOrder(file) })
		v.dateOrder = func(string) DateOrder { return order() }
	}
	if order := m.DateOrder; order != "" {
		v.dateOrder = func(string) DateOrder { return order }
	}
	return v
}

// isNull knows the ways in which tools write a missing value.
func isNull(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "NaT", "<NA>", "NULL", "null", "None", `\N`, "NaN", "nan":
		return true
	}
	return false
}

func isNaN(cell string) bool { return cell == "NaN" || cell == "nan" }

func isKey(column string) bool {
	return column == "medallion" || column == "hack_license" || column == rideID
}

// Set reads a cell into a column's field. A missing value leaves that as it is. The error names the column.
func Set[T any](v *Values, column *event.Column[T], row *T, cell string) error {
	cell = strings.TrimSpace(cell)
	// An event needs a whole key, so a producer that has no licence may well send "N/A".
	if isNull(cell) && (v.inFile || isNaN(cell) || !isKey(column.Name) || column.Name == rideID) {
		return nil
	}
	switch field := column.Field(row).(type) {
	case *event.Text:
		if isKey(column.Name) {
			cell = wholeNumber(cell)
		}
		if !v.inFile && strings.HasPrefix(cell, "[") && json.Valid([]byte(cell)) {
			return &event.FieldError{Column: column.Name, Err: errors.New("an array is not a single value")}
		}
		return column.Set(row, bytesOf(cell))
	case *event.Time:
		clock, labelled, err := v.clock(cell)
		if err != nil {
			return &event.FieldError{Column: column.Name, Err: err}
		}
		stamp := Stamp{clock, labelled}
		if column.Name == "pickup_datetime" {
			v.Pickup = stamp
		}
		*field = stamp.reading(v.times)
		return nil
	default:
		mayBeGrouped := couldBeGrouped(cell) && v.decimalMark() == ','
		if !mayBeGrouped && field.Parse(bytesOf(cell)) == nil {
			return nil
		}
		if plain, ok := v.plainNumber(cell); ok {
			cell = plain
		} else if code, ok := event.NumberOfLabel(column.Name, cell); ok {
			cell = code
		}
		return column.Set(row, bytesOf(cell))
	}
}

// bytesOf returns a cell for a parser, which only reads it and keeps none of it.
func bytesOf(cell string) []byte { return unsafe.Slice(unsafe.StringData(cell), len(cell)) }

// setOrFlag is [Set], except that a bad value in an optional code only marks the ride.
func (v *Values) setOrFlag(c *column, ride *event.Ride, cell string) error {
	err := Set(v, c, ride, cell)
	if err == nil || !slices.Contains(optionalCodes, c.Name) {
		return err
	}
	if !strings.Contains(ride.Trip.Unreadable, c.Name) {
		ride.Trip.Unreadable = strings.TrimSpace(ride.Trip.Unreadable + " " + c.Name)
	}
	return nil
}

// floatedInteger matches a whole number that has been through a float, such as 123.0 or 2.019000002E9.
var floatedInteger = regexp.MustCompile(`^([1-9]\d*\.0+|[1-9]\.\d+[eE]\+?\d\d?)$`)

// wholeNumber gives a key that is a number one spelling.
func wholeNumber(key string) string {
	if !strings.Contains(key, ".") || !floatedInteger.MatchString(key) {
		return key
	}
	if number, ok := new(big.Rat).SetString(key); ok && number.IsInt() {
		return number.Num().String()
	}
	return key
}

// readsAsWritten reports whether [Set] would have left a ride's texts and times as they are.
func readsAsWritten(ride *event.Ride) bool {
	trip := &ride.Trip
	for _, key := range [...]string{trip.Medallion, trip.HackLicense} {
		if isNaN(key) || strings.IndexByte(key, '.') >= 0 || strings.HasPrefix(key, "[") {
			return false
		}
	}
	for _, code := range [...]string{trip.Vendor, trip.StoreAndForward, trip.CabType, ride.Fare.Payment} {
		if code != "" && (isNull(code) || code[0] == '[') {
			return false
		}
	}
	return !passesForCompact(trip.Pickup) && !passesForCompact(trip.Dropoff)
}

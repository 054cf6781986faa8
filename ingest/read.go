// Package ingest turns taxi files, as people have them, into events, and
// replays them onto Kafka in time order.
//
// A [Source] is one file. Its format (CSV, Parquet, XML or JSON) yields records
// of names and cells; one table of aliases says which column each name is; and
// one parser reads the cells, however a spreadsheet has spelled them.
package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// MaxRowBytes bounds a line of text, a JSON object or an XML record.
const MaxRowBytes = 1 << 20

// Row is one row of a file: a trip, a fare, or both.
type Row struct {
	event.Ride
	// Holds says, by side, which halves the row has. Both have the ride's key,
	// which in a row with both may lack its medallion and licence.
	Holds [2]bool
	// Source is its file's place in [Inputs.Sources].
	Source int
	Line   int
}

// Whole reports whether the row is a ride by itself.
func (r *Row) Whole() bool { return r.Holds[event.Trips] && r.Holds[event.Fares] }

// record is one row as its format sees it.
type record struct {
	line  int
	names []string
	cells []string
	text  string // as it stands in the file, if it is text
	fault error  // set if the format could not split it into cells

	truncated bool // a cell holds only the start of its value
}

// records is a pass over a file. It returns the error that ends the file early.
type records func(yield func(*record) bool) error

// Rows yields the rows of a file in its own order. A row is valid until the
// next. An error is either a *[BadRow] or the last thing yielded. A file with no
// good row is an error.
func (s *Source) Rows(order DateOrder) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		p := &rowParser{cells: newCellParser(cellsOf(s.records, columnNamed), order)}
		var firstBad *BadRow
		var fatal error
		good, stopped := 0, false
		err := s.records(func(r *record) bool {
			switch err := p.parse(r); {
			case errors.Is(err, ErrDateOrder):
				fatal = fmt.Errorf("line %d: %w", r.line, err)
				return false
			case err != nil:
				bad := newBadRow(s.Name, r, err, p.row.Trip.Vendor)
				firstBad, stopped = cmp.Or(firstBad, bad), !yield(nil, bad)
			default:
				good++
				stopped = !yield(&p.row, nil)
			}
			// JSON and XML have no header to say early that they are something else.
			const patience = 1000
			return !stopped && (p.recognised || r.line < patience)
		})
		switch err = cmp.Or(fatal, err); {
		case stopped:
		case errors.Is(err, errEmpty):
			yield(nil, fmt.Errorf("%s: %w; %s", s.Name, err, expectedColumns))
		case err != nil:
			yield(nil, fmt.Errorf("%s: %w", s.Name, err))
		case good == 0 && firstBad != nil:
			yield(nil, fmt.Errorf("%s: no row could be read; line %d: %s", s.Name, firstBad.Line, firstBad.Cause))
		case good == 0:
			yield(nil, fmt.Errorf("%s: the file has no rows; %s", s.Name, expectedColumns))
		}
	}
}

// empty drops the record's fields and keeps their room. Left in that room, the end of each
// longer row would keep its whole line in memory.
func (r *record) empty() {
	clear(r.names)
	clear(r.cells)
	*r = record{names: r.names[:0], cells: r.cells[:0]}
}

type rowParser struct {
	cells      *cellParser
	row        Row
	names      []string // that layout was made from
	layout     *layout
	layoutErr  error
	keyed      bool // some row has had a medallion
	recognised bool // some record has had a layout
}

func (p *rowParser) parse(r *record) error {
	if r.fault != nil {
		return r.fault
	}
	if p.names == nil || !slices.Equal(p.names, r.names) {
		p.names = append([]string{}, r.names...)
		p.layout, p.layoutErr = layoutOf(r.names)
	}
	if p.layoutErr != nil {
		return p.layoutErr
	}
	l := p.layout
	p.recognised = true

	p.row = Row{Holds: l.holds, Line: r.line}
	if err := setCells(p.cells, l.columns, l.least, &p.row.Ride, r.cells); err != nil {
		return err
	}
	trip, fare := &p.row.Trip, &p.row.Fare
	fare.Key, fare.Vendor = trip.Key, trip.Vendor
	trip.CabType = cmp.Or(trip.CabType, l.cabType, trip.LikelyCabType())

	anonymous := p.row.Whole() && trip.Medallion == "" && trip.HackLicense == "" && (!p.keyed || l.mixed)
	p.keyed = p.keyed || trip.Medallion != ""
	switch {
	case trip.Medallion == "" && !anonymous:
		return event.ErrNoMedallion
	case trip.HackLicense == "" && !anonymous:
		return event.MissingError("hack_license")
	case trip.Pickup.Null():
		return event.MissingError("pickup_datetime")
	case l.holds[event.Fares] && !fare.Amount.Valid:
		return event.MissingError("fare_amount")
	}
	return nil
}

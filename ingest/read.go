// Package ingest turns taxi files, as people have them, into events, and
// replays them onto Kafka in time order.
//
// A [Source] is one file. Its format (CSV, Parquet, XML or JSON) yields records
// of names and cells, which package decode reads as it does those of events.
package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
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
func (s *Source) Rows(mapping *decode.Mapping) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		file := func(yield func(*record) bool) error { return s.records(mapping, yield) }
		p := &rowParser{mapping: mapping, values: mapping.NewValues(cellsOf(file, decode.Named))}
		var firstBad *BadRow
		var fatal error
		good, stopped := 0, false
		err := file(func(r *record) bool {
			switch err := p.parse(r); {
			case errors.Is(err, decode.ErrDateOrder):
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
	mapping    *decode.Mapping
	values     *decode.Values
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
		p.layout, p.layoutErr = layoutOf(p.mapping, p.names)
	}
	if p.layoutErr != nil {
		return p.layoutErr
	}
	l := p.layout
	p.recognised = true

	p.row = Row{Holds: l.holds, Line: r.line}
	cells, err := checkLength(r.cells, l.least, l.cells)
	if err != nil {
		return err
	}
	if err := l.Fill(p.values, &p.row.Ride, cells); err != nil {
		return err
	}
	trip, fare := &p.row.Trip, &p.row.Fare
	trip.CabType = cmp.Or(trip.CabType, l.cabType, trip.LikelyCabType())

	joinOn := p.mapping.JoinOn
	anonymous := p.row.Whole() && joinOn.Lacks(&trip.Key) && (!p.keyed || l.mixed)
	p.keyed = p.keyed || trip.Routing() != ""
	if anonymous {
		joinOn = nil
	}
	if err := joinOn.Apply(&p.row.Ride, l.holds); err != nil {
		return err
	}
	switch usualKey := !anonymous && len(joinOn) == 0; {
	case usualKey && trip.Medallion == "":
		return event.ErrNoMedallion
	case usualKey && trip.HackLicense == "":
		return event.MissingError("hack_license")
	case (usualKey || l.holds[event.Trips]) && trip.Pickup.Null():
		return event.MissingError("pickup_datetime")
	case l.holds[event.Fares] && !fare.Amount.Valid:
		return event.MissingError("fare_amount")
	}
	return nil
}

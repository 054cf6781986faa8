// Package ingest turns taxi files, as people have them, into events, and
// replays them onto Kafka in time order.
//
// A [Source] is one file, or one table of a database. Its format (CSV, Parquet, XML, JSON or a sheet)
// yields records of names and cells, which package decode reads as it does those of events.
package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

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

	due event.Time // the pickup that it was sorted by, which a fare may have from its trip

	id     event.ID
	packed [2]string // by side, unless the key has changed since
}

// Packed returns the id and one packed half of a sorted row, if the sort has left them ready.
func (r *Row) Packed(side event.Side) (id event.ID, half string, ok bool) {
	return r.id, r.packed[side], r.packed[side] != ""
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

	position string // its value in the column of [Options.Since]

	truncated bool // a cell holds only the start of its value
	from1904  bool // its serial dates count from that year
	int96     bool // its times are of the kind that Spark writes
}

// records is a pass over a file. It returns the error that ends the file early.
type records func(yield func(*record) bool) error

var (
	errEmpty     = errors.New("the file is empty")
	errNoRows    = errors.New("the file has no rows")
	errNoGoodRow = errors.New("no row could be read")
)

// Rows yields the rows of a file in its own order. A row is valid until the
// next. An error is either a *[BadRow] or the last thing yielded. A file with no
// good row is an error.
func (s *Source) Rows(mapping *decode.Mapping) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		p, file := s.newParser(mapping)
		defer func() { s.found.droppedDurations = p.values.DroppedDurations() }()

		var firstBad *BadRow
		var fatal error
		good, stopped, allOther := 0, false, true
		err := file(func(r *record) bool {
			switch err := p.parse(r); {
			case s.increment.leavesOut(r.line):
			case errors.Is(err, decode.ErrDateOrder):
				fatal = fmt.Errorf("line %d: %w", r.line, err)
				return false
			case err != nil:
				bad := newBadRow(s.Name, r, err, p.row.Trip.Vendor)
				allOther = allOther && bad.notTaxi
				firstBad, stopped = cmp.Or(firstBad, bad), !yield(nil, bad)
			default:
				good++
				s.found.add(&p.row, p.values.Pickup, r)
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
		case good > 0:
		case firstBad == nil:
			yield(nil, fmt.Errorf("%s: %w; %s", s.Name, errNoRows, expectedColumns))
		case allOther:
			yield(nil, fmt.Errorf("%s: %w%s", s.Name, errNotTaxi, strings.TrimPrefix(firstBad.Cause, errNotTaxi.Error())))
		default:
			yield(nil, fmt.Errorf("%s: %w; line %d: %s", s.Name, errNoGoodRow, firstBad.Line, firstBad.Cause))
		}
	}
}

// newParser starts a pass over the source, and returns that with what parses its records.
func (s *Source) newParser(mapping *decode.Mapping) (*rowParser, records) {
	s.found = findings{}
	m := newMatcher(mapping, s.partition)
	file := func(yield func(*record) bool) error { return s.records(m, yield) }
	p := &rowParser{matcher: m, values: mapping.NewValues(cellsOf(file, m.named)), found: &s.found}
	p.values.Rehearse = func(trial *decode.Values) { rehearse(file, m, trial) }
	if s.increment != nil {
		p.keyed = s.increment.last.Keyed
		s.found.ordering = s.increment.order.Column
	}
	return p, file
}

// rehearse reads the first rows of a file for nothing but what the values learn from them.
func rehearse(file records, m *matcher, values *decode.Values) {
	const enough = 1000
	p := &rowParser{matcher: m, values: values, found: &findings{}}
	rows := 0
	// What is wrong with the file is left to the main pass to report.
	_ = file(func(r *record) bool {
		_ = p.parse(r)
		rows++
		return rows < enough
	})
}

// empty drops the record's fields and keeps their room. Left in that room, the end of each
// longer row would keep its whole line in memory.
func (r *record) empty() {
	clear(r.names)
	clear(r.cells)
	*r = record{names: r.names[:0], cells: r.cells[:0]}
}

type rowParser struct {
	matcher    *matcher
	values     *decode.Values
	found      *findings
	row        Row
	layouts    map[string]matched // by their names, since each record of JSON or XML has its own
	last       matched
	cells      []string
	keyed      bool // some row has had a medallion
	recognised bool // some record has had a layout
}

// matched is what came of matching some names.
type matched struct {
	names  []string
	layout *layout
	err    error
}

func (p *rowParser) layoutOf(names []string) (*layout, error) {
	const mostLayouts, longestKey = 256, 8 << 10
	if p.last.names != nil && slices.Equal(p.last.names, names) {
		return p.last.layout, p.last.err
	}
	key := strings.Join(names, "\x00")
	if known, ok := p.layouts[key]; ok && slices.Equal(known.names, names) {
		p.last = known
		return known.layout, known.err
	}
	p.last = matched{names: make([]string, len(names))}
	for i, name := range names {
		p.last.names[i] = strings.Clone(name) // or it would keep its whole line in memory
	}
	p.last.layout, p.last.err = p.matcher.layoutOf(p.last.names)
	if p.last.err == nil {
		p.found.addUnused(p.last.layout.unused())
	}
	if p.layouts == nil || len(p.layouts) == mostLayouts {
		p.layouts = map[string]matched{}
	}
	if len(key) <= longestKey && len(names) > 1 { // Of one name, the key is no copy.
		p.layouts[key] = p.last
	}
	return p.last.layout, p.last.err
}

func (p *rowParser) parse(r *record) error {
	if r.fault != nil {
		return r.fault
	}
	l, err := p.layoutOf(r.names)
	if err != nil {
		return err
	}
	p.recognised = true

	p.row = Row{Holds: l.holds, Line: r.line}
	cells, err := checkLength(r.cells, l.least, l.cells)
	if err != nil {
		return err
	}
	if len(l.partition) > 0 {
		p.cells = append(p.cells[:0], cells...)
		p.cells = append(p.cells, make([]string, l.cells-len(cells))...)
		p.cells = append(p.cells, l.partition...)
		cells = p.cells
	}
	p.values.From1904 = r.from1904
	if err := l.Fill(p.values, &p.row.Ride, cells); err != nil {
		return err
	}
	trip, fare := &p.row.Trip, &p.row.Fare
	trip.CabType = cmp.Or(trip.CabType, l.cabType, trip.LikelyCabType())

	joinOn := p.matcher.mapping.JoinOn
	anonymous := p.row.Whole() && decode.Keyless(&trip.Key) && (!p.keyed || l.mixed)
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

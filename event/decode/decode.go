// Package decode turns anyone's names, values and encodings into ours, for files, Kafka and the API alike.
//
// An encoding gives a [Record], which is names and their values as text. A [Mapping] and the table of usual
// names make a [Layout] of those names, which says what each is. [Values] then reads each text, however
// a tool has spelled it. A [Decoder] takes those steps for events; package ingest does for files.
package decode

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// Topic says how to read the records of one topic. The zero value reads JSON with the usual names.
type Topic struct {
	Mapping
	Format Format
	// Columns names the values of CSV records that bring no header.
	Columns []string
	// Schemas reads Avro and Protobuf. It is nil if there is neither a registry nor a schema's file.
	Schemas Schemas
}

// Format is an encoding of records. The zero value is JSON, or whatever a registry's prefix names.
type Format string

// The formats that a pipeline file can name.
const (
	JSON     Format = "json"
	CSV      Format = "csv"
	Avro     Format = "avro"
	Protobuf Format = "protobuf"
)

// Schemas reads records that need a schema. It is safe for concurrent use.
type Schemas interface {
	// Read adds the fields of a record's whole value, with any registry's prefix, to an empty record.
	// The error wraps [ErrUnavailable] if the record may well be sound.
	Read(ctx context.Context, value []byte, into *Record) error
}

var (
	// ErrUnavailable means that a record cannot be judged now, and must be decoded again later.
	ErrUnavailable = errors.New("the schema registry does not answer")
	// ErrNoRide means that a record is sound, and holds no ride: it is a delete, or a header line.
	ErrNoRide = errors.New("the record holds no ride")
)

// Event is what a record held.
type Event struct {
	event.Ride
	// Holds says, by side, which halves it has. Both have the ride's key.
	Holds [2]bool
	// Version tells a database's updates of one row apart, even if they have equal values.
	Version string
	// Verbatim is set if the record is JSON that reads the same with no settings.
	Verbatim bool
	// Unused names the fields that were left out. It must not be changed.
	Unused []string
}

// Decoder reads the records of one topic. It is not safe for concurrent use.
type Decoder struct {
	topic  Topic
	scope  Scope
	values *Values

	layouts layoutCache
	record  Record
	connect connectSchemas
	keys    ContentKeys
	event   Event
}

// NewDecoder returns a decoder of trips, fares or whole rides.
func (t Topic) NewDecoder(scope Scope) *Decoder {
	return &Decoder{topic: t, scope: scope, values: t.NewValues(nil)}
}

// ForOurs returns how to read the records that tipstream itself has sent to the topic. They have our names,
// and say what their times mean, unless they are someone's own lines that [Wall] is meant for.
func (t Topic) ForOurs() Topic {
	ours := Mapping{JoinOn: t.JoinOn, Keep: t.Keep, DateOrder: t.DateOrder, Ours: true}
	for _, formula := range t.Fields {
		ours.reserved = append(ours.reserved, formula.Inputs...)
	}
	if t.Times == Wall {
		ours.Times = Wall
	}
	return Topic{Mapping: ours}
}

// Decode reads a record's value. The event is valid until the next call. With an error, it has
// whatever could be read.
func (d *Decoder) Decode(ctx context.Context, value []byte) (*Event, error) {
	if d.readOwnShape(value) {
		return &d.event, nil
	}
	d.event = Event{}
	if err := d.Split(ctx, value, &d.record); err != nil {
		return &d.event, err
	}
	layout := d.layouts.find(&d.topic.Mapping, d.scope, d.record.Names)
	d.event.Unused, d.event.Version = layout.Unused, d.record.Version
	d.event.Verbatim = d.record.plainJSON && d.topic.plain()
	d.values.zoneless = d.record.zoneless
	if err := layout.Fill(d.values, &d.event.Ride, d.record.Cells); err != nil {
		return &d.event, d.record.explainDecimals(err)
	}
	if err := d.complete(); err != nil {
		return &d.event, layout.Explain(err, d.values, d.record.Cells)
	}
	return &d.event, nil
}

// readOwnShape is the short way for a record that has only our names, and nothing in its values to interpret.
func (d *Decoder) readOwnShape(value []byte) bool {
	if !d.topic.plain() || len(value) > event.MaxRecordBytes {
		return false
	}
	e := &d.event
	*e = Event{Verbatim: true}
	switch d.scope {
	case OfTrips:
		if !event.TripColumns.ParseFlat(value, &e.Trip) {
			return false
		}
	case OfFares:
		if !event.FareColumns.ParseFlat(value, &e.Fare) {
			return false
		}
		e.Trip.Key, e.Trip.Vendor = e.Fare.Key, e.Fare.Vendor
	default:
		return false
	}
	if e.Trip.RideID != "" || e.Trip.Unreadable != "" || e.Trip.Attributes+e.Fare.Attributes != "" {
		return false // Whether they count is for the layout to say.
	}
	return readsAsWritten(&e.Ride) && d.complete() == nil
}

// Split opens a record's encoding and its envelope.
func (d *Decoder) Split(ctx context.Context, value []byte, into *Record) error {
	into.Reset()
	if len(value) > event.MaxRecordBytes {
		return fmt.Errorf("record of %d bytes is over the limit of %d", len(value), event.MaxRecordBytes)
	}
	if err := d.splitEncoding(ctx, value, into); err != nil {
		return err
	}
	return d.openEnvelopes(into)
}

// prefixBytes is the length of a Schema Registry's prefix: a zero, and the schema's id.
const prefixBytes = 5

func (d *Decoder) splitEncoding(ctx context.Context, value []byte, into *Record) error {
	format, schemas := d.topic.Format, d.topic.Schemas
	prefixed := len(value) >= prefixBytes && value[0] == 0
	switch {
	case format == CSV:
		return into.setCSV(value, d.topic.Columns)
	case schemas != nil && (format == Avro || format == Protobuf || prefixed && format == ""):
		return schemas.Read(ctx, value, into)
	case prefixed:
		if into.SetJSON(value[prefixBytes:]) != nil {
			return errors.New("it has a Schema Registry's prefix, and is not JSON: name the registry with --schema-registry")
		}
		return nil
	case len(bytes.TrimSpace(value)) == 0:
		return errors.New("empty record")
	}
	into.plainJSON = true
	return into.SetJSON(value)
}

// complete gives the event its key, and says which halves it holds.
func (d *Decoder) complete() error {
	e := &d.event
	trip, fare := &e.Trip, &e.Fare
	switch d.scope {
	case OfTrips:
		e.Holds[event.Trips] = true
	case OfFares:
		e.Holds[event.Fares] = true
	default:
		if d.scope == OfQuestions || len(d.topic.JoinOn) == 0 && Keyless(&trip.Key) {
			return d.completeKeyless()
		}
		e.Holds = halvesOf(&e.Ride)
	}
	if err := d.topic.JoinOn.Apply(&e.Ride, e.Holds); err != nil {
		return err
	}
	var tripErr, fareErr error
	if e.Holds[event.Trips] {
		tripErr = trip.Check()
	}
	if e.Holds[event.Fares] {
		fareErr = fare.Check()
	}
	return cmp.Or(tripErr, fareErr)
}

// halvesOf says what a record on a topic of whole rides holds. A row may be stored when its trip begins, with
// nulls and zeros for its fare. And a tip need not repeat its trip.
func halvesOf(ride *event.Ride) (holds [2]bool) {
	trip, fare := &ride.Trip, &ride.Fare
	charged := !fare.Amount.Valid && slices.ContainsFunc(event.FareColumns, func(c event.Column[event.Fare]) bool {
		charge, isMoney := c.Field(fare).(*event.Money)
		return isMoney && charge.Cents != 0
	})
	holds[event.Fares] = fare.Amount.Valid || charged || fare.OnlySettles()
	shared := event.Trip{Key: trip.Key, Vendor: trip.Vendor, Attributes: trip.Attributes}
	holds[event.Trips] = *trip != shared || fare.Amount.Valid && !trip.Pickup.Null() || !holds[event.Fares]
	return holds
}

// completeKeyless takes a whole ride, which needs no key.
func (d *Decoder) completeKeyless() error {
	e := &d.event
	e.Holds = [2]bool{true, true}
	switch {
	case !e.Fare.Amount.Valid:
		return event.MissingError("fare_amount")
	case d.scope == OfQuestions:
		_ = d.topic.JoinOn.Apply(&e.Ride, e.Holds) // Without a whole key, it has no id.
	case e.Version != "":
		return errors.New("it updates a row that has no key, and would be a second ride: " +
			"name the table's key as ride_id in a pipeline file, with join_on: ride_id")
	case e.Trip.Pickup.Null():
		return event.MissingError("pickup_datetime")
	default:
		// As in a file, so that the same ride from either has the same id.
		e.Trip.CabType = cmp.Or(e.Trip.CabType, e.Trip.LikelyCabType())
		MakeUpKey(&e.Trip.Key, d.keys.Of(e.Ride), 1)
	}
	e.Fare.Key, e.Fare.Vendor = e.Trip.Key, e.Trip.Vendor
	return nil
}

// layoutCache keeps the layouts of the shapes that a topic's records have had.
type layoutCache struct {
	last    *Layout
	byNames map[string]*Layout
	key     []byte
}

func (c *layoutCache) find(m *Mapping, scope Scope, names []string) *Layout {
	const mostLayouts, longestKey = 256, 8 << 10
	if c.last != nil && slices.Equal(c.last.names, names) {
		return c.last
	}
	c.key = c.key[:0]
	for _, name := range names {
		c.key = append(append(c.key, name...), 0)
	}
	if known := c.byNames[string(c.key)]; known != nil && slices.Equal(known.names, names) {
		c.last = known
		return known
	}
	own := make([]string, len(names))
	for i, name := range names {
		own[i] = strings.Clone(name) // or it would keep its whole record in memory
	}
	c.last = m.Layout(own, scope)
	if c.byNames == nil || len(c.byNames) == mostLayouts {
		c.byNames = map[string]*Layout{}
	}
	if len(c.key) <= longestKey {
		c.byNames[string(c.key)] = c.last
	}
	return c.last
}

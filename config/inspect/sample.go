package inspect

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// sample is some records of one file or topic, and what has been made of them so far.
type sample struct {
	name    string
	isTopic bool
	alike   int
	names   []string            // in the order in which they first came
	values  map[string][]string // by name, without nulls
	mapping decode.Mapping      // as it is now
	// read gives a record with no place for the error that ends a file.
	read func(*config.File) ([]Record, error)
	note string

	scope     decode.Scope
	known     bool // the settings name the topic, and so give its scope
	undrafted bool // the pipeline file has no room for the topic
	format    decode.Format
	columns   []string // which, like format, is a guess
	guesses   []Guess
	present   *decode.Layout // for either half, and any key
}

// add notes the fields of a record.
func (s *sample) add(names, cells []string) {
	const mostNames = 1000
	if s.values == nil {
		s.values = map[string][]string{}
	}
	for i, name := range names {
		values, seen := s.values[name]
		if !seen && len(s.names) == mostNames {
			continue
		}
		if !seen {
			s.names = append(s.names, name)
		}
		if i < len(cells) && strings.TrimSpace(cells[i]) != "" {
			values = append(values, cut(strings.TrimSpace(cells[i]), event.MaxTextBytes))
		}
		s.values[name] = values
	}
}

func cut(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// has reports whether one of our fields is there, or has been guessed.
func (s *sample) has(field string) bool {
	return s.present.Has(field) || slices.ContainsFunc(s.guesses, func(g Guess) bool { return g.Field == field })
}

func (s *sample) describe(file *config.File, shown int) (*Source, error) {
	const longestExample = 40
	reading, err := s.reading(file, shown)
	if err != nil {
		return nil, err
	}
	source := &Source{
		Name: s.name, Holds: "whole rides", Alike: s.alike, Reading: *reading, Note: s.note,
		Missing: []string{}, Optional: []string{}, LeftOut: []Field{},
	}
	if s.scope != decode.OfRides {
		source.Holds = event.Side(s.scope).String()
	}
	if len(s.names) == 0 {
		return source, nil
	}
	layout := s.mapping.Layout(s.names, s.scope)
	for _, name := range layout.Unused {
		field := Field{Name: name}
		if values := s.values[name]; len(values) > 0 {
			field.Example = cut(values[0], longestExample)
		}
		source.LeftOut = append(source.LeftOut, field)
	}
	needed := s.needed(layout)
	for _, name := range decode.FieldNames(s.scope) {
		if layout.Idle(name) {
			source.Idle = append(source.Idle, name+": "+s.mapping.Fields[name].Source)
		}
		switch {
		case layout.Has(name):
		case slices.Contains(needed, name):
			source.Missing = append(source.Missing, name)
		case slices.Contains(helpful, name) && !reading.gives(name):
			source.Optional = append(source.Optional, name)
		}
	}
	return source, nil
}

// helpful are the optional fields whose absence a user should know of.
var helpful = []string{"dropoff_datetime", "trip_distance", "passenger_count", "payment_type", "tip_amount"}

func (s *sample) needed(layout *decode.Layout) (fields []string) {
	// A whole ride needs all of a key, or none.
	if s.scope != decode.OfRides || slices.ContainsFunc(keyParts, layout.Has) {
		fields = slices.Clone(s.mapping.JoinOn)
		if len(fields) == 0 {
			fields = slices.Clone(decode.UsualKey)
		}
	}
	if s.scope != decode.OfFares {
		fields = append(fields, "pickup_datetime")
	}
	if s.scope != decode.OfTrips {
		fields = append(fields, "fare_amount")
	}
	return fields
}

func (s *sample) reading(file *config.File, shown int) (*Reading, error) {
	records, err := s.read(file)
	if err != nil {
		return nil, err
	}
	reading := &Reading{Records: []Record{}}
	if last := len(records) - 1; last >= 0 && records[last].Place == "" {
		reading.Error, records = records[last].Error, records[:last]
	}
	reading.Sampled = len(records)
	for i, record := range records {
		firstBad := record.Error != "" && reading.Readable == i
		if record.Error == "" {
			reading.Readable++
		}
		// One fault is often every record's.
		repeated := i > 0 && record.Error != "" && record.Error == records[i-1].Error
		if i < shown && !repeated || firstBad {
			reading.Records = append(reading.Records, record)
		}
	}
	return reading, nil
}

// gives reports whether a record has a field, which may have been worked out from others.
func (r *Reading) gives(field string) bool {
	return slices.ContainsFunc(r.Records, func(record Record) bool {
		return bytes.Contains(record.Read, []byte(`"`+field+`":`))
	})
}

func (r *Reading) equal(other *Reading) bool {
	if r.Readable != other.Readable || r.Error != other.Error {
		return false
	}
	return slices.EqualFunc(r.Records, other.Records, func(a, b Record) bool {
		return a.Error == b.Error && bytes.Equal(a.Read, b.Read)
	})
}

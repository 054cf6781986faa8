// Package inspect shows how files and topics would be read, and drafts a pipeline file for them. It changes nothing.
package inspect

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/stream/broker"
)

// sampleSize is how many records of a file or a topic are looked at, unless more are to be shown.
const sampleSize = 100

// Inspector holds the settings that data is read under.
type Inspector struct {
	// File is what Flags make of the pipeline file at Path, which may be "".
	File  *config.File
	Path  string
	Flags config.Flags
	// Brokers names Kafka, and the pipeline's own topics.
	Brokers broker.Config
	// Schemas, unless nil, returns the reader of a topic's Avro and Protobuf, or nil if there is none.
	Schemas func(config.Topic) (decode.Schemas, error)
	// Shown is how many records of each source a report has.
	Shown int
}

// Report is what an inspection found.
type Report struct {
	Sources []*Source `json:"sources"`
	// PipelineFile is the present file, if there is one, with the guesses added.
	PipelineFile string `json:"pipeline_file"`
}

// Source is the findings of one file or topic.
type Source struct {
	Name string `json:"name"`
	// Holds is "trips", "fares" or "whole rides".
	Holds string `json:"holds"`
	// Alike counts the other files that have the same columns.
	Alike int `json:"alike,omitempty"`
	Reading
	// Missing names the fields that a record needs and none has. Optional names those that would help.
	Missing  []string `json:"missing"`
	Optional []string `json:"optional"`
	// Idle names the entries under fields that read only what no record has, as after a slip of the keys.
	Idle    []string `json:"idle,omitempty"`
	LeftOut []Field  `json:"left_out"`
	Guesses []Guess  `json:"guesses"`
	// Drafted is how the report's pipeline file reads it, if that differs from the present settings.
	Drafted *Reading `json:"with_pipeline_file,omitempty"`
	Note    string   `json:"note,omitempty"`
}

// Reading is what some settings make of a sample.
type Reading struct {
	Sampled  int `json:"sampled"`
	Readable int `json:"readable"`
	// Records are the first few, and the first that cannot be read.
	Records []Record `json:"records"`
	// Error is what ended the reading of a file.
	Error string `json:"error,omitempty"`
}

// Record is one record in our own shape, or why it cannot be read.
type Record struct {
	Place string          `json:"place"`
	Read  json.RawMessage `json:"read,omitempty"`
	Error string          `json:"error,omitempty"`
}

// Field is one of a source's own, with a value that it has.
type Field struct {
	Name    string `json:"name"`
	Example string `json:"example"`
}

// Guess is an entry under fields.
type Guess struct {
	Field      string `json:"field"`
	Expression string `json:"expression"`
}

func (in *Inspector) report(samples []*sample) (*Report, error) {
	for _, s := range samples {
		s.guess(in.File)
	}
	in.chooseSides(samples)
	report := &Report{}
	for _, s := range samples {
		source, err := s.describe(in.File, in.Shown)
		if err != nil {
			return nil, err
		}
		report.Sources = append(report.Sources, source)
	}

	text, err := in.draft(samples)
	if err != nil {
		return nil, err
	}
	report.PipelineFile = string(text)
	drafted, err := in.Flags.Parse(in.Path, text)
	if err != nil {
		return nil, fmt.Errorf("no pipeline file can be drafted: %w", err)
	}
	for i, s := range samples {
		source := report.Sources[i]
		source.Guesses = append([]Guess{}, s.guesses...)
		if source.Drafted, err = s.reading(&drafted, in.Shown); err != nil {
			return nil, err
		}
		if source.Drafted.equal(&source.Reading) {
			source.Drafted = nil
		}
	}
	return report, nil
}

var shownColumns = slices.Concat(event.RideColumns, event.OwnColumns)

// recordOf shows a ride without a key that has been made up for it.
func recordOf(place string, ride event.Ride) Record {
	ride.Trip.Attributes = ride.Trip.Attributes.With(ride.Fare.Attributes)
	if strings.HasPrefix(ride.Trip.Medallion, event.MadeUpPrefix) {
		ride.Trip.Medallion, ride.Trip.HackLicense = "", ""
	}
	return Record{Place: place, Read: shownColumns.AppendSparseJSON(nil, &ride)}
}

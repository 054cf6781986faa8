// Package config reads the pipeline file, which describes a user's own data.
package config

import (
	"strings"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// File is a pipeline file that has been checked and compiled. The zero value is what holds without one.
type File struct {
	// TimeZone is "" for New York.
	TimeZone string
	// JoinOn is empty for the usual key. Each mapping has a copy.
	JoinOn decode.JoinKey
	Topics [2]Topic
	Files  decode.Mapping
	// Derive, unless nil, adds the file's attributes to an enriched ride. It is safe for concurrent use.
	Derive func(*event.Prediction)
	// Sinks are addresses, which may have passwords.
	Sinks []string
	// Text is the file as it was written.
	Text []byte

	lookups map[string]*formula.Table
}

// Topic is what the file says of trips, or of fares.
type Topic struct {
	decode.Topic
	// Name is "" for the pipeline's usual one.
	Name string
	// SchemaFile, unless "", is the path of an Avro or Protobuf schema, and Message names a message in the latter.
	SchemaFile, Message string

	decisions decisions
}

// OwnColumns names those of [event.OwnColumns] that the file gives rides.
func (f *File) OwnColumns() (names []string) {
	if len(f.JoinOn) > 0 {
		names = append(names, "ride_id")
	}
	if f.Derive != nil || len(f.Topics[event.Trips].Keep)+len(f.Topics[event.Fares].Keep)+len(f.Files.Keep) > 0 {
		names = append(names, "attributes")
	}
	return names
}

// Expression returns the expression that reads a record's field in this file.
func (f *File) Expression(field string) string {
	if outer, _, _ := strings.Cut(field, "."); f.lookups[outer] != nil {
		return formula.Quoted(field)
	}
	return formula.Name(field)
}

package rejects

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tipstream/tipstream/event"
)

// FromFile yields the rejects that a filter chooses from a file of JSON objects, which a user may have edited.
// It reads the file through first, so that one with a mistake in it yields nothing but the error.
//
// A record may be an object instead of a string. A topic is one of the pipeline's two, or "trips" or "fares".
func FromFile(file io.ReadSeeker, topics [2]string, filter Filter) Entries {
	return func(yield func(Entry, error) bool) {
		err := eachEntry(file, topics, func(Entry) bool { return true })
		if err == nil {
			err = eachEntry(file, topics, func(entry Entry) bool { return !filter.chooses(&entry) || yield(entry, nil) })
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

func eachEntry(file io.ReadSeeker, topics [2]string, visit func(Entry) (more bool)) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	decoder := json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for number := 1; ; number++ {
		entry, err := nextEntry(decoder, topics)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reject %d of the file: %w", number, err)
		}
		if !visit(entry) {
			return nil
		}
	}
}

var errNoRecord = errors.New(`it has no "record": retry takes what "tipstream rejects list" prints as JSON, ` +
	`and "tipstream publish" takes bare trips and fares`)

func nextEntry(decoder *json.Decoder, topics [2]string) (Entry, error) {
	var edited struct {
		Entry
		Record json.RawMessage `json:"record"`
	}
	if err := decoder.Decode(&edited); err != nil {
		return Entry{}, err
	}
	entry := edited.Entry
	var err error
	switch {
	case edited.Record == nil && entry.RecordBase64 == nil:
		err = errNoRecord
	case bytes.HasPrefix(edited.Record, []byte("{")):
		var record bytes.Buffer
		err = json.Compact(&record, edited.Record)
		entry.Record = record.String()
	case edited.Record != nil:
		err = json.Unmarshal(edited.Record, &entry.Record)
	}
	if err != nil {
		return Entry{}, err
	}
	entry.Side, err = sideOf(entry.Topic, topics)
	entry.Topic = topics[entry.Side]
	return entry, err
}

func sideOf(topic string, topics [2]string) (event.Side, error) {
	if topics[event.Trips] == topics[event.Fares] && (topic == topics[event.Trips] || topic == event.Trips.String()) {
		return event.Fares, nil // A file does not say which halves a record has, and most have a fare.
	}
	for _, names := range [][2]string{topics, {event.Trips.String(), event.Fares.String()}} {
		for _, side := range event.Sides {
			if topic == names[side] {
				return side, nil
			}
		}
	}
	return 0, fmt.Errorf(`its topic is %q, but the pipeline reads %s and %s: check --name, `+
		`or change the topic to "trips" or "fares"`, topic, topics[0], topics[1])
}

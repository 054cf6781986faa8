package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream/broker"
)

var topicKeys = slices.Concat([]string{"topic", "format", "schema", "message", "columns"}, mappingKeys)

func (l *loader) readTopics(settings [2]setting) {
	var sections [2]map[string]setting
	var names [2]string
	for side, s := range settings {
		sections[side] = l.known(l.entries(s), topicKeys...)
		names[side] = l.topicName(sections[side]["topic"])
	}
	// A file that describes whole rides goes on doing so when a flag renames their topic.
	if names[event.Trips] != "" && names[event.Trips] == names[event.Fares] {
		renamed := cmp.Or(l.flags.Topics[event.Trips], l.flags.Topics[event.Fares], names[event.Trips])
		names = [2]string{renamed, renamed}
	}
	for side, flag := range l.flags.Topics {
		names[side] = cmp.Or(flag, names[side])
	}

	if names[event.Trips] != "" && names[event.Trips] == names[event.Fares] {
		whole := l.readTopic(names[event.Trips], decode.OfRides, sections[:]...)
		l.file.Topics = [2]Topic{whole, whole}
		return
	}
	for _, side := range event.Sides {
		l.file.Topics[side] = l.readTopic(names[side], decode.ScopeOf(side), sections[side])
	}
}

func (l *loader) topicName(s setting) string {
	name := l.text(s)
	if _, err := (broker.Config{Name: "unused", TripsTopic: name}).Resolve(); err != nil {
		l.failf(s, "%v", err)
	}
	return name
}

// readTopic reads the sections that describe one topic as if they were one.
func (l *loader) readTopic(name string, scope decode.Scope, sections ...map[string]setting) Topic {
	t := Topic{Name: name, decisions: decisions{}}
	formats := []string{string(decode.JSON), string(decode.CSV), string(decode.Avro), string(decode.Protobuf)}
	for _, section := range sections {
		decide := func(key, value string) string { return l.decide(t.decisions, key, value, section[key]) }
		t.Format = decode.Format(decide("format", l.choice(section["format"], formats...)))
		t.SchemaFile = decide("schema", l.fileName(section["schema"]))
		t.Message = decide("message", l.text(section["message"]))
		if columns := l.list(section["columns"]); columns != nil {
			decide("columns", fmt.Sprintf("%q", columns))
			t.Columns = columns
		}
		l.readMapping(section, scope, t.decisions, &t.Mapping)
	}
	l.checkFormat(&t)
	return t
}

func (l *loader) checkFormat(t *Topic) {
	needs := func(key string, formats ...decode.Format) {
		if made, isSet := t.decisions[key]; isSet && !slices.Contains(formats, t.Format) {
			message := "it needs format: " + string(formats[0])
			if len(formats) > 1 {
				message += " or " + string(formats[1])
			}
			l.failf(made.from, "%s", message)
		}
	}
	needs("columns", decode.CSV)
	needs("schema", decode.Avro, decode.Protobuf)
	needs("message", decode.Protobuf)
	if t.SchemaFile == "" {
		return
	}
	if storage.IsRemote(t.SchemaFile) {
		l.failf(t.decisions["schema"].from, "a schema must be on a disk: give its absolute path, or use a schema registry")
	} else if _, err := os.Stat(t.SchemaFile); err != nil {
		l.failf(t.decisions["schema"].from, "%v", err)
	}
}

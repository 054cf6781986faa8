package inspect

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/stream/broker"
)

// Topics inspects the latest records of one or two topics. Given none, it takes the pipeline's own.
func (in *Inspector) Topics(ctx context.Context, names []string) (*Report, error) {
	if len(names) == 0 {
		own, err := in.Brokers.Resolve()
		if err != nil {
			return nil, err
		}
		names = own.Topics()
	}
	var samples []*sample
	for _, name := range slices.Compact(names) {
		records, err := latest(ctx, in.Brokers, name, max(sampleSize, in.Shown))
		if err != nil {
			return nil, err
		}
		s, err := in.sampleTopic(ctx, name, records)
		if err != nil {
			return nil, err
		}
		samples = append(samples, s)
	}
	return in.report(samples)
}

// settingsOf returns how a file reads a topic, and for which halves if it names the topic.
func (in *Inspector) settingsOf(file *config.File, name string) (topic config.Topic, scope decode.Scope, known bool) {
	brokers := in.Brokers
	brokers.TripsTopic, brokers.FaresTopic = file.Topics[event.Trips].Name, file.Topics[event.Fares].Name
	brokers, _ = brokers.Resolve() // The names have been checked.
	for _, side := range event.Sides {
		switch {
		case brokers.Topic(side) != name:
		case brokers.OneTopic():
			return file.Topics[side], decode.OfRides, true
		default:
			return file.Topics[side], decode.ScopeOf(side), true
		}
	}
	topic.Mapping = decode.Mapping{JoinOn: file.JoinOn, Times: in.Flags.Times, DateOrder: in.Flags.DateOrder}
	return topic, decode.OfRides, false
}

func (in *Inspector) withSchemas(topic config.Topic) (_ decode.Topic, err error) {
	if in.Schemas != nil {
		topic.Schemas, err = in.Schemas(topic)
	}
	return topic.Topic, err
}

func (in *Inspector) sampleTopic(ctx context.Context, name string, records []*kgo.Record) (*sample, error) {
	settings, scope, known := in.settingsOf(in.File, name)
	topic, err := in.withSchemas(settings)
	if err != nil {
		return nil, err
	}
	s := &sample{name: name, isTopic: true, mapping: topic.Mapping, scope: scope, known: known}
	s.read = func(file *config.File) ([]Record, error) { return in.readRecords(ctx, file, s, records) }
	theirs := slices.DeleteFunc(slices.Clone(records), func(record *kgo.Record) bool {
		_, ours := broker.ScopeOf(record, scope)
		return ours || record.Value == nil
	})
	if err := s.addRecords(ctx, topic, theirs); err != nil {
		return nil, err
	}
	if len(s.names) > 0 || len(theirs) == 0 || topic.Format != "" {
		return s, nil
	}
	if s.columns, known = csvColumns(theirs[0].Value); known {
		s.format = decode.CSV
		topic.Format, topic.Columns = s.format, s.columns
		return s, s.addRecords(ctx, topic, theirs)
	}
	return s, nil
}

func (s *sample) addRecords(ctx context.Context, topic decode.Topic, records []*kgo.Record) error {
	decoder := topic.NewDecoder(decode.OfRides)
	var fields decode.Record
	for _, record := range records {
		switch err := decoder.Split(ctx, record.Value, &fields); {
		case errors.Is(err, decode.ErrUnavailable):
			return err
		case err == nil:
			s.add(fields.Names, fields.Cells)
		}
	}
	return nil
}

// csvColumns reports whether a value is CSV, and makes up names for one that has no header line.
func csvColumns(value []byte) (columns []string, isCSV bool) {
	if !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0 || bytes.ContainsAny(value, "{[") {
		return nil, false
	}
	reader := csv.NewReader(bytes.NewReader(value))
	reader.TrimLeadingSpace = true
	rows, err := reader.ReadAll()
	const mostColumns = 200
	if err != nil || len(rows) == 0 || len(rows) > 2 || len(rows[0]) < 2 || len(rows[0]) > mostColumns {
		return nil, false
	}
	if len(rows) == 1 {
		for i := range rows[0] {
			columns = append(columns, fmt.Sprint("column", i+1))
		}
	}
	return columns, true
}

// readRecords passes over those that hold no ride, as a worker does.
func (in *Inspector) readRecords(
	ctx context.Context, file *config.File, s *sample, records []*kgo.Record,
) (read []Record, err error) {
	settings, _, _ := in.settingsOf(file, s.name)
	topic, err := in.withSchemas(settings)
	if err != nil {
		return nil, err
	}
	theirs := topic.NewDecoder(s.scope)
	for _, record := range records {
		decoder := theirs
		if scope, ours := broker.ScopeOf(record, s.scope); ours {
			decoder = topic.ForOurs().NewDecoder(scope)
		}
		place := fmt.Sprintf("partition %d offset %d", record.Partition, record.Offset)
		switch got, err := decoder.Decode(ctx, record.Value); {
		case record.Value == nil && record.Key != nil || errors.Is(err, decode.ErrNoRide):
		case errors.Is(err, decode.ErrUnavailable):
			return nil, err
		case err != nil:
			read = append(read, Record{Place: place, Error: err.Error()})
		default:
			read = append(read, recordOf(place, got.Ride))
		}
	}
	return read, nil
}

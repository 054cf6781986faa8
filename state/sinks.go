package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go/jetstream"
)

// LakeSink is the lake's name among the sinks.
const LakeSink = "lake"

// AllSinks names the pipeline's sinks, with the lake first if it has one.
func (i *Identity) AllSinks() []string {
	if i.Lake == "" {
		return i.Sinks
	}
	return append([]string{LakeSink}, i.Sinks...)
}

// Sink is what the follower of one sink and one shard last said of its work.
type Sink struct {
	Format int `json:"format"`
	// Sequence is that of the last message of the output stream that it has passed, Stamp that
	// message's time, and Stream the stream's id. Format 1 gave only the sequence.
	Sequence uint64 `json:"sequence"`
	Stamp    int64  `json:"stamp,omitempty"`
	Stream   string `json:"stream,omitempty"`
	// Added is where that stream ended when the pipeline gained the sink, or where it was resharded if
	// the sink has had to start over since.
	Added uint64 `json:"added,omitempty"`
	// Missed is the last message that the stream had dropped when the sink was added, or its gap accepted.
	Missed uint64 `json:"missed,omitempty"`
	// Gap is set if messages have gone from the stream before the sink had them.
	Gap bool `json:"gap,omitempty"`
	// Paused is why the follower cannot go on, if it cannot.
	Paused string `json:"paused,omitempty"`
	// Table is set only for the lake.
	Table
}

// Table is the lake as one of its writers last saw it.
type Table struct {
	Path string `json:"path"`
	// Version is that of the Delta table, or -1 before its first commit.
	Version int64 `json:"version"`
	Rides   int64 `json:"rides"`
	// SetAside counts the messages that could not be read as rides.
	SetAside int `json:"set_aside"`
	// RevisionsLeftOut counts the revisions of rides that the table did not have.
	RevisionsLeftOut int64 `json:"revisions_left_out"`
}

// MoveTo has the record describe a stream. If that is another, the sink has passed none of it.
func (s *Sink) MoveTo(streamID string) {
	if s.Stream != "" && s.Stream != streamID {
		*s = Sink{Table: s.Table}
	}
	s.Stream = streamID
}

// Passed returns the last sequence of a stream that a sink no longer needs for its shard.
func (s *Store) Passed(record Sink, streamID string) uint64 {
	record.MoveTo(streamID)
	return max(record.Sequence, record.Missed, s.HadWhenResharded(record, streamID))
}

// HadWhenResharded returns where a stream ended when the shards last changed, if the pipeline had
// a sink by then. Every sink had all of that, under the old shards. Otherwise it returns 0.
func (s *Store) HadWhenResharded(record Sink, streamID string) uint64 {
	record.MoveTo(streamID)
	if at := s.Layout.Resharded; at.Stream == streamID && record.Added < at.Sequence {
		return at.Sequence
	}
	return 0
}

// IsCrossingReshard reports whether a sink has yet to take some of the output of earlier shards.
func (s *Store) IsCrossingReshard(record Sink, streamID string) bool {
	at := s.Layout.Resharded
	return at.Stream == streamID && s.Passed(record, streamID) < at.Sequence
}

// wholeLakeKey has the record of format 1's one writer of the lake, which landed the rides of every shard.
const wholeLakeKey = "lake"

func sinkKey(name string, shard int) string {
	return fmt.Sprintf("sink.%016x.%d", xxhash.Sum64String(name), shard)
}

// Sink reads the record of a sink for one shard.
func (s *Store) Sink(ctx context.Context, name string, shard int) (Sink, error) {
	record, _, err := s.sink(ctx, name, shard)
	return record, err
}

func (s *Store) sink(ctx context.Context, name string, shard int) (record Sink, revision uint64, err error) {
	record.Version = -1
	revision, err = s.get(ctx, sinkKey(name, shard), &record)
	switch {
	case !errors.Is(err, jetstream.ErrKeyNotFound):
		return record, revision, err
	case name == LakeSink:
		return record, 0, s.getIfThere(ctx, wholeLakeKey, &record)
	}
	return record, 0, nil
}

// Sinks reads the records of a sink for every shard.
func (s *Store) Sinks(ctx context.Context, name string) (records []Sink, err error) {
	records = make([]Sink, s.Layout.Shards)
	for shard := range records {
		if records[shard], err = s.Sink(ctx, name, shard); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// ChangeSink changes the record of a sink for one shard. The shard's last owner may be changing it too.
func (s *Store) ChangeSink(ctx context.Context, name string, shard int, change func(*Sink)) error {
	for {
		before, revision, err := s.sink(ctx, name, shard)
		if err != nil {
			return err
		}
		record := before
		change(&record)
		record.Format = format
		if record == before {
			return nil
		}
		if _, err := s.swap(ctx, sinkKey(name, shard), record, revision); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

// AddSink starts a sink's records afresh, for a stream that has dropped its messages up to a sequence.
func (s *Store) AddSink(ctx context.Context, name string, dropped uint64, end StreamPlace) error {
	fresh := Sink{Format: format, Stream: end.Stream, Added: end.Sequence, Missed: dropped, Table: Table{Version: -1}}
	if name == LakeSink {
		if err := s.put(ctx, wholeLakeKey, fresh); err != nil {
			return err
		}
	}
	for shard := range s.Layout.Shards {
		if err := s.put(ctx, sinkKey(name, shard), fresh); err != nil {
			return err
		}
	}
	return nil
}

// RefillSink has a sink take a shard's output again, from after a sequence. It does nothing unless the sink
// had all of it when the shards last changed, so all shards may ask at once.
func (s *Store) RefillSink(ctx context.Context, name string, shard int, streamID string, missed uint64) error {
	return s.ChangeSink(ctx, name, shard, func(record *Sink) {
		if resharded := s.HadWhenResharded(*record, streamID); resharded > 0 {
			*record = Sink{Stream: streamID, Added: resharded, Missed: missed, Table: record.Table}
		}
	})
}

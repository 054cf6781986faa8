// Package rejects reads a pipeline's rejects back from its output stream, sums them up, and publishes
// their records again.
package rejects

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// Entry is a reject, with what the stream knows of it besides. Its JSON is a line of a file of rejects.
type Entry struct {
	// Time is when the stream stored the reject. A file may lack it.
	Time time.Time `json:"time,omitzero"`
	event.Reject
	// Replay is set if the record came from a replayed file.
	Replay bool `json:"replay,omitempty"`

	Side event.Side `json:"-"`
}

// Place says where the record was in Kafka, as in taxi.fares[2]@17.
func (e *Entry) Place() string { return fmt.Sprintf("%s[%d]@%d", e.Topic, e.Partition, e.Offset) }

// Value returns as much of the record as the reject holds.
func (e *Entry) Value() []byte {
	if e.Record == "" {
		return e.RecordBase64
	}
	return []byte(e.Record)
}

func (e *Entry) lane() event.Lane { return event.Lane{Side: e.Side, Partition: int32(e.Partition)} }

// Entries is a sequence of rejects. An error ends it.
type Entries = iter.Seq2[Entry, error]

// FromStream yields the rejects that a filter chooses, oldest first. It leaves out those that the
// stream gains meanwhile, so it ends however busy the pipeline is.
func FromStream(ctx context.Context, nats *broker.NATS, filter Filter) Entries {
	return func(yield func(Entry, error) bool) {
		start, err := nats.LastBefore(ctx, filter.Since)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		for message, err := range nats.ReadRejects(ctx, start) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			entry, ours := entryOf(&message)
			if ours && filter.chooses(&entry) && !yield(entry, nil) {
				return
			}
		}
	}
}

// entryOf is not ok unless a worker published the message: anyone may publish on the subject.
func entryOf(message *broker.Message) (entry Entry, ok bool) {
	origin, ours := message.Origin()
	side := origin.Receipt.At.Side
	if !ours || side > event.Fares || json.Unmarshal(message.Data, &entry.Reject) != nil {
		return entry, false
	}
	entry.Time = time.Unix(0, message.Stamp).UTC()
	entry.Replay = origin.Replay != 0
	entry.Side = side
	return entry, true
}

// First cuts a sequence short after some entries. A limit of 0 leaves it whole.
func First(entries Entries, limit int) Entries {
	return func(yield func(Entry, error) bool) {
		count := 0
		for entry, err := range entries {
			count++
			if !yield(entry, err) || count == limit {
				return
			}
		}
	}
}

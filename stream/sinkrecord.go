package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// sinkRecord is the [sink.Record] of one sink and one shard, in the pipeline's state.
type sinkRecord struct {
	name   string
	shard  int
	worker string
	guard  *guard
	store  *state.Store
	log    *slog.Logger
	// describe, if set, gives the lake's part of the record.
	describe func(*state.Table)

	// These are of the batch: the record as it was before, and the sequence after which it begins.
	before state.Sink
	after  uint64
}

const recordTimeout = 5 * time.Second

func (r *sinkRecord) Mark(ctx context.Context, streamID string) (_ broker.Mark, err error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	r.before, err = r.store.Sink(ctx, r.name, r.shard)
	r.before.MoveTo(streamID)
	return broker.Mark{Sequence: r.before.Sequence, Stamp: r.before.Stamp}, err
}

func (r *sinkRecord) Begun(ctx context.Context, streamID string, has broker.Mark) (broker.Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	resumed, err := r.resumesAfter(ctx, streamID, has.Sequence)
	if err != nil {
		return has, err
	}
	if resumed != has.Sequence {
		has = broker.Mark{Sequence: resumed}
	}
	r.after = has.Sequence
	r.change(ctx, func(record *state.Sink) {
		record.MoveTo(streamID)
		if r.startedOver(record) {
			return
		}
		// A sink can have gone back, but that is old news if another writer has committed meanwhile.
		if record.Sequence == r.before.Sequence || record.Sequence < has.Sequence {
			record.Sequence, record.Stamp = has.Sequence, has.Stamp
		}
	})
	return has, nil
}

func (r *sinkRecord) Owned(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	record, err := r.store.Shard(ctx, r.shard)
	if err != nil {
		return err
	}
	var status shardStatus
	_ = json.Unmarshal(record.Status, &status) // A shard that has never run has none.
	if cmp.Or(record.Owner, status.Worker) != r.worker {
		return fmt.Errorf("shard %d is another worker's", r.shard)
	}
	return nil
}

func (r *sinkRecord) Advanced(ctx context.Context, streamID string, through broker.Mark) {
	r.change(ctx, func(record *state.Sink) {
		if record.Stream != "" && record.Stream != streamID { // A later owner is at work on a later stream.
			return
		}
		record.Paused, record.Gap = "", false
		if through.Sequence > record.Sequence && !r.startedOver(record) {
			record.Sequence, record.Stamp = through.Sequence, through.Stamp
		}
	})
}

// startedOver reports whether the sink has been added or refilled since the batch began.
func (r *sinkRecord) startedOver(now *state.Sink) bool { return now.Added != r.before.Added }

func (r *sinkRecord) Paused(ctx context.Context, cause error) {
	r.change(ctx, func(record *state.Sink) {
		record.Paused = cause.Error()
		// If another writer has got further, the stream has only dropped what that one has stored.
		if errors.Is(cause, sink.ErrGap) && record.Stream == r.before.Stream && record.Sequence <= r.after {
			record.Gap = true
		}
	})
}

func (r *sinkRecord) change(ctx context.Context, change func(*state.Sink)) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	err := r.store.ChangeSink(ctx, r.name, r.shard, func(record *state.Sink) {
		change(record)
		if r.describe != nil {
			r.describe(&record.Table)
		}
	})
	if err != nil {
		r.log.Debug("a sink's status was not stored", "sink", r.name, "cause", err)
	}
}

// sinkTitle names a sink within a sentence.
func sinkTitle(name string) string {
	if name == state.LakeSink {
		return "the lake"
	}
	return "the sink " + name
}

// sinkPlace is how far one sink has got with all shards.
type sinkPlace struct {
	name    string
	records []state.Sink // by shard
	// passed is the last sequence of the stream that it needs for no shard.
	passed uint64
	// paused and gap are set if they are for any shard.
	paused string
	gap    bool
}

// sinkPlaces returns how far each of a pipeline's sinks has got in a stream.
func sinkPlaces(ctx context.Context, store *state.Store, identity *state.Identity, streamID string) ([]sinkPlace, error) {
	var places []sinkPlace
	for _, name := range identity.AllSinks() {
		records, err := store.Sinks(ctx, name)
		if err != nil {
			return nil, err
		}
		place := sinkPlace{name: name, records: records, passed: math.MaxUint64}
		for _, record := range records {
			place.passed = min(place.passed, store.Passed(record, streamID))
			place.gap = place.gap || record.Gap && record.Stream == streamID
			if place.paused == "" {
				place.paused = record.Paused
			}
		}
		places = append(places, place)
	}
	return places, nil
}

// sunk returns the last sequence of the pipeline's stream that every sink has passed.
func sunk(ctx context.Context, store *state.Store, identity *state.Identity) (uint64, error) {
	places, err := sinkPlaces(ctx, store, identity, identity.Stream)
	return passedByAll(places), err
}

func passedByAll(places []sinkPlace) uint64 {
	passed := uint64(math.MaxUint64)
	for _, place := range places {
		passed = min(passed, place.passed)
	}
	return passed
}

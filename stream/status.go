package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// Pipeline is a view of a pipeline through its brokers, whichever workers run it.
type Pipeline struct {
	Kafka *broker.Kafka
	NATS  *broker.NATS
	// StoredEnds, if set, gives the ends of a topic's partitions in place of a Kafka that is stopped.
	StoredEnds func(topic string) (map[int32]int64, error)

	store   *state.Store
	replays *broker.Replays
}

func dial(ctx context.Context, config broker.Config) (*Pipeline, error) {
	kafka, err := broker.DialKafka(ctx, config)
	if err != nil {
		return nil, err
	}
	nats, err := broker.DialNATS(ctx, config)
	if err != nil {
		kafka.Close()
		return nil, err
	}
	kafka.RecordTopicsIn(nats)
	return &Pipeline{Kafka: kafka, NATS: nats}, nil
}

// Open connects to a pipeline that has run before, through NATS alone. It fails
// with [state.ErrNoPipeline] if there is none.
func Open(ctx context.Context, config broker.Config) (_ *Pipeline, err error) {
	p := &Pipeline{}
	if p.NATS, err = broker.DialNATS(ctx, config); err != nil {
		return nil, err
	}
	if p.store, err = state.Open(ctx, p.NATS.JetStream, p.NATS.Name); err == nil {
		p.replays, err = p.NATS.Replays(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// dialKafka connects a pipeline that has only NATS to the topics that it reads.
func (p *Pipeline) dialKafka(ctx context.Context) (err error) {
	if p.Kafka == nil {
		config := p.NATS.Config
		config.TripsTopic, config.FaresTopic = p.store.Layout.Topics[0], p.store.Layout.Topics[1]
		p.Kafka, err = broker.DialKafka(ctx, config)
	}
	return err
}

// Close releases the connections.
func (p *Pipeline) Close() {
	if p.Kafka != nil {
		p.Kafka.Close()
	}
	p.NATS.Close()
}

// shardStatus is what a task stores with its claim.
type shardStatus struct {
	operators.Progress
	Model  string       `json:"model"`
	Paused string       `json:"paused,omitempty"`
	Unused UnusedFields `json:"unused_fields,omitzero"`
	// Worker has stored it, and may have released the shard since.
	Worker string `json:"worker,omitempty"`
	// LastOutput is the shard's last message.
	LastOutput state.StreamPlace `json:"last_output,omitzero"`
}

// Status is the state of a whole pipeline. It counts only what the output
// stream has acknowledged.
type Status struct {
	operators.Ledger
	// Lag is the number of offsets in Kafka that have yet to be read.
	Lag int64 `json:"lag"`
	// Dropped is the number of messages that have gone from the start of the output stream.
	Dropped    uint64               `json:"dropped_messages,omitempty"`
	Remembered operators.Remembered `json:"remembered"`
	Model      string               `json:"model"`
	Accuracy   operators.Accuracies `json:"accuracy"`
	// Recent is the accuracy on the last card rides, whichever models scored them.
	Recent        operators.Accuracy      `json:"recent_accuracy"`
	RecentRejects operators.RecentRejects `json:"recent_rejects"`
	// Unused has those of the records that the shards have read since they last started.
	Unused    UnusedFields    `json:"unused_fields,omitzero"`
	Incidents state.Incidents `json:"incidents"`
	Learner   *state.Learner  `json:"learner"`
	Shards    []Shard         `json:"shards"`
	Replays   []Replay        `json:"replays"`
	Lake      *Lake           `json:"lake"`
	// Sinks has the lake too.
	Sinks []Sink `json:"sinks"`

	tallies []operators.Tally // of every shard
}

// Shard says who runs a shard.
type Shard struct {
	Shard int `json:"shard"`
	// Worker is empty if none is running the shard.
	Worker     string    `json:"worker"`
	Checkpoint time.Time `json:"checkpoint,omitzero"`
	// StateBytes is the size of that checkpoint, and UploadedBytes the part that the one before did not have.
	StateBytes    int `json:"state_bytes"`
	UploadedBytes int `json:"uploaded_bytes"`
	// Paused says what the shard is not reading, and why.
	Paused string `json:"paused,omitempty"`

	lastOutput state.StreamPlace
}

// Status reads the pipeline's status.
func (p *Pipeline) Status(ctx context.Context) (*Status, error) {
	status, err := p.Counts(ctx)
	if err != nil {
		return nil, err
	}
	replays, err := p.replays.List(ctx)
	status.Replays = []Replay{}
	for _, replay := range replays {
		status.Replays = append(status.Replays, Replay{replay, status.ridesOf(&replay)})
	}
	return status, err
}

// Counts is the status without its replays, and is cheap enough to ask for every second.
func (p *Pipeline) Counts(ctx context.Context) (*Status, error) {
	status, progress, err := p.shards(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.addSinks(ctx, status); err != nil {
		return nil, err
	}
	if learner, err := p.store.Learner(ctx); err != nil {
		return nil, err
	} else if learner.Learns != "" {
		status.Learner = &learner
	}
	if status.Incidents, err = p.store.Incidents(ctx); err != nil {
		return nil, err
	}
	extent, err := p.NATS.Describe(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	status.Dropped = max(extent.First, 1) - 1
	ends, err := p.stableEnds(ctx)
	if err != nil {
		return nil, err
	}
	if topics := p.Topics(); topics[0] == topics[1] { // whose partitions each have two lanes
		ends = slices.DeleteFunc(ends, func(end event.Position) bool { return end.Side == event.Trips })
	}
	status.Lag = unread(progress.Offsets, ends)
	return status, nil
}

func (p *Pipeline) stableEnds(ctx context.Context) (ends []event.Position, err error) {
	if p.StoredEnds == nil {
		if err := p.dialKafka(ctx); err != nil {
			return nil, err
		}
		return p.Kafka.StableEnds(ctx)
	}
	for _, side := range event.Sides {
		stored, err := p.StoredEnds(p.Topics()[side])
		if err != nil {
			return nil, err
		}
		for partition, end := range stored {
			ends = append(ends, event.Position{Lane: event.Lane{Side: side, Partition: partition}, Offset: end})
		}
	}
	return ends, nil
}

// shards adds up what each shard has stored.
func (p *Pipeline) shards(ctx context.Context) (*Status, operators.Progress, error) {
	status := &Status{Accuracy: operators.Accuracies{}}
	all := operators.Progress{Replaying: map[event.ReplayID]int{}}
	var latest time.Time
	for number := range p.store.Layout.Shards {
		record, err := p.store.Shard(ctx, number)
		var stored shardStatus
		if err == nil && record.Status != nil {
			err = json.Unmarshal(record.Status, &stored)
		}
		if err != nil {
			return nil, all, fmt.Errorf("reading the status of shard %d: %w", number, err)
		}
		shard := Shard{Shard: number, Paused: stored.Paused, lastOutput: stored.LastOutput}
		if stored.StateFull {
			shard.Paused = cmp.Or(shard.Paused, stateIsFull)
		}
		shard.Worker = workerOf(record)
		if len(record.Checkpoints) > 0 {
			newest := record.Checkpoints[0]
			shard.Checkpoint, shard.StateBytes, shard.UploadedBytes = newest.Taken, newest.Bytes(), newest.Uploaded
			if newest.Stream != shard.lastOutput.Stream || newest.LastOutput > shard.lastOutput.Sequence {
				shard.lastOutput = state.StreamPlace{Stream: newest.Stream, Sequence: newest.LastOutput}
			}
		}
		status.Shards = append(status.Shards, shard)
		if stored.Model != "" && record.Renewed.After(latest) {
			status.Model, latest = stored.Model, record.Renewed
		}
		status.Add(stored.Ledger)
		for _, side := range event.Sides {
			status.Unused.add(side, *stored.Unused.Side(side))
		}
		status.Remembered.Add(stored.Remembered)
		status.tallies = append(status.tallies, stored.Tallies...)
		status.Recent.Add(stored.Recent)
		status.RecentRejects.Add(stored.Rejects)
		for _, accuracy := range stored.Accuracy {
			status.Accuracy.Add(accuracy)
		}
		all.Offsets = append(all.Offsets, stored.Offsets...)
		for replay, halves := range stored.Replaying {
			all.Replaying[replay] += halves
		}
	}
	all.Offsets = append(all.Offsets, p.store.Layout.Starts.Positions()...)
	return status, all, nil
}

// workerOf returns the worker that is running a shard, or "" if none is.
func workerOf(record state.Shard) string {
	if time.Since(record.Renewed) >= 6*state.Heartbeat {
		return ""
	}
	return record.Owner
}

// unread counts the offsets before ends. The first position of a lane in read counts.
func unread(read, ends []event.Position) (count int64) {
	for _, end := range ends {
		count += max(0, end.Offset-max(0, event.OffsetOf(read, end.Lane)))
	}
	return count
}

// Topics returns the topics that the pipeline reads.
func (p *Pipeline) Topics() [2]string { return p.store.Layout.Topics }

// HasForgotten reports whether a driver's rides have ever been removed.
func (p *Pipeline) HasForgotten() bool { return p.store.Layout.Erased != state.StreamPlace{} }

// Reading returns the pipeline's time zone, and what it joins on.
func (p *Pipeline) Reading(ctx context.Context) (timeZone string, joinOn decode.JoinKey, err error) {
	identity, err := p.store.Identity(ctx)
	return cmp.Or(identity.TimeZone, event.NewYork), identity.JoinOn, err
}

// Mapped reports whether the pipeline needs a pipeline file, or --times, to read its topics.
func (p *Pipeline) Mapped(ctx context.Context) (bool, error) {
	identity, err := p.store.Identity(ctx)
	return identity.Mapping != "", err
}

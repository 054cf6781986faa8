package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/retention"
)

func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.Code == http.StatusServiceUnavailable {
		return !broker.IsStorageFull(err)
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, broker.ErrNoLeader) || errors.Is(err, state.ErrChanged) || broker.IsRetriable(err)
}

// setUp makes the pipeline, or checks that it is the one that was made, and builds the worker's parts.
func (w *Worker) setUp(ctx context.Context) error {
	if w.config.Lake != "" {
		if err := lake.CheckPath(w.config.Lake); err != nil {
			return err
		}
	}
	if err := w.makeStateDir(); err != nil {
		return err
	}
	if err := w.outlog.CheckServer(ctx); err != nil {
		return err
	}
	if err := state.CheckNotDeleting(ctx, w.NATS.JetStream, w.NATS.Name); err != nil {
		return err
	}
	// The group is read before the state. A pipeline stores its id in them the other way round.
	groupOwner, err := w.groupOwner(ctx)
	if err != nil {
		return err
	}
	if err := w.openState(ctx, groupOwner); err != nil {
		return err
	}
	if w.replays, err = w.NATS.Replays(ctx); err != nil {
		return err
	}
	w.config.Join.Shards, w.config.Join.OneTopic = w.store.Layout.Shards, w.Kafka.OneTopic()
	w.guard = &guard{
		kafka: w.Kafka, outlog: w.outlog, store: w.store, replays: w.replays, config: &w.config, log: w.config.Log,
		repartitioned: make(chan struct{}, 1),
	}
	makeTopics := func(ctx context.Context) error {
		_, err := w.awaitTopics(ctx)
		return err
	}
	if err := w.guard.admit(ctx, groupOwner.PipelineID, makeTopics); err != nil {
		return err
	}
	if err := w.Kafka.KeepTopicNotes(ctx); err != nil {
		return err
	}
	if err := w.followModels(ctx); err != nil {
		return err
	}
	if err := w.setUpRetention(ctx); err != nil {
		return err
	}
	if err := w.capState(ctx); err != nil {
		return err
	}
	w.makeFeeds()
	return nil
}

// capState gives each shard its share of what the state may take.
func (w *Worker) capState(ctx context.Context) error {
	wanted := w.config.Join.MaxStateBytes
	if wanted == 0 {
		return nil
	}
	most, err := w.NATS.StateCapWithin(ctx, wanted)
	if err != nil {
		return err
	}
	if most < wanted {
		w.config.Log.Debug("NATS has less storage than --max-state-size needs, so the state is kept smaller",
			"size", humanize.IBytes(uint64(most)))
	}
	w.config.Join.MaxStateBytes = most / int64(w.store.Layout.Shards)
	return nil
}

func (w *Worker) groupOwner(ctx context.Context) (broker.GroupOwner, error) {
	counts, err := w.Kafka.PartitionCounts(ctx)
	if err != nil || counts == [2]int{} {
		return broker.GroupOwner{}, err
	}
	return w.Kafka.GroupOwner(ctx, counts)
}

// openState opens the pipeline's state, and makes it if there is none.
func (w *Worker) openState(ctx context.Context, group broker.GroupOwner) (err error) {
	want := state.Layout{Topics: [2]string{w.Kafka.TripsTopic, w.Kafka.FaresTopic}, Shards: max(w.config.Shards, 1)}
	if w.store, err = state.Open(ctx, w.NATS.JetStream, w.NATS.Name); errors.Is(err, state.ErrNoPipeline) {
		if group.Used && !slices.Contains(w.config.Accept, ForeignGroup) {
			return foreignGroup(w.NATS.Name)
		}
		w.store, err = w.makePipeline(ctx, want)
	}
	if err != nil {
		return err
	}
	if err := w.store.CheckUnlocked(ctx); err != nil {
		return err
	}
	switch made := w.store.Layout; {
	case made.Topics != want.Topics:
		return fmt.Errorf("the pipeline %q reads %s and %s: name those topics, or start another pipeline with --name",
			w.NATS.Name, made.Topics[0], made.Topics[1])
	case w.config.Shards != 0 && made.Shards != want.Shards:
		return fmt.Errorf("the pipeline %q has --shards %d: leave the flag out, or stop its workers and run "+
			`"tipstream pipeline reshard --shards %d"`, w.NATS.Name, made.Shards, want.Shards)
	}
	return nil
}

func (w *Worker) makePipeline(ctx context.Context, layout state.Layout) (*state.Store, error) {
	if _, err := w.outlog.Ensure(ctx); err != nil {
		return nil, err
	}
	counts, err := w.awaitTopics(ctx)
	if err != nil {
		return nil, err
	}
	if layout.Shards > 1 {
		layout.Partitions = counts[event.Trips]
	}
	if err := checkPartitions(layout, counts); err != nil {
		return nil, err
	}
	if layout.Starts, err = w.starts(ctx); err != nil {
		return nil, err
	}
	return state.Create(ctx, w.NATS.JetStream, w.NATS.Name, layout)
}

func (w *Worker) followModels(ctx context.Context) error {
	if w.config.Model != nil {
		return nil
	}
	models, err := registry.Open(ctx, w.NATS.JetStream, w.NATS.Name)
	if err != nil {
		return err
	}
	w.models = &modelFollower{registry: models, model: &w.model, log: w.config.Log}
	return w.models.check(ctx)
}

func (w *Worker) setUpRetention(ctx context.Context) (err error) {
	w.trimmer = w.newTrimmer()
	w.retention = &retention.Keeper{
		Stream: w.outlog, Input: w.config.Input, Needs: w.needs, Drops: w.leads.Load, Log: w.config.Log,
		Trimmer: w.trimmer,
	}
	if wanted := w.config.MaxStreamBytes; wanted > 0 {
		if w.retention.MaxBytes, err = w.NATS.StreamCapWithin(ctx, wanted); err != nil {
			return err
		}
		if w.retention.MaxBytes < wanted {
			w.config.Log.Info("NATS has less storage than --max-stream-size needs, so the stream is kept smaller",
				"size", humanize.IBytes(uint64(w.retention.MaxBytes)))
		}
	}
	return w.retention.Check(ctx)
}

func (w *Worker) awaitTopics(ctx context.Context) ([2]int, error) {
	failure := trouble.Log{Logger: w.config.Log}
	for {
		counts, err := w.Kafka.EnsureTopics(ctx)
		if !errors.Is(err, broker.ErrNoTopic) {
			return counts, err
		}
		failure.Report("waiting for the topics", err)
		if err := broker.Pause(ctx, 500*time.Millisecond); err != nil {
			return counts, err
		}
	}
}

func (w *Worker) starts(ctx context.Context) (state.Offsets, error) {
	starts, errStarts := w.Kafka.Starts(ctx)
	ends, errEnds := w.Kafka.StableEnds(ctx)
	for i := range starts {
		if end := event.OffsetOf(ends, starts[i].Lane); w.config.Start == Latest {
			starts[i].Offset = end
		} else {
			starts[i].Offset = max(starts[i].Offset, min(w.config.Start, end))
		}
	}
	return state.OffsetsOf(starts), cmp.Or(errStarts, errEnds)
}

// checkPartitions refuses topics that would part the halves of a ride.
func checkPartitions(layout state.Layout, counts [2]int) error {
	switch trips, fares := counts[event.Trips], counts[event.Fares]; {
	case layout.Shards == 1:
		return nil
	case trips != fares:
		return fmt.Errorf("%s has %d partitions and %s has %d, but %d shards need both partitioned alike: "+
			"make them equal, or use --shards 1",
			layout.Topics[0], trips, layout.Topics[1], fares, layout.Shards)
	case trips < layout.Shards:
		return fmt.Errorf("%d shards need as many partitions, but the topics have %d: add partitions, or use fewer --shards",
			layout.Shards, trips)
	case trips != layout.Partitions:
		return fmt.Errorf("the topics have grown from %d partitions to %d, which moves medallions between shards: "+
			`stop the workers, run "tipstream pipeline reshard --shards 1", and let one catch up before you reshard again`,
			layout.Partitions, trips)
	}
	return nil
}

package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

// setUp makes the pipeline, or checks that it is the one that was made.
func (w *Worker) setUp(ctx context.Context) error {
	if err := w.NATS.EnsureStream(ctx); err != nil {
		return err
	}
	want := state.Layout{Topics: [2]string{w.Kafka.TripsTopic, w.Kafka.FaresTopic}, Shards: max(w.config.Shards, 1)}
	counts, err := w.awaitTopics(ctx)
	if err != nil {
		return err
	}
	if w.store, err = state.Open(ctx, w.NATS.JetStream, w.NATS.Name); errors.Is(err, state.ErrNoPipeline) {
		if want.Shards > 1 {
			want.Partitions = counts[event.Trips]
		}
		if err := checkPartitions(want, counts); err != nil {
			return err
		}
		if want.Starts, err = w.starts(ctx); err != nil {
			return err
		}
		w.store, err = state.Create(ctx, w.NATS.JetStream, w.NATS.Name, w.NATS.Replicas(ctx), want)
	}
	if err != nil {
		return err
	}
	switch made := w.store.Layout; {
	case made.Topics != want.Topics:
		return fmt.Errorf("the pipeline %q reads %s and %s: name those topics, or start another pipeline with --name", w.NATS.Name, made.Topics[0], made.Topics[1])
	case w.config.Shards != 0 && made.Shards != want.Shards:
		return fmt.Errorf("the pipeline %q was made with --shards %d: leave the flag out, or start another pipeline with --name", w.NATS.Name, made.Shards)
	}
	if w.replays, err = w.NATS.Replays(ctx); err != nil {
		return err
	}
	if w.config.Model == nil {
		w.models = &modelFollower{model: &w.model, log: w.config.Log}
		if w.models.registry, err = registry.Open(ctx, w.NATS.JetStream, w.NATS.Name, w.NATS.Replicas(ctx)); err != nil {
			return err
		}
		if err := w.models.check(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(checkPartitions(w.store.Layout, counts), w.room.check(ctx))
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
	return offsetsOf(starts), cmp.Or(errStarts, errEnds)
}

// checkPartitions refuses topics that would part the halves of a ride.
func checkPartitions(layout state.Layout, counts [2]int) error {
	switch trips, fares := counts[event.Trips], counts[event.Fares]; {
	case layout.Shards == 1:
		return nil
	case trips != fares:
		return fmt.Errorf("%s has %d partitions and %s has %d, but %d shards need both partitioned alike: make them equal, or use --shards 1",
			layout.Topics[0], trips, layout.Topics[1], fares, layout.Shards)
	case trips < layout.Shards:
		return fmt.Errorf("%d shards need as many partitions, but the topics have %d: add partitions, or use fewer --shards", layout.Shards, trips)
	case trips != layout.Partitions:
		return fmt.Errorf("the topics have grown from %d partitions to %d, which moves medallions between shards: start another pipeline with --name", layout.Partitions, trips)
	}
	return nil
}

// setUpPatiently waits out the election of a leader in NATS's cluster.
func (w *Worker) setUpPatiently(ctx context.Context) error {
	for started := time.Now(); ; {
		err := w.setUp(ctx)
		var refusal *jetstream.APIError
		electing := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, broker.ErrNoLeader) || errors.As(err, &refusal) && refusal.Code == 503
		if !electing || time.Since(started) > time.Minute || broker.Pause(ctx, time.Second) != nil {
			return err
		}
	}
}

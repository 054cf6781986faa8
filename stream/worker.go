// Package stream runs the pipeline between Kafka and NATS.
//
// A [Worker] is one member of the pipeline's consumer group. For each shard that
// the group gives it, it runs a task: fetchers feed an [operators.Pipeline],
// whose outputs go to JetStream, followed by checkpoints.
package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/learner"
	"github.com/tipstream/tipstream/stream/outlog"
	"github.com/tipstream/tipstream/stream/retention"
)

// Worker processes the shards that the consumer group gives it. It is also a view of the whole pipeline.
type Worker struct {
	*Pipeline
	config Config
	name   string
	// temporaryDir is the state's folder, if the worker has made one up.
	temporaryDir string

	outlog    outlog.Log
	guard     *guard
	retention *retention.Keeper
	trimmer   *retention.Trimmer
	feeds     []*feed
	model     atomic.Pointer[model.Model]
	models    *modelFollower // nil if the model is fixed
	activity  activity
	// lakeCommitted gets a value when one of the worker's shards has landed rides.
	lakeCommitted chan struct{}

	// leads is set while the worker has shard 0, whose owner also compacts the lake, runs the
	// learner, and drops old output.
	leads atomic.Bool
	// unready counts the tasks that are not running, or is 1 between terms.
	unready atomic.Int32
}

// NewWorker connects to the brokers. It makes the pipeline if it is new, and otherwise checks
// that its surroundings are still the same.
func NewWorker(ctx context.Context, config Config) (*Worker, error) {
	if config.Shards > 1 {
		const fewest = 4
		partitions := (fewest + config.Shards - 1) / config.Shards * config.Shards
		config.Brokers.Partitions = cmp.Or(config.Brokers.Partitions, partitions)
	}
	if config.Model != nil {
		config.Learn.Teaching = model.TeachNone
	}
	pipeline, err := dial(ctx, config.Brokers)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only a label
	w := &Worker{Pipeline: pipeline, config: config, outlog: outlog.Log{NATS: pipeline.NATS}}
	w.name = fmt.Sprintf("%s-%d-%.4s", host, os.Getpid(), strings.ToLower(rand.Text()))
	w.lakeCommitted = make(chan struct{}, 1)
	w.unready.Store(1)
	w.model.Store(cmp.Or(config.Model, model.Builtin()))
	if err := Patiently(ctx, w.setUp); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close releases the connections. Call it after Run has returned.
func (w *Worker) Close() {
	w.Pipeline.Close()
	_ = os.RemoveAll(w.temporaryDir) // It is only a cache.
}

// Name returns what the status calls the worker.
func (w *Worker) Name() string { return w.name }

// Atlas returns the worker's reference data.
func (w *Worker) Atlas() *atlas.Atlas { return w.config.Atlas }

// NewDecoder returns a reader of rides that are only to be scored.
func (w *Worker) NewDecoder() *decode.Decoder {
	topic := w.config.forOurs(event.Trips)
	topic.Keep = slices.Concat(topic.Keep, w.config.Topics[event.Fares].Keep)
	return topic.NewDecoder(decode.OfQuestions)
}

// Ready reports whether the worker has recovered all the shards that it was given.
func (w *Worker) Ready() bool { return w.unready.Load() == 0 }

// Run works until ctx ends. Then it waits for its output to be acknowledged, takes a checkpoint,
// hands its shards over and brings the sinks up to date. It rides out failures of the brokers,
// and returns an error only where a person has to act.
func (w *Worker) Run(ctx context.Context) error {
	upkeep, learning := duty{run: w.maintainLake}, duty{run: w.learn}
	err := w.runTerms(ctx, func(term *broker.Term) {
		leads := term.Shards[0] != nil
		w.leads.Store(leads)
		upkeep.set(ctx, leads)
		learning.set(ctx, leads)
		for _, f := range w.feeds {
			f.duty.set(ctx, term.Shards[f.shard] != nil)
		}
	})
	learnerErr := learning.finish()
	sinkErr := w.finishFeeds()
	upkeepErr := upkeep.finish() // after the last commits
	if err == nil {
		w.trimOnceMore(context.WithoutCancel(ctx))
	}
	return cmp.Or(err, learnerErr, sinkErr, upkeepErr)
}

// runTerms takes part in the group, and has the worker take up its duties at the start of each term.
func (w *Worker) runTerms(ctx context.Context, takeUpDuties func(*broker.Term)) error {
	group := w.Kafka.NewGroup(w.store.Layout.Shards, w.guard.identity().Pipeline)
	defer group.Leave()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	helpers.Go(func() { stop(w.guard.watch(ctx)) })
	helpers.Go(func() { w.retention.Run(ctx) })
	helpers.Go(func() { w.trimmer.Run(ctx) })
	if w.models != nil {
		helpers.Go(func() { w.models.run(ctx) })
	}

	failure := trouble.Log{Logger: w.config.Log, Patience: electionTime}
	for ctx.Err() == nil {
		term, err := group.NextTerm(ctx)
		if err != nil {
			if broker.Pause(ctx, 250*time.Millisecond) == nil {
				failure.Report("waiting for Kafka's consumer group", err)
			}
			continue
		}
		failure.Clear("joined Kafka's consumer group")
		takeUpDuties(term)
		if err := term.Serve(ctx, func(ctx context.Context) error { return w.serve(ctx, term) }); err != nil {
			return err
		}
	}
	if cause := context.Cause(ctx); isFatal(cause) {
		return cause
	}
	return nil
}

// serve runs the tasks of one term. It ends the term if the topics gain partitions.
func (w *Worker) serve(ctx context.Context, term *broker.Term) error {
	w.unready.Store(int32(len(term.Shards)))
	defer w.unready.Store(1)
	if len(term.Shards) == 0 {
		w.config.Log.Info("standing by: other workers have every shard")
	}
	ctx, endTerm := context.WithCancel(ctx)
	defer endTerm()
	tasks, ctx := errgroup.WithContext(ctx)
	for shard := range term.Shards {
		tasks.Go(func() error { return w.keepRunning(ctx, term, shard) })
	}
	select {
	case <-w.guard.repartitioned:
		endTerm()
	case <-ctx.Done():
	}
	return tasks.Wait()
}

// keepRunning starts a task again whenever it fails. A task never retries a
// write, whose fate is unknown: recovery finds out what is in the stream.
func (w *Worker) keepRunning(ctx context.Context, term *broker.Term, shard int) error {
	log := w.config.Log.With("shard", shard)
	failure := trouble.Log{Logger: log}
	refusals := 0
	var disk hindrance
	for {
		t := w.newTask(term, shard, &disk)
		ran, started := false, time.Now()
		err := t.run(ctx, func() {
			ran = true
			w.unready.Add(-1)
			failure.Clear("running again")
		})
		if ran {
			w.unready.Add(1)
		}
		if err == nil || isFatal(err) {
			return err
		}
		if ctx.Err() != nil {
			log.Warn("stopped without a last checkpoint; the next start recovers from the one before", "cause", err)
			return nil
		}
		// Retention has had these few seconds to make room.
		const mostRefusals = 10
		if refusals++; !broker.IsStorageFull(err) || time.Since(started) > time.Minute {
			refusals = 0
		} else if refusals == mostRefusals {
			return fmt.Errorf("NATS has no storage left for this pipeline (%w): give JetStream more, and "+
				"keep --max-stream-size and --max-state-size well within it; nothing is lost", err)
		}
		failure.Report("starting again from the last checkpoint", err)
		if broker.Pause(ctx, time.Second) != nil {
			return nil
		}
	}
}

func (w *Worker) newTask(term *broker.Term, shard int, disk *hindrance) *task {
	log := w.config.Log.With("shard", shard)
	return &task{
		shard: shard, owner: w.name, term: term, config: &w.config, log: log,
		nats: w.NATS, outlog: w.outlog, store: w.store, replays: w.replays,
		input: &input{
			kafka: w.Kafka, layout: w.store.Layout, shard: shard, lanes: term.Shards[shard], guard: w.guard,
			skipDeleted: w.config.SkipDeleted, log: log,
			config: &w.config, registry: &hindrance{}, unused: &unusedFields{log: log},
		},
		guard: w.guard, retention: w.retention, handovers: w.handovers(shard), model: w.Model, activity: &w.activity,
		disk: disk,
	}
}

// learn runs the learner until ctx ends.
func (w *Worker) learn(ctx context.Context) error {
	l := learner.Learner{NATS: w.NATS, Store: w.store, Policy: w.config.Learn, Busy: w.activity.busy, Log: w.config.Log}
	if w.models != nil {
		l.Registry = w.models.registry
	}
	l.Run(ctx)
	return nil
}

// fatalError is one that trying again cannot mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func isFatal(err error) bool {
	_, fatal := errors.AsType[fatalError](err)
	_, mismatch := errors.AsType[*MismatchError](err)
	return fatal || mismatch
}

// electionTime covers the moments for which a healthy Kafka has no leader.
const electionTime = 3 * time.Second

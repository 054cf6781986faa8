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
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

// Config sets up a [Worker].
type Config struct {
	Brokers broker.Config
	Join    operators.Config
	// Shards is fixed when the pipeline is made. Zero means as it was made, or 1.
	Shards int
	// CheckpointEvery bounds the work that is done again after a crash.
	CheckpointEvery time.Duration
	// SkipDeleted goes on from the oldest record there is when Kafka no longer has
	// the next one. Without it the worker stops, since rides have been lost.
	SkipDeleted bool
	// Start says where a new pipeline begins in each partition: at the oldest record
	// if it is Earliest, after the newest if it is Latest, or else at that offset.
	Start int64
	// MaxStreamBytes, unless 0, caps the output stream.
	MaxStreamBytes int64
	// Input, if set, is a Kafka that the worker keeps within a cap of its own.
	Input Input
	// Model, if set, serves whatever is promoted or learned.
	Model *model.Model
	// Learn chooses the settled rides that teach the model.
	Learn model.Policy
	// Atlas is the reference data.
	Atlas *atlas.Atlas
	// Lake is the folder of the lake, or "" for none, and LakeEvery the time
	// between its commits.
	Lake      string
	LakeEvery time.Duration
	Log       *slog.Logger
}

// Where a new pipeline can start.
const (
	Earliest = -2
	Latest   = -1
)

// Defaults returns the settings of "tipstream run".
func Defaults() Config {
	return Config{
		Start: Earliest, MaxStreamBytes: 16 << 30, Join: operators.Defaults(), CheckpointEvery: 10 * time.Second,
		Learn: model.Policy{Teaching: model.TeachLive}, Atlas: &atlas.Atlas{}, LakeEvery: time.Minute, Log: slog.Default(),
	}
}

// Worker processes the shards that the consumer group gives it.
type Worker struct {
	*Pipeline
	config    Config
	name      string
	model     atomic.Pointer[model.Model]
	models    *modelFollower // nil if the model is fixed
	lake      *lakeWriter    // while it owns shard 0
	lakeOwner atomic.Bool
	handover  chan handed // nil unless there is a lake and one shard
	room      *room
	latencies latencyLog
	// stopLearner is set while the worker runs the learner.
	stopLearner func()
	// lastBacklog is when a task was last behind, in Unix milliseconds.
	lastBacklog atomic.Int64
	// unready counts the tasks that are not running, or is 1 between terms.
	unready atomic.Int32
}

// NewWorker connects to the brokers, and makes the pipeline if it is new.
func NewWorker(ctx context.Context, config Config) (*Worker, error) {
	if config.Shards > 1 {
		const fewest = 4
		config.Brokers.Partitions = cmp.Or(config.Brokers.Partitions, (fewest+config.Shards-1)/config.Shards*config.Shards)
	}
	pipeline, err := dial(ctx, config.Brokers)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only a label
	w := &Worker{Pipeline: pipeline, config: config, name: fmt.Sprintf("%s-%d-%.4s", host, os.Getpid(), strings.ToLower(rand.Text()))}
	w.room = &room{Worker: w}
	if config.Model != nil {
		w.config.Learn.Teaching = model.TeachNone
	}
	w.unready.Store(1)
	w.model.Store(cmp.Or(config.Model, model.Builtin()))
	if err := w.setUpPatiently(ctx); err != nil {
		w.Close()
		return nil, err
	}
	w.config.Join.Shards = w.store.Layout.Shards
	if w.config.Join.Shards == 1 && config.Lake != "" {
		w.handover = make(chan handed, handoverRides)
	}
	return w, nil
}

// Run works until ctx ends, then waits for its output to be acknowledged, takes
// a checkpoint, hands its shards over and brings the lake up to date. It rides out failures of the brokers,
// and returns an error only where a person has to act.
func (w *Worker) Run(ctx context.Context) (err error) {
	defer func() {
		if stopped := w.followLake(ctx, false); stopped != nil {
			err = cmp.Or(err, <-stopped)
		}
	}()
	group, err := w.Kafka.JoinGroup(w.store.Layout.Shards)
	if err != nil {
		return err
	}
	defer group.Leave()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer w.followLearner(ctx, false)
	helpers.Go(func() { w.room.run(ctx) })
	if w.models != nil {
		helpers.Go(func() { w.models.run(ctx) })
	}
	failure := trouble.Log{Logger: w.config.Log, Patience: patience}
	for ctx.Err() == nil {
		term, err := group.NextTerm(ctx)
		if err != nil {
			if ctx.Err() == nil {
				failure.Report("waiting for Kafka's consumer group", err)
			}
			continue
		}
		failure.Clear("joined Kafka's consumer group")
		w.followLake(ctx, term.Shards[0] != nil)
		w.followLearner(ctx, term.Shards[0] != nil)
		if err := term.Serve(ctx, func(ctx context.Context) error { return w.serve(ctx, term) }); err != nil {
			return err
		}
	}
	return nil
}

// Name returns what the status calls the worker.
func (w *Worker) Name() string { return w.name }

// Atlas returns the worker's reference data.
func (w *Worker) Atlas() *atlas.Atlas { return w.config.Atlas }

// Ready reports whether the worker has recovered all the shards that it was given.
func (w *Worker) Ready() bool { return w.unready.Load() == 0 }

// serve runs the tasks of one term.
func (w *Worker) serve(ctx context.Context, term *broker.Term) error {
	w.unready.Store(int32(len(term.Shards)))
	defer w.unready.Store(1)
	if len(term.Shards) == 0 {
		w.config.Log.Info("standing by: other workers have every shard")
		<-ctx.Done()
		return nil
	}
	tasks, ctx := errgroup.WithContext(ctx)
	for shard := range term.Shards {
		tasks.Go(func() error { return w.keepRunning(ctx, term, shard) })
	}
	return tasks.Wait()
}

// keepRunning starts a task again whenever it fails. A task never retries a
// write, whose fate is unknown: recovery finds out what is in the stream.
func (w *Worker) keepRunning(ctx context.Context, term *broker.Term, shard int) error {
	log := w.config.Log.With("shard", shard)
	failure := trouble.Log{Logger: log}
	for {
		t := &task{Worker: w, term: term, shard: shard, log: log}
		ran := false
		err := t.run(ctx, func() {
			ran = true
			w.unready.Add(-1)
			failure.Clear("running again")
		})
		if ran {
			w.unready.Add(1)
		}
		if _, ok := errors.AsType[fatalError](err); ok || err == nil {
			return err
		}
		if ctx.Err() != nil {
			log.Warn("stopped without a last checkpoint; the next start recovers from the one before", "cause", err)
			return nil
		}
		failure.Report("starting again from the last checkpoint", err)
		if broker.Pause(ctx, time.Second) != nil {
			return nil
		}
	}
}

// fatalError is one that trying again cannot mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// patience covers the moments for which a healthy Kafka has no leader.
const patience = 3 * time.Second

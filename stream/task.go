package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/local"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
	"github.com/tipstream/tipstream/stream/retention"
	"github.com/tipstream/tipstream/stream/sink"
)

const (
	// stepsAtOnce bounds the work between two looks at the lanes, and so a batch of output.
	stepsAtOnce = 512
	// drainTimeout bounds a clean stop, within the group's patience of 30 s.
	drainTimeout = 20 * time.Second
)

// task processes one shard, from its last checkpoint until it is stopped or
// anything fails. Its goroutines form a line, and each waits when the next is
// full:
//
//	fetchers ─records─▶ process ─batches─▶ send ─▶ confirm ─checkpoints─▶ save
//	                                                  ├─ progress ─▶ heartbeat
//	                                                  └─ rides ─▶ the sinks' followers
//
// What keeps each output in the stream once:
//
//   - A checkpoint is stored only after every output before it is acknowledged.
//   - The stream takes output only from the task that last fenced the shard.
//   - A new task fences the shard, and reads back what was published after the
//     checkpoint, before it reads a record.
//
// The rides on its disk are only a cache. If the disk fails, so does the task, and the
// next one fetches from the checkpoint whatever is missing or damaged.
type task struct {
	shard  int
	owner  string // the worker's name
	term   *broker.Term
	config *Config
	log    *slog.Logger

	nats      *broker.NATS
	outlog    outlog.Log
	store     *state.Store
	replays   *broker.Replays
	input     *input
	guard     *guard
	retention *retention.Keeper
	handovers []*sink.Handover
	model     func() *model.Model
	activity  *activity
	disk      *hindrance // outlives the tasks that its failure ends, until one has stored a checkpoint

	connection context.Context // to NATS, as it was when the task began

	// Recovery sets these.
	pipeline *operators.Pipeline
	rides    *local.Store // the pipeline's
	output   *output
}

// run returns nil after a clean stop. It calls started once it has recovered.
func (t *task) run(stop context.Context, started func()) (err error) {
	// NATS may come back without what it had acknowledged, so a task never outlives
	// a connection. Stopping ends only the input, and the rest has a while to finish.
	t.connection = t.nats.Connection()
	connected, abort := t.nats.WhileConnected(context.WithoutCancel(stop))
	defer abort()
	stopAborts := context.AfterFunc(stop, abort)
	defer func() { err = t.close(connected, err) }()
	err = t.recover(connected)
	if !stopAborts() {
		return nil // Nothing has been published, so there is nothing to save.
	} else if err != nil {
		return cmp.Or(context.Cause(connected), err)
	}
	started()

	defer context.AfterFunc(stop, func() { time.AfterFunc(drainTimeout, abort) })()
	line, ctx := errgroup.WithContext(connected)
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	defer context.AfterFunc(stop, stopReading)()

	in := inbox{
		stop:      reading.Done(),
		fetched:   make(chan struct{}, 1),
		ended:     make(chan broker.Replay),
		questions: make(chan *nats.Msg, 64),
		searches:  make(chan search, searchesQueued),
	}
	subjects := []string{reportSubject(t.nats, t.shard), rideSubject(t.nats, t.shard), lookUpSubject(t.nats, t.shard)}
	for _, subject := range subjects {
		questions, err := t.nats.JetStream.Conn().ChanQueueSubscribe(subject, "owner", in.questions)
		if err != nil {
			return err
		}
		defer questions.Unsubscribe() //nolint:errcheck // It fails only if the connection has gone.
	}
	for _, f := range t.input.fetchers {
		line.Go(func() error { return f.run(reading, in.fetched) })
	}
	line.Go(func() error { return t.watchReplays(reading, in.ended) })
	line.Go(func() error { return finishSearches(reading, in.searches) })
	line.Go(func() error { return t.process(ctx, in) })
	line.Go(func() error { return t.output.run(ctx) })
	if err := line.Wait(); err != nil {
		return cmp.Or(context.Cause(connected), err)
	}
	return nil
}

// close releases what a task holds, and returns the error with which it has ended.
func (t *task) close(ctx context.Context, err error) error {
	if t.rides != nil {
		t.rides.Close()
	}
	if t.output == nil {
		return err
	}
	t.output.close()
	if errors.Is(err, local.ErrDisk) {
		t.disk.set(fmt.Sprintf("%v; nothing is lost, and the shard goes on once --state-dir works", err))
		_ = t.output.record.show(ctx, nil) // The log says it too.
	}
	if errors.Is(err, operators.ErrNewer) {
		return fatalError{err}
	}
	return err
}

// inbox is all that can call for the main loop's attention.
type inbox struct {
	stop      <-chan struct{}
	fetched   chan struct{}
	ended     chan broker.Replay
	questions chan *nats.Msg
	searches  chan search // which it passes on
}

var errStreamReplaced = errors.New("the output stream has been deleted or purged")

// process is the task's main loop, and the only user of its pipeline.
func (t *task) process(ctx context.Context, in inbox) error {
	ticks := time.NewTicker(min(t.config.CheckpointEvery, retention.CheckEvery))
	defer ticks.Stop()
	atOnce := make(chan struct{})
	close(atOnce)
	alarms := newAlarms(t.log, t.pipeline.Progress())

	wake, unsaved := atOnce, false
	lastCheckpoint, lastHourly := time.Now(), time.Now()
	for {
		var stopping, saving bool
		select {
		case <-wake:
		case replay := <-in.ended:
			t.pipeline.EndReplay(replay.ID, replay.Offsets)
		case question := <-in.questions:
			t.answer(question, in.searches)
		case <-ticks.C:
			if t.guard.identity().Stream != t.output.streamID {
				return errStreamReplaced
			}
			due := time.Since(lastCheckpoint) >= t.config.CheckpointEvery || t.retention.Urgent()
			saving = due && t.output.canSave()
		case <-in.stop:
			stopping, saving = true, unsaved
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}

		var moved, backlog bool
		if !stopping && !t.retention.Full() {
			moved, backlog = t.advance()
		}
		if err := t.pipeline.Err(); err != nil {
			return err
		}
		unsaved = unsaved || moved
		if saving || time.Since(lastHourly) > hourlyEvery { // A checkpoint does not say which rows have changed.
			moved = t.publishHourly() || moved
			lastHourly = time.Now()
		}
		if !moved && !saving && !stopping {
			wake = in.fetched
			continue
		}

		b := batch{progress: t.pipeline.Progress(), backlog: backlog, last: stopping}
		alarms.check(&b.progress)
		if saving {
			// Only a whole checkpoint takes the place of the one before, which holds the stream back.
			whole := unsaved || t.retention.Trimmer.CheckpointUrgent()
			var err error
			if b.checkpoint, err = t.takeCheckpoint(whole); err != nil {
				return err
			}
			unsaved, lastCheckpoint = false, time.Now()
		}
		if err := t.output.publish(ctx, b); err != nil || stopping {
			return err
		}
		wake = atOnce
	}
}

func (t *task) answer(question *nats.Msg, searches chan<- search) {
	switch question.Subject {
	case rideSubject(t.nats, t.shard):
		t.beginSearch(question, searches)
	case lookUpSubject(t.nats, t.shard):
		t.answerLookUp(question)
	default:
		t.answerReport(question)
	}
}

// advance takes some steps, and reports whether anything moved and whether more is waiting.
func (t *task) advance() (moved, backlog bool) {
	fedBefore := t.input.feed(t.pipeline)
	t.pipeline.Model = t.model()
	steps := t.pipeline.Advance(stepsAtOnce, t.output.add)
	backlog = t.pipeline.Behind()
	if backlog && steps == stepsAtOnce {
		t.activity.sawBacklog()
	}
	fedAfter := t.input.feed(t.pipeline) // A lane may have come to want records that are ready.
	return fedBefore || steps > 0 || fedAfter, backlog
}

// watchReplays passes on the replays that have sent all of both sides.
func (t *task) watchReplays(ctx context.Context, ended chan<- broker.Replay) error {
	err := t.replays.Watch(ctx, func(replay broker.Replay) {
		if !replay.Finished.IsZero() && replay.BothSides() {
			select {
			case ended <- replay:
			case <-ctx.Done():
			}
		}
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

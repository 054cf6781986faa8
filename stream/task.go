package stream

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// stepsAtOnce bounds the work between two looks at the lanes and the lease,
	// and so the batch that a frozen worker can publish when it wakes.
	stepsAtOnce = 512
	// drainTimeout bounds a clean stop, within the group's patience of 30 s.
	drainTimeout = 20 * time.Second
)

// task processes one shard, from its last checkpoint until it is stopped or
// anything fails. Its goroutines form a line, and each waits when the next is
// full:
//
//	fetchers ─batches─▶ process ─parcels─▶ confirm ─snapshots─▶ save
//	                                          ├─ progress ─▶ renew
//	                                          └─ rides ─▶ the lake's writer
//
// What keeps each output in the stream once:
//
//   - A checkpoint is stored only after every output before it is acknowledged.
//   - An output is published only within a lease on the shard's claim.
//   - A new owner claims the shard, lets that lease run out, and reads back what
//     was published after the checkpoint, before it reads a record.
type task struct {
	*Worker
	term  *broker.Term
	shard int
	log   *slog.Logger

	claim    *state.Claim
	streamID string
	pipeline *operators.Pipeline
	output   *output
}

// run returns nil after a clean stop. It calls started once it has recovered.
func (t *task) run(stop context.Context, started func()) error {
	// NATS may come back without what it had acknowledged, so a task never outlives
	// a connection. Stopping ends only the input, and the rest has a while to finish.
	ctx, abort := t.NATS.WhileConnected(context.WithoutCancel(stop))
	defer abort()
	stopAborts := context.AfterFunc(stop, abort)
	fetchers, err := t.recover(ctx)
	if !stopAborts() {
		return nil // Nothing has been published, so there is nothing to save.
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer t.output.close()
	started()

	defer context.AfterFunc(stop, func() { time.AfterFunc(drainTimeout, abort) })()
	connected := ctx
	line, ctx := errgroup.WithContext(ctx)
	input, endInput := context.WithCancel(ctx)
	defer endInput()
	defer context.AfterFunc(stop, endInput)()

	in := inbox{stop: input.Done(), fetched: make(chan struct{}, 1), ended: make(chan broker.Replay), questions: make(chan *nats.Msg, 64)}
	questions, err := t.NATS.JetStream.Conn().ChanQueueSubscribe(t.reportSubject(t.shard), "owner", in.questions)
	if err != nil {
		return err
	}
	defer questions.Unsubscribe() //nolint:errcheck // It fails only if the connection has gone.
	for _, f := range fetchers {
		line.Go(func() error { return f.run(input, in.fetched) })
	}
	line.Go(func() error { return t.watchReplays(input, in.ended) })
	line.Go(func() error { return t.process(ctx, fetchers, in) })
	line.Go(func() error { return t.output.run(ctx) })
	if err := line.Wait(); err != nil {
		return cmp.Or(context.Cause(connected), err)
	}
	return nil
}

// inbox is all that can call for the main loop's attention.
type inbox struct {
	stop      <-chan struct{}
	fetched   chan struct{}
	ended     chan broker.Replay
	questions chan *nats.Msg
}

// process is the task's main loop, and the only user of its pipeline.
func (t *task) process(ctx context.Context, fetchers []*fetcher, in inbox) (err error) {
	ticks := time.NewTicker(min(t.config.CheckpointEvery, roomEvery))
	defer ticks.Stop()
	always := make(chan struct{})
	close(always)

	unsaved, saved, reported := false, time.Now(), time.Now()
	for wake := always; ; {
		var stopping, saving bool
		select {
		case <-wake:
		case replay := <-in.ended:
			t.pipeline.EndReplay(replay.ID, replay.Offsets)
		case question := <-in.questions:
			t.answer(question)
		case <-ticks.C:
			saving = t.output.canSave() && (time.Since(saved) >= t.config.CheckpointEvery || t.room.tight.Load())
		case <-in.stop:
			stopping, saving = true, unsaved
		}
		if err := cmp.Or(ctx.Err(), t.output.awaitLease(ctx)); err != nil {
			return err
		}

		var moved, backlog bool
		if !stopping && !t.room.full() {
			moved, backlog = t.advance(fetchers)
		}
		unsaved = unsaved || moved
		if saving || time.Since(reported) > hourlyEvery { // A checkpoint does not say which rows have changed.
			moved, reported = t.publishHourly() || moved, time.Now()
		}
		if wake = in.fetched; !moved && !saving && !stopping {
			continue
		}
		p := parcel{progress: t.pipeline.Progress(), backlog: backlog, checkpoint: saving, last: stopping}
		if saving {
			// An idle shard moves its checkpoint past the others' output, so that it holds none of it up.
			saved = time.Now()
			if unsaved {
				p.snapshot, unsaved = t.pipeline.Snapshot(), false
			} else if p.sequence, err = t.NATS.LastSequence(ctx); err != nil {
				return err
			}
		}
		if err := t.output.seal(ctx, p); err != nil || stopping {
			return err
		}
		wake = always
	}
}

// advance takes some steps, and reports whether anything moved and whether more is waiting.
func (t *task) advance(fetchers []*fetcher) (moved, backlog bool) {
	feed := func() {
		for _, f := range fetchers {
			moved = f.feed(t.pipeline) || moved
		}
	}
	feed()
	t.pipeline.Model = t.Model()
	steps := t.pipeline.Advance(stepsAtOnce, t.output.add)
	moved, backlog = moved || steps > 0, t.pipeline.Behind()
	if backlog && steps == stepsAtOnce {
		t.lastBacklog.Store(time.Now().UnixMilli())
	}
	feed() // A lane may have come to want a batch that is ready.
	return moved, backlog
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

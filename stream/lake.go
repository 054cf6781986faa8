package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// lakeWriter lands settled rides in the lake. It is one more consumer of the
// output stream, and the lake itself says how far it has got. So it can stop or
// fail at any moment. It sets the pace of a backlog, but never holds up live traffic.
type lakeWriter struct {
	*Worker
	stop    context.CancelFunc
	stopped chan error
}

// followLake starts or stops the lake's writer, which belongs to shard 0's owner.
// It outlives a term, so that a rebalance does not wait for it. A writer that is
// stopped lands what is left, and then sends on the channel.
func (w *Worker) followLake(ctx context.Context, owner bool) (stopped <-chan error) {
	w.lakeOwner.Store(owner)
	switch {
	case owner && w.lake == nil && w.config.Lake != "":
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		writer := &lakeWriter{w, stop, make(chan error, 1)}
		go func() { writer.stopped <- writer.run(ctx) }()
		w.lake = writer
	case owner && w.config.Lake == "":
		w.abandonLake(ctx)
	case !owner && w.lake != nil:
		writer := w.lake
		w.lake = nil
		writer.stop()
		return writer.stopped
	}
	return nil
}

// abandonLake says so if the pipeline has a lake, which this worker will not write.
func (w *Worker) abandonLake(ctx context.Context) {
	if status, err := w.store.Lake(ctx); err == nil && status.Path != "" {
		status.Paused = "the worker of shard 0 has --lake off, so the stream drops rides without waiting for the lake"
		w.config.Log.Warn(status.Paused, "lake", status.Path)
		_ = w.store.SetLake(ctx, status) // It has been logged.
	}
}

// run commits at intervals until stop ends, and then lands all that is left.
func (l *lakeWriter) run(stop context.Context) error {
	ctx := context.WithoutCancel(stop)
	failure := trouble.Log{Logger: l.config.Log, Patience: time.Second}
	var table *lake.Table
	for conflicts := 0; ; {
		last := stop.Err() != nil
		var err error
		if table == nil {
			table, err = lake.Open(l.config.Lake, lake.Latest)
		}
		if err == nil {
			err = l.land(ctx, stop, table, !last)
		}
		if conflicts++; errors.Is(err, lake.ErrConflict) && conflicts < 3 {
			continue
		}
		if conflicts = 0; err != nil {
			l.showLake(ctx, func(s *state.Lake) { s.Paused = err.Error() })
		}
		switch {
		case last && err != nil:
			return fmt.Errorf("the lake is behind, and the next run will catch up: %w", err)
		case last:
			return nil
		case err != nil:
			failure.Report("the lake is paused; its rides are safe in the stream", err)
			table = nil
			_ = broker.Pause(stop, min(2*time.Second, l.config.LakeEvery)) // The loop sees a stop.
		default:
			failure.Clear("the lake is being written again")
		}
	}
}

// land makes one commit, of what the stream holds now or, with follow, of what
// it gets within one interval.
func (l *lakeWriter) land(ctx, stop context.Context, table *lake.Table, follow bool) error {
	ctx, cancel := l.NATS.WhileConnected(ctx)
	defer cancel()
	stream, err := l.NATS.Describe(ctx)
	if err != nil {
		return err
	}
	after, err := table.Resume(stream.ID, func(mark lake.Mark) (uint64, error) {
		return l.NATS.Rewind(ctx, broker.Mark(mark))
	})
	if err != nil {
		return err
	}
	if after.Sequence+1 < stream.First {
		l.config.Log.Warn("the stream has dropped messages that this lake never had", "from", after.Sequence+1, "to", stream.First-1)
	}
	l.showLake(ctx, func(s *state.Lake) { s.Sequence, s.Version, s.Rides = after.Sequence, table.Version, table.Rows() })
	reading, enough := context.WithCancel(ctx)
	defer enough()
	if follow {
		go func() { l.awaitInterval(reading, stop); enough() }()
	}
	rides := landing{l.Worker, stream.ID, table.Begin(stream.ID), after}
	defer rides.batch.Abort()
	if follow && l.handover != nil {
		err = rides.receive(reading)
	} else {
		err = rides.read(reading, follow, toTheEnd)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if err := rides.commit(ctx, after); err != nil {
		return err
	}
	// A failure here costs only speed.
	if err := table.Maintain(); err != nil {
		l.config.Log.Warn("the lake could not be tidied", "cause", err)
	}
	l.showLake(ctx, func(s *state.Lake) {
		*s = state.Lake{Sequence: rides.through.Sequence, Version: table.Version, Rides: table.Rows()}
	})
	return nil
}

// awaitInterval returns when a commit is due, or would make room.
func (l *lakeWriter) awaitInterval(ctx, stop context.Context) {
	for started := time.Now(); time.Since(started) < l.config.LakeEvery && ctx.Err() == nil; {
		if broker.Pause(stop, min(roomEvery, l.config.LakeEvery)) != nil || l.room.tight.Load() && time.Since(started) > time.Second {
			return
		}
	}
}

// showLake updates what status says of the lake.
func (l *lakeWriter) showLake(ctx context.Context, change func(*state.Lake)) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	status, err := l.store.Lake(ctx)
	if err == nil {
		change(&status)
		status.Path = l.config.Lake
		err = l.store.SetLake(ctx, status)
	}
	if err != nil {
		l.config.Log.Debug("the lake's status was not stored", "cause", err)
	}
}

package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/stream/broker"
)

// Source is the stream that a follower is to read.
type Source struct {
	ID string
	// Intact is the sequence after which no message may be missing.
	Intact uint64
	// Resharded, unless 0, is the last message from before the pipeline had today's shards. ShardOf
	// says which of those has the rides with an [event.Key.Routing].
	Resharded uint64
	ShardOf   func(routing string) int
}

// Record is the pipeline's own account of where a sink is in one shard's output. Retention and the status go by it.
type Record interface {
	// Mark returns where the sink last was in a stream.
	Mark(ctx context.Context, streamID string) (broker.Mark, error)
	// Begun is told where the sink says that it is, and returns the mark after which it is to go on.
	Begun(ctx context.Context, streamID string, has broker.Mark) (broker.Mark, error)
	// Owned fails unless this worker was the last to claim the shard.
	Owned(context.Context) error
	// Advanced is told that a whole interval has gone well.
	Advanced(ctx context.Context, streamID string, through broker.Mark)
	// Paused is told why it has not.
	Paused(context.Context, error)
}

// Follower keeps one sink up with one shard's output.
type Follower struct {
	// Name is the sink's, for the log.
	Name          string
	Sink          Sink
	Shard, Shards int
	NATS          *broker.NATS
	// Source says which stream the pipeline knows as its own.
	Source func() Source
	// Every is the time between commits, unless Urgent asks for one sooner.
	Every  time.Duration
	Urgent func() bool
	// Handover brings most rides without a read of the stream.
	Handover *Handover
	Record   Record
	Log      *slog.Logger
}

// shortestRead is how long a follower that is behind may read for one commit, however short its interval.
const shortestRead = 2 * time.Second

// Run commits at intervals until stop ends, and then all that is left.
func (f *Follower) Run(stop context.Context) error {
	mostConflicts := 2 + f.Shards // All shards may revise rides in one file, and one wins each round.
	ctx := context.WithoutCancel(stop)
	failure := trouble.Log{Logger: f.Log, Patience: time.Second}
	for conflicts := 0; ; {
		last := stop.Err() != nil
		err := f.commitOnce(ctx, stop, last)
		if conflicts++; errors.Is(err, ErrConflict) && conflicts < mostConflicts {
			continue
		}
		conflicts = 0
		if err != nil {
			f.Record.Paused(ctx, err)
		}
		switch {
		case last && err != nil:
			return fmt.Errorf("%s is behind, and catches up in the next run that can write it: %w", f.Name, err)
		case last:
			return nil
		case err != nil:
			failure.Report(f.Name+" is paused", err)
			_ = broker.Pause(stop, min(2*time.Second, 5*f.Every)) // The loop sees a stop.
		default:
			failure.Clear(f.Name + " is being written again")
		}
	}
}

// commitOnce commits what the shard publishes within one interval or, the last time, what the stream holds now.
func (f *Follower) commitOnce(ctx, stop context.Context, last bool) error {
	ctx, cancel := f.NATS.WhileConnected(ctx)
	defer cancel()
	source, err := f.checkedSource(ctx)
	if err != nil {
		return err
	}
	recorded, err := f.Record.Mark(ctx, source.ID)
	if err != nil {
		return err
	}
	defer f.Sink.End()
	has, err := f.Sink.Begin(ctx, Feed{
		StreamID: source.ID, Shard: f.Shard, Shards: f.Shards, Recorded: recorded,
		Owned:  func() error { return f.Record.Owned(ctx) },
		Rewind: func(mark broker.Mark) (uint64, error) { return f.NATS.Rewind(ctx, mark) },
	})
	if err != nil {
		return err
	}
	after, err := f.Record.Begun(ctx, source.ID, has)
	if err != nil {
		return err
	}

	c := &cursor{
		nats: f.NATS, sink: f.Sink, handover: f.Handover, source: source, shard: f.Shard, shards: f.Shards,
		log: f.Log, enough: ctx, through: after,
	}
	if last {
		err = c.finish(ctx)
	} else {
		err = f.fillInterval(ctx, stop, c)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if c.through == after {
		f.Record.Advanced(ctx, source.ID, after)
		return nil
	}

	// What was read is of this stream only if it has been the same one throughout.
	if now, err := f.checkedSource(ctx); err != nil || now.ID != source.ID {
		return err
	}
	through, err := c.stampedMark(ctx)
	if err != nil {
		return err
	}
	if err := f.Sink.Commit(ctx, through); err != nil {
		return err
	}
	f.Record.Advanced(ctx, source.ID, through)
	return nil
}

// checkedSource fails while the stream is not the one that the pipeline knows.
func (f *Follower) checkedSource(ctx context.Context) (Source, error) {
	source := f.Source()
	extent, err := f.NATS.Describe(ctx)
	if err == nil && extent.ID != source.ID {
		err = errors.New("the stream has been replaced")
	}
	return source, err
}

// fillInterval moves a cursor on until a commit is due.
func (f *Follower) fillInterval(ctx, stop context.Context, c *cursor) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	c.enough = reading
	due, source := make(chan struct{}), c.source
	go func() {
		defer stopReading()
		started := time.Now()
		f.awaitInterval(reading, stop, source)
		close(due)
		_ = broker.Pause(reading, shortestRead-time.Since(started)) // Either way, the reading is over.
	}()
	return c.receive(ctx, due, min(time.Second, f.Every/2+1))
}

// awaitInterval returns when a commit is due or urgent, or the stream has been replaced.
func (f *Follower) awaitInterval(ctx, stop context.Context, source Source) {
	const step = 250 * time.Millisecond
	for started := time.Now(); time.Since(started) < f.Every && ctx.Err() == nil; {
		if broker.Pause(stop, min(step, f.Every)) != nil || f.Urgent() && time.Since(started) > time.Second {
			return
		}
		if f.Source().ID != source.ID {
			return
		}
	}
}

package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/stream/broker"
)

type settledSink interface {
	// Begin starts a batch, and returns the mark after which the stream's rides have yet to be
	// added. It is given the function that says how much of a mark the stream still has.
	Begin(streamID string, rewind func(broker.Mark) (uint64, error)) (broker.Mark, error)
	// Add puts a ride in the batch. The ride is valid only during the call.
	Add(*event.Prediction) error
	// Replace has a ride take the place of the one with its id, which was added in this batch or an
	// earlier one. The sink may lack that one, and after a rewind it may have a later revision.
	Replace(*event.Prediction) error
	// SetAside keeps a message that should have been a ride, for a person to look at.
	SetAside(sequence uint64, message []byte) error
	// Commit stores the batch with the mark that it reaches, or neither.
	Commit(through broker.Mark) error
	// End follows each Begin, and discards what was not committed.
	End()
}

// Source is the stream that a follower is to read.
type Source struct {
	ID string
	// Intact is the sequence after which no message may be missing.
	Intact uint64
}

// Progress is how far a sink has got.
type Progress struct {
	StreamID string
	// Sequence is that of the last message that it has passed for good.
	Sequence uint64
	// Healthy is set after a whole interval has gone well, and not when the sink has only begun one.
	Healthy bool
}

// Follower keeps one sink up with the stream.
type Follower struct {
	// Name is the sink's, for the log.
	Name string
	Sink settledSink
	NATS *broker.NATS
	// Source says which stream the pipeline knows as its own.
	Source func() Source
	// Every is the time between commits, unless Urgent asks for one sooner.
	Every  time.Duration
	Urgent func() bool
	// Handover, if set, brings most rides without a read of the stream.
	Handover *Handover
	// Advanced and Paused are told how the sink is doing.
	Advanced func(context.Context, Progress)
	Paused   func(context.Context, error)
	Log      *slog.Logger
}

// Run commits at intervals until stop ends, and then all that is left.
func (f *Follower) Run(stop context.Context) error {
	const mostConflicts = 3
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
			f.Paused(ctx, err)
		}
		switch {
		case last && err != nil:
			return fmt.Errorf("%s is behind, and the next run will catch up: %w", f.Name, err)
		case last:
			return nil
		case err != nil:
			failure.Report(f.Name+" is paused", err)
			_ = broker.Pause(stop, min(2*time.Second, f.Every)) // The loop sees a stop.
		default:
			failure.Clear(f.Name + " is being written again")
		}
	}
}

// commitOnce commits what the stream gets within one interval or, the last time, what it holds now.
func (f *Follower) commitOnce(ctx, stop context.Context, last bool) error {
	ctx, cancel := f.NATS.WhileConnected(ctx)
	defer cancel()
	source, err := f.checkedSource(ctx)
	if err != nil {
		return err
	}
	defer f.Sink.End()
	after, err := f.Sink.Begin(source.ID, func(mark broker.Mark) (uint64, error) { return f.NATS.Rewind(ctx, mark) })
	if err != nil {
		return err
	}
	f.Advanced(ctx, Progress{StreamID: source.ID, Sequence: after.Sequence})

	reading, enough := context.WithCancel(ctx)
	defer enough()
	if !last {
		go func() {
			defer enough()
			f.awaitInterval(reading, stop, source)
		}()
	}
	c := &cursor{nats: f.NATS, sink: f.Sink, source: source, log: f.Log, through: after}
	if !last && f.Handover != nil {
		err = c.receive(reading, f.Handover, min(time.Second, f.Every/2+1))
	} else {
		err = c.read(reading, !last, toTheEnd)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if c.through == after {
		f.Advanced(ctx, Progress{StreamID: source.ID, Sequence: after.Sequence, Healthy: true})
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
	if err := f.Sink.Commit(through); err != nil {
		return err
	}
	f.Advanced(ctx, Progress{StreamID: source.ID, Sequence: through.Sequence, Healthy: true})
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

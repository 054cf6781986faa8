package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// recover claims the shard and brings a pipeline to where its output ends.
func (t *task) recover(ctx context.Context) (fetchers []*fetcher, err error) {
	if t.claim, err = t.store.Claim(ctx, t.shard, t.name); errors.Is(err, state.ErrNewer) {
		return nil, fatalError{err}
	} else if err != nil {
		return nil, err
	}
	extent, err := t.NATS.Describe(ctx)
	if err != nil {
		return nil, err
	}
	t.streamID = extent.ID
	checkpoint, err := t.restore(ctx, extent)
	if err != nil {
		return nil, err
	}
	sequence, receipts, err := t.readBack(ctx, checkpoint.Sequence)
	if err != nil {
		return nil, err
	}
	known := len(t.pipeline.Progress().Offsets)
	if fetchers, err = t.fetchers(ctx); err != nil {
		return nil, err
	}
	// Receipts are stored at once, since the stream may drop them once they are passed.
	if len(fetchers) > known || receipts > 0 || checkpoint.Stream != extent.ID {
		if err := t.save(ctx, t.pipeline.Snapshot(), t.pipeline.Progress(), sequence); err != nil {
			return nil, err
		}
	}
	if receipts > 0 {
		t.log.Info("recovered", "published_since_checkpoint", receipts)
	}
	t.output, err = newOutput(t, sequence)
	return fetchers, err
}

// save stores a checkpoint of all that the shard has published up to a sequence.
// With no snapshot, the pipeline is as it was at the last one.
func (t *task) save(ctx context.Context, snapshot operators.Snapshot, progress operators.Progress, sequence uint64) error {
	mark, err := t.NATS.MarkAt(ctx, sequence)
	if err != nil {
		return err
	}
	checkpoint := state.Checkpoint{Sequence: sequence, Stream: t.streamID, Stamp: mark.Stamp, Offsets: offsetsOf(progress.Offsets)}
	return t.claim.Save(ctx, checkpoint, snapshot)
}

var errLostTail = errors.New("the stream has lost messages that it covers, as after a power cut; they will be made again")

// restore loads the newest checkpoint that is whole, and whose output is still in
// the stream. If there is none it starts over, provided that nothing was dropped.
func (t *task) restore(ctx context.Context, extent broker.Extent) (state.Checkpoint, error) {
	checkpoints := t.claim.Record().Checkpoints
	for i, checkpoint := range checkpoints {
		if checkpoint.Stream != extent.ID {
			checkpoint.Sequence, checkpoint.Stamp = 0, 0 // Someone has made the stream anew.
		}
		switch err := t.load(ctx, checkpoint); {
		case errors.Is(err, operators.ErrDamaged), errors.Is(err, state.ErrIncomplete), errors.Is(err, errLostTail):
			t.log.Warn("passing over a checkpoint", "taken", checkpoint.Taken.Format(time.DateTime), "cause", err)
		case errors.Is(err, operators.ErrNewer):
			return checkpoint, fatalError{err}
		case err != nil || i == 0:
			return checkpoint, err
		default:
			if checkpoint.Sequence+1 < extent.First {
				t.log.Warn("the stream has dropped output since this checkpoint, which may now be repeated", "from", checkpoint.Sequence+1, "to", extent.First-1)
			}
			return checkpoint, t.claim.Forget(ctx, i)
		}
	}
	if extent.First > 1 && len(checkpoints) > 0 {
		return state.Checkpoint{}, fatalError{fmt.Errorf("no checkpoint of shard %d can be used: restore NATS from a backup, or start another pipeline with --name", t.shard)}
	}
	t.pipeline = operators.NewPipeline(t.config.Join, t.config.Atlas, t.Model())
	return state.Checkpoint{}, t.claim.Forget(ctx, len(checkpoints))
}

func (t *task) load(ctx context.Context, checkpoint state.Checkpoint) error {
	if held, err := t.NATS.Holds(ctx, broker.Mark{Sequence: checkpoint.Sequence, Stamp: checkpoint.Stamp}); !held {
		return cmp.Or(err, errLostTail)
	}
	snapshot := operators.Snapshot{}
	for name, part := range checkpoint.Parts {
		var err error
		if snapshot[name], err = t.store.Load(ctx, part); err != nil {
			return err
		}
	}
	t.pipeline = operators.NewPipeline(t.config.Join, t.config.Atlas, t.Model())
	return t.pipeline.Restore(snapshot)
}

// readBack shows the pipeline what the shard published after a sequence. It
// returns the last sequence that it read, and how many messages were the shard's.
func (t *task) readBack(ctx context.Context, after uint64) (sequence uint64, receipts int, err error) {
	sequence = after
	t.pipeline.Recover(func(yield func(event.Receipt, []byte) bool) {
		for message, readErr := range t.NATS.Read(ctx, broker.Span{After: after}) {
			if err = readErr; err != nil {
				return
			}
			sequence = message.Sequence
			if origin, ok := message.Origin(); ok && origin.Shard == t.shard {
				if receipts++; !yield(origin.Receipt, message.Data) {
					return
				}
			}
		}
	})
	return sequence, receipts, err
}

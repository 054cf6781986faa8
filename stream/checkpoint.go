package stream

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/local"
)

// openCheckpoint restores a new pipeline from a checkpoint, with its rides in a folder.
// The zero checkpoint leaves it empty. The caller must close the store.
func openCheckpoint(
	ctx context.Context, from *state.Store, checkpoint *state.Checkpoint, dir string,
	newPipeline func(operators.Store) *operators.Pipeline,
) (*operators.Pipeline, *local.Store, error) {
	snapshot := operators.Snapshot{}
	for name, part := range checkpoint.Parts {
		var err error
		if snapshot[name], err = from.Load(ctx, part); err != nil {
			return nil, nil, err
		}
	}
	rides, err := from.OpenLocal(ctx, dir, *checkpoint)
	if err != nil {
		return nil, nil, err
	}
	pipeline := newPipeline(rides)
	if checkpoint.Parts == nil {
		return pipeline, rides, nil
	}
	if err := pipeline.Restore(snapshot); err != nil {
		rides.Close()
		return nil, nil, err
	}
	return pipeline, rides, nil
}

// pendingCheckpoint is a checkpoint that waits for the output before it.
type pendingCheckpoint struct {
	// These are nil if the last ones still hold.
	snapshot func() operators.Snapshot
	files    *local.Checkpoint

	// These become those of a [state.Checkpoint].
	witnesses            [2]map[int32]event.Witness
	heard                time.Time
	sequence, lastOutput uint64
}

func (c *pendingCheckpoint) unchanged() bool { return c.snapshot == nil }

// takeCheckpoint notes where the pipeline stands. If that has changed, it also takes its state,
// which is encoded and stored on other goroutines.
func (t *task) takeCheckpoint(changed bool) (*pendingCheckpoint, error) {
	pending := &pendingCheckpoint{witnesses: t.input.witnesses(), heard: t.input.heard()}
	if changed {
		pending.snapshot = t.pipeline.Snapshot()
		pending.files = t.rides.Checkpoint()
	}
	return pending, t.pipeline.Err()
}

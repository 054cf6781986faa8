package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// recover takes the shard over, and brings a pipeline to where its output ends.
func (t *task) recover(ctx context.Context) error {
	identity, err := t.guard.ensureOutput(ctx)
	if err != nil {
		return err
	}
	if err := t.takeOver(ctx, identity); err != nil {
		return err
	}
	record := t.output.record
	checkpoint, err := t.restore(ctx, record.claim, identity)
	if err != nil {
		return err
	}
	t.output.lastOutput, t.output.covered = checkpoint.LastOutput, t.output.writer.Marker()
	receipts, err := t.readBack(ctx, checkpoint.Sequence)
	if err != nil {
		return err
	}
	moved, err := t.input.open(ctx, t.pipeline, &checkpoint, identity)
	if err != nil {
		return err
	}
	if moved { // The stored status has offsets that no longer hold.
		if err := record.claim.Forget(ctx, 0); err != nil {
			return err
		}
	}

	// A checkpoint is stored at once, since the stream may drop the receipts that it has passed.
	progress := t.pipeline.Progress()
	pending, err := t.takeCheckpoint(moved || receipts > 0 || checkpoint.Parts == nil)
	if err != nil {
		return err
	}
	pending.sequence, pending.lastOutput = t.output.covered, t.output.lastOutput
	if err := record.save(ctx, pending, progress.Offsets); err != nil {
		return err
	}
	if receipts > 0 {
		t.log.Info("recovered", "published_since_checkpoint", receipts)
	}
	t.output.start(progress)
	return nil
}

// takeOver claims the shard's record and fences its output.
//
// The old marker is read before the claim, and the new one replaces only that. So a task that
// still has the claim also has the fence: one that fenced later would have claimed later.
func (t *task) takeOver(ctx context.Context, identity *state.Identity) error {
	marker, err := t.outlog.Marker(ctx, t.shard)
	if err != nil {
		return err
	}
	claim, err := t.store.Claim(ctx, t.shard, t.owner)
	if errors.Is(err, state.ErrNewer) || errors.Is(err, state.ErrLocked) {
		return fatalError{err}
	} else if err != nil {
		return err
	}
	writer, err := t.outlog.Fence(ctx, t.shard, marker, t.owner)
	if err != nil {
		return err
	}
	t.output = &output{
		streamID: identity.Stream, connection: t.connection, writer: writer,
		retention: t.retention, handovers: t.handovers, activity: t.activity,
		encoder: encoder{
			names: t.nats.Config, shard: t.shard, omitNulls: t.config.OmitNulls,
			maxPayload: int(t.nats.JetStream.Conn().MaxPayload()),
		},
		record: &shardRecord{
			owner: t.owner, claim: claim, store: t.store, nats: t.nats, term: t.term, identity: identity,
			model: t.model, retention: t.retention, disk: t.disk,
			registry: t.input.registry, unused: t.input.unused,
		},
	}
	return nil
}

var (
	errLostTail = errors.New("the stream has lost messages that it covers, as after a power cut; they will be made again")
	errNotSunk  = errors.New("its output was lost with the stream")
)

// restore loads the newest checkpoint that is whole, and whose output is still in the stream or
// in the sinks. If there is none it starts over, provided that this repeats nothing needlessly.
func (t *task) restore(ctx context.Context, claim *state.Claim, identity *state.Identity) (state.Checkpoint, error) {
	extent, err := t.nats.Describe(ctx)
	if err != nil {
		return state.Checkpoint{}, err
	}
	checkpoints := claim.Record().Checkpoints
	if identity, err = t.withinKafka(ctx, checkpoints, identity); err != nil {
		return state.Checkpoint{}, err
	}
	for i, checkpoint := range checkpoints {
		switch err := t.load(ctx, &checkpoint, identity); {
		case errors.Is(err, errNotSunk): // That is an incident already.
		case errors.Is(err, operators.ErrDamaged), errors.Is(err, state.ErrIncomplete), errors.Is(err, errLostTail):
			t.guard.incident(ctx, "shard %d passes over its checkpoint of %s: %v",
				t.shard, checkpoint.Taken.Format(time.DateTime), err)
		case err != nil || i == 0:
			return checkpoint, err
		default:
			if checkpoint.Sequence > 0 && checkpoint.Sequence+1 < extent.First {
				t.guard.incident(ctx, "the stream has dropped its messages %d to %d, so shard %d may repeat them",
					checkpoint.Sequence+1, extent.First-1, t.shard)
			}
			if cmp.Or(checkpoint.Topics, identity.FirstTopics) != cmp.Or(checkpoints[0].Topics, identity.FirstTopics) {
				t.guard.incident(ctx, "shard %d goes back to before its topics were replaced, and forgets what it had "+
					"read from the old ones since %s", t.shard, checkpoint.Taken.Format(time.DateTime))
			}
			return checkpoint, claim.Forget(ctx, i)
		}
	}
	// After a rewrite, that would bring forgotten rides back, or read receipts under other shards' numbers.
	if t.store.Layout.Rewritten() || hasGapAfter(0, extent, identity) && len(checkpoints) > 0 {
		return state.Checkpoint{}, fatalError{fmt.Errorf("no checkpoint of shard %d can be used: "+
			"restore NATS from a backup, or start another pipeline with --name", t.shard)}
	}
	if err := t.open(ctx, &state.Checkpoint{}); err != nil {
		return state.Checkpoint{}, err
	}
	return state.Checkpoint{}, claim.Forget(ctx, len(checkpoints))
}

// withinKafka stops a shard from going back to make lost output again, if Kafka no longer has its
// records. If the user accepts that loss, it returns an identity by which no output was lost.
func (t *task) withinKafka(
	ctx context.Context, checkpoints []state.Checkpoint, identity *state.Identity,
) (*state.Identity, error) {
	usable := slices.IndexFunc(checkpoints, func(c state.Checkpoint) bool {
		return c.Stream == identity.Stream || outputIsKept(&c, identity)
	})
	if len(checkpoints) == 0 || usable == 0 {
		return identity, nil
	}
	from := state.Checkpoint{Offsets: t.store.Layout.Starts}
	if usable > 0 {
		from = checkpoints[usable]
	}
	if held, err := t.input.holdsAllAfter(ctx, &from, identity); held || err != nil {
		return identity, err
	}
	what := fmt.Sprintf("output of shard %d was lost with the stream before every sink had it, "+
		"and Kafka no longer has the records to make it again", t.shard)
	if !t.config.SkipDeleted {
		return nil, fatalError{errors.New(what + ": run with --skip-deleted to go on without those rides there")}
	}
	t.guard.incident(ctx, "%s", what)
	forgiving := *identity
	forgiving.Lost = nil
	return &forgiving, nil
}

// load restores a pipeline. A checkpoint of an earlier stream is changed to cover none of this one.
func (t *task) load(ctx context.Context, checkpoint *state.Checkpoint, identity *state.Identity) error {
	if checkpoint.Stream != identity.Stream {
		if !outputIsKept(checkpoint, identity) {
			return errNotSunk
		}
		checkpoint.Sequence, checkpoint.Stamp, checkpoint.LastOutput = 0, 0, 0
	}
	if held, err := t.nats.Holds(ctx, broker.Mark{Sequence: checkpoint.Sequence, Stamp: checkpoint.Stamp}); !held {
		return cmp.Or(err, errLostTail)
	}
	return t.open(ctx, checkpoint)
}

func (t *task) open(ctx context.Context, checkpoint *state.Checkpoint) (err error) {
	dir := shardDir(t.config.StateDir, t.nats.Name, t.shard)
	t.pipeline, t.rides, err = openCheckpoint(ctx, t.store, checkpoint, dir, func(rides operators.Store) *operators.Pipeline {
		return operators.NewPipeline(t.config.Join, rides, t.config.Atlas, t.model())
	})
	return err
}

// readBack shows the pipeline what the shard published after a sequence, and counts it.
func (t *task) readBack(ctx context.Context, after uint64) (receipts int, err error) {
	t.pipeline.Recover(func(yield func(event.Receipt, []byte) bool) {
		for published, failure := range t.outlog.ReadBack(ctx, t.shard, after) {
			if err = failure; err != nil || !yield(published.Receipt, published.JSON) {
				return
			}
			receipts++
			t.output.lastOutput = published.Sequence
		}
	})
	return receipts, err
}

package stream

import (
	"context"
	"encoding/json"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// shardRecord stores a task's checkpoints and status, for as long as its claim on the shard holds.
type shardRecord struct {
	claim *state.Claim
	store *state.Store
	nats  *broker.NATS
	term  *broker.Term
	// identity is the pipeline's, as the task found it.
	identity *state.Identity

	model  func() *model.Model
	paused func() string
}

// pendingCheckpoint is a checkpoint that waits for the output before it.
type pendingCheckpoint struct {
	snapshot  operators.Snapshot // nil if the last one still holds
	witnesses [2]map[int32]event.Witness
	// These become those of a [state.Checkpoint].
	sequence, lastOutput uint64
}

// save stores a checkpoint, once all the output up to it is acknowledged.
func (r *shardRecord) save(ctx context.Context, pending *pendingCheckpoint, offsets []event.Position) error {
	mark, err := r.nats.MarkAt(ctx, pending.sequence)
	if err != nil {
		return err
	}
	// Sequences mean nothing in another stream.
	if extent, err := r.nats.Describe(ctx); err != nil {
		return err
	} else if extent.ID != r.identity.Stream {
		return errStreamReplaced
	}
	sunk, err := sunk(ctx, r.store, r.identity)
	if err != nil {
		return err
	}
	checkpoint := state.Checkpoint{
		Stream: r.identity.Stream, Sequence: mark.Sequence, Stamp: mark.Stamp, LastOutput: pending.lastOutput,
		Offsets: state.OffsetsOf(offsets), Topics: r.identity.Topics, Witnesses: pending.witnesses,
	}
	if _, err := r.claim.Save(ctx, checkpoint, pending.snapshot, nil, sunk); err != nil {
		return err
	}
	go r.term.Commit(context.WithoutCancel(ctx), offsets) //nolint:errcheck // They are for show, and Kafka may be down.
	return nil
}

func (r *shardRecord) show(ctx context.Context, progress *operators.Progress) error {
	return r.claim.Renew(ctx, r.status(progress))
}

func (r *shardRecord) release(ctx context.Context, progress *operators.Progress) error {
	return r.claim.Release(ctx, r.status(progress))
}

// status encodes confirmed progress. While recovery reads again what was
// read before, the status that is stored still describes the stream better.
func (r *shardRecord) status(progress *operators.Progress) []byte {
	stored := r.claim.Record().Status
	var before shardStatus
	if json.Unmarshal(stored, &before) == nil && progress.Ledger.Read() < before.Ledger.Read() {
		return stored
	}
	status, _ := json.Marshal(shardStatus{*progress, r.model().Name, r.paused()}) // Numbers and text cannot fail.
	return status
}

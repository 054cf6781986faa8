package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/retention"
)

// shardRecord stores a task's checkpoints and status, for as long as its claim on the shard holds.
type shardRecord struct {
	owner string // the worker's name
	claim *state.Claim
	store *state.Store
	nats  *broker.NATS
	term  *broker.Term
	// identity is the pipeline's, as the task found it.
	identity *state.Identity

	model          func() *model.Model
	retention      *retention.Keeper
	disk, registry *hindrance
	unused         *unusedFields
	// lastOutput is the sequence of the shard's last message that is confirmed.
	lastOutput atomic.Uint64
}

// save stores a checkpoint, once all the output up to it is acknowledged.
func (r *shardRecord) save(ctx context.Context, pending *pendingCheckpoint, offsets []event.Position) error {
	if pending.files != nil {
		defer pending.files.Release()
	}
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
		Offsets: state.OffsetsOf(offsets), Topics: r.identity.Topics, Witnesses: pending.witnesses, Heard: pending.heard,
	}
	var parts operators.Snapshot
	if pending.snapshot != nil {
		parts = pending.snapshot()
	}
	if _, err := r.claim.Save(ctx, checkpoint, parts, pending.files, sunk); err != nil {
		return err
	}
	if parts != nil {
		r.disk.clear()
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

// status encodes confirmed progress, which may be nil. While recovery reads again what was
// read before, the progress that is stored still describes the stream better.
func (r *shardRecord) status(progress *operators.Progress) []byte {
	var status shardStatus
	unreadable := json.Unmarshal(r.claim.Record().Status, &status) != nil
	if progress != nil && (unreadable || progress.Ledger.Read() >= status.Ledger.Read()) {
		status.Progress = *progress
	}
	status.Model, status.Paused = r.model().Name, cmp.Or(r.disk.String(), r.registry.String(), r.retention.Paused())
	status.Unused, status.Worker = r.unused.get(), r.owner
	status.LastOutput = state.StreamPlace{Stream: r.identity.Stream, Sequence: r.lastOutput.Load()}
	data, _ := json.Marshal(status) // Numbers and text cannot fail.
	return data
}

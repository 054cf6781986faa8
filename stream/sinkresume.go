package stream

import (
	"context"
	"fmt"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/sink"
)

// resumesAfter returns the sequence after which a sink goes on, given the one that it says it has.
// It refuses an older copy of the sink, unless the stream still has all that it lacks or the gap has been accepted.
func (r *sinkRecord) resumesAfter(ctx context.Context, streamID string, has uint64) (uint64, error) {
	isLake := r.name == state.LakeSink // It cannot be given a ride twice, and knows whose its marks are.
	if !isLake && r.store.IsCrossingReshard(r.before, streamID) {
		has = min(has, r.before.Sequence) // Its own mark may be that of an earlier shard with this number.
	}
	has = max(has, r.before.Missed)
	resharded := r.store.HadWhenResharded(r.before, streamID)
	// Only a commit gives the record a stamp. Without one, a new shard's record may be ahead of its sink.
	lostCommits := r.before.Sequence > has && (r.before.Sequence > resharded || r.before.Stamp != 0 && !isLake)
	switch {
	case !lostCommits:
		return max(has, resharded), nil
	case has >= resharded:
		return r.afterDropped(ctx, has)
	case isLake:
		return resharded, r.acceptOlderCopy(ctx, resharded, "it is from before the number of shards was changed")
	}
	return 0, r.refill(ctx, streamID)
}

// refill starts a sink over for every shard, since marks from before a reshard do not say what each one lacks.
func (r *sinkRecord) refill(ctx context.Context, streamID string) error {
	missed, err := r.afterDropped(ctx, r.before.Missed)
	if err != nil {
		return err
	}
	shards := r.store.Layout.Shards
	for i := range shards {
		shard := (r.shard + 1 + i) % shards // Its own comes last, so after a failure it does this again.
		if err := r.store.RefillSink(ctx, r.name, shard, streamID, missed); err != nil {
			return err
		}
	}
	return sink.ErrConflict // The batch must begin again, from the new record.
}

// afterDropped moves a sequence past the messages that the stream has dropped, if the sink may go without them.
func (r *sinkRecord) afterDropped(ctx context.Context, has uint64) (uint64, error) {
	extent, err := r.guard.outlog.Describe(ctx)
	if err != nil || extent.First <= has+1 {
		return has, err
	}
	dropped := extent.First - 1
	if !hasGapAfter(has, extent, r.guard.identity()) {
		return dropped, nil
	}
	evidence := fmt.Sprintf("it lacks the messages %d to %d, which the stream has dropped", has+1, dropped)
	return dropped, r.acceptOlderCopy(ctx, dropped, evidence)
}

// acceptOlderCopy records that the sink goes without messages up to a sequence, if the user has accepted that.
func (r *sinkRecord) acceptOlderCopy(ctx context.Context, missed uint64, evidence string) error {
	older := &MismatchError{
		Change:  ChangedSinks,
		What:    fmt.Sprintf("%s has been emptied, or is an older copy: %s", sinkTitle(r.name), evidence),
		Remedy:  "restore the newer one",
		Outcome: "go on without those rides in it",
	}
	if r.name == state.LakeSink {
		older.Change = ChangedLake
		older.What = fmt.Sprintf("%s is an older copy of the pipeline's lake: %s", r.guard.identity().LakePath, evidence)
	}
	if !r.guard.accepts(older.Change) {
		return older
	}
	if err := r.store.ChangeSink(ctx, r.name, r.shard, func(record *state.Sink) { record.Missed = missed }); err != nil {
		return err
	}
	r.guard.recordAccepted(ctx, older)
	return nil
}

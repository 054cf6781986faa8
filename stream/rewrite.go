package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/local"
	"github.com/tipstream/tipstream/stream/broker"
)

// move takes all that the shards hold to new pipelines on the local disk. Nothing is stored yet.
func (s *Stopped) move(ctx context.Context, move *operators.Move, shards int) (operators.Moved, error) {
	if s.lock == nil {
		return operators.Moved{}, errors.New("a pipeline that is only inspected cannot be rewritten")
	}
	if err := s.restore(ctx); err != nil {
		return operators.Moved{}, err
	}
	move.From = s.shards
	for shard := range shards {
		empty, err := s.open(ctx, &state.Checkpoint{}, filepath.Join(s.cacheDir(), fmt.Sprint("new-", shard)), shards)
		if err != nil {
			return operators.Moved{}, err
		}
		move.To = append(move.To, empty)
	}
	return move.Run(ctx)
}

// commit makes the result of a move the pipeline's only checkpoints. Each covers the whole stream,
// and has no output in it that a sink could lack.
func (s *Stopped) commit(ctx context.Context, move *operators.Move, layout state.Layout) error {
	end, err := s.pipeline.NATS.MarkAt(ctx, s.end.Sequence)
	if err != nil {
		return err
	}
	rewrite, err := s.lock.BeginRewrite(ctx)
	if err != nil {
		return err
	}
	defer rewrite.Discard(ctx)
	stores := s.stores[len(move.From):]
	for shard, pipeline := range move.To {
		encode := pipeline.Snapshot()
		if err := pipeline.Err(); err != nil {
			return err
		}
		progress := pipeline.Progress()
		files := stores[shard].Checkpoint() // Closing the store releases them.
		err := rewrite.AddShard(ctx, s.checkpointAt(progress.Offsets, end), encode(), files, s.statusOf(progress))
		if err != nil {
			return err
		}
	}
	if err := rewrite.Commit(ctx, layout); err != nil {
		return err
	}
	return s.finishRewrite(ctx)
}

// checkpointAt describes a new shard by what the old ones knew of its lanes.
func (s *Stopped) checkpointAt(offsets []event.Position, end broker.Mark) state.Checkpoint {
	checkpoint := state.Checkpoint{
		Stream: s.end.Stream, Sequence: end.Sequence, Stamp: end.Stamp,
		Offsets: state.OffsetsOf(offsets), Topics: s.identity.Topics, Witnesses: [2]map[int32]event.Witness{{}, {}},
	}
	for _, at := range offsets {
		old := &s.records[int(at.Partition)%len(s.records)].Checkpoints[0]
		if witness, witnessed := old.Witnesses[at.Side][at.Partition]; witnessed {
			checkpoint.Witnesses[at.Side][at.Partition] = witness
		}
		if heard := cmp.Or(old.Heard, old.Taken); checkpoint.Heard.IsZero() || heard.Before(checkpoint.Heard) {
			checkpoint.Heard = heard
		}
	}
	return checkpoint
}

func (s *Stopped) statusOf(progress operators.Progress) []byte {
	var before shardStatus
	_ = json.Unmarshal(s.records[0].Status, &before) // It only names the model, until a worker does.
	status, _ := json.Marshal(shardStatus{Progress: progress, Model: before.Model})
	return status
}

// finishRewrite tells subscribers of a rewrite that has been committed, if there is one.
func (s *Stopped) finishRewrite(ctx context.Context) error {
	return s.lock.FinishRewrite(ctx, func(shardsBefore int) error {
		if shardsBefore == s.pipeline.store.Layout.Shards {
			return nil
		}
		return s.pipeline.restateHourly(ctx, shardsBefore)
	})
}

// clearCache removes the stores on the local disk, which no checkpoint has any more. It returns those
// that another process is using.
func (s *Stopped) clearCache() (inUse []string, err error) {
	s.closeStores()
	dir := s.cacheDir()
	if err := local.RemoveStores(dir); err != nil {
		return nil, err
	}
	left, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range left {
		if entry.IsDir() {
			inUse = append(inUse, filepath.Join(dir, entry.Name()))
		}
	}
	return inUse, err
}

package stream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/local"
	"github.com/tipstream/tipstream/stream/broker"
)

// Stopped is a pipeline that is at rest: every shard was released, its newest checkpoint covers all
// its output, and every sink has all of that. So no recovery or sink needs anything older.
type Stopped struct {
	pipeline *Pipeline
	identity state.Identity
	lock     *state.Lock // nil if it is only looked at
	// stateDir has the stores while they are open. A temporary one stands in if it does not exist.
	stateDir string

	end     state.StreamPlace // of the output stream
	records []state.Shard
	shards  []*operators.Pipeline // as the newest checkpoints have them
	stores  []*local.Store
}

// runOnce is the remedy for all that a worker's recovery would mend.
const runOnce = `start "tipstream run" as usual, let it catch up, and stop it with Ctrl-C or SIGTERM`

// Inspect opens a pipeline that is at rest, and changes nothing of it. The stateDir saves fetching
// the checkpoints' files, if a worker has left them there.
func (p *Pipeline) Inspect(ctx context.Context, stateDir string, look func(*Stopped) error) error {
	if err := p.store.CheckUnlocked(ctx); err != nil {
		return err
	}
	if err := p.store.CheckStopped(ctx); err != nil {
		return err
	}
	return (&Stopped{pipeline: p, stateDir: stateDir}).use(ctx, look)
}

// Maintain is [Pipeline.Inspect] for a command that may rewrite the pipeline, once. It keeps workers out
// meanwhile, and first finishes any rewrite that was interrupted.
func (p *Pipeline) Maintain(ctx context.Context, command, stateDir string, work func(*Stopped) error) (err error) {
	lock, err := p.store.Lock(ctx, command)
	if err != nil {
		return err
	}
	defer func() {
		if failure := lock.Unlock(ctx); err == nil {
			err = failure
		} else if failure != nil {
			err = fmt.Errorf("%w; %w", err, failure)
		}
	}()
	s := &Stopped{pipeline: p, lock: lock, stateDir: stateDir}
	if err := s.finishRewrite(ctx); err != nil {
		return err
	}
	return s.use(ctx, work)
}

func (s *Stopped) use(ctx context.Context, work func(*Stopped) error) error {
	if err := s.readRecords(ctx); err != nil {
		return err
	}
	if _, err := os.Stat(s.stateDir); err != nil {
		if s.stateDir, err = os.MkdirTemp("", "tipstream-state-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.stateDir)
	}
	defer s.closeStores()
	if _, err := os.Stat(s.cacheDir()); err != nil || s.lock != nil {
		defer s.clearCache() //nolint:errcheck // Erase checks for itself, and otherwise it only takes room.
	}
	return work(s)
}

// cacheDir returns the folder that has those of the shards.
func (s *Stopped) cacheDir() string {
	return filepath.Dir(shardDir(s.stateDir, s.pipeline.NATS.Name, 0))
}

// readRecords fails unless the pipeline is at rest.
func (s *Stopped) readRecords(ctx context.Context) (err error) {
	store := s.pipeline.store
	if s.identity, err = store.Identity(ctx); err != nil {
		return err
	}
	extent, err := s.pipeline.NATS.Describe(ctx)
	if err != nil {
		return err
	}
	s.end = state.StreamPlace{Stream: extent.ID, Sequence: extent.Last}
	for shard := range store.Layout.Shards {
		record, err := store.Shard(ctx, shard)
		if err != nil {
			return err
		}
		if current, err := s.isCurrent(ctx, &record); err != nil {
			return err
		} else if !current {
			return fmt.Errorf("shard %d has no checkpoint that fits its stream and topics: %s", shard, runOnce)
		}
		s.records = append(s.records, record)
	}
	behind, err := s.pipeline.SinksBehind(ctx)
	if err == nil && len(behind) > 0 {
		err = fmt.Errorf("some of the pipeline's output has yet to reach %s: %s; "+
			"if a sink is gone for good, leave it out of that run and add --accept sinks",
			strings.Join(behind, " and "), runOnce)
	}
	return err
}

func (s *Stopped) isCurrent(ctx context.Context, record *state.Shard) (bool, error) {
	if len(record.Checkpoints) == 0 {
		return false, nil
	}
	newest := &record.Checkpoints[0]
	if newest.Stream != s.end.Stream ||
		topicReplaced(newest, &s.identity, event.Trips) || topicReplaced(newest, &s.identity, event.Fares) {
		return false, nil
	}
	return s.pipeline.NATS.Holds(ctx, broker.Mark{Sequence: newest.Sequence, Stamp: newest.Stamp})
}

// restore loads the newest checkpoints, unless it has done so.
func (s *Stopped) restore(ctx context.Context) error {
	for shard := len(s.shards); shard < len(s.records); shard++ {
		dir := shardDir(s.stateDir, s.pipeline.NATS.Name, shard)
		restored, err := s.open(ctx, &s.records[shard].Checkpoints[0], dir, len(s.records))
		switch {
		case errors.Is(err, operators.ErrDamaged), errors.Is(err, state.ErrIncomplete):
			return fmt.Errorf("the checkpoint of shard %d: %w; %s", shard, err, runOnce)
		case err != nil:
			return fmt.Errorf("the checkpoint of shard %d: %w", shard, err)
		case restored.Recovering():
			return fmt.Errorf("shard %d was stopped before it had recovered from a crash: %s", shard, runOnce)
		}
		s.shards = append(s.shards, restored)
	}
	return nil
}

// open restores a pipeline that is one of some shards, and will read nothing.
func (s *Stopped) open(
	ctx context.Context, checkpoint *state.Checkpoint, dir string, shards int,
) (*operators.Pipeline, error) {
	config := operators.Config{Budget: operators.Defaults().Budget, Shards: shards}
	newPipeline := func(store operators.Store) *operators.Pipeline {
		return operators.NewPipeline(config, store, &atlas.Atlas{}, nil)
	}
	pipeline, store, err := openCheckpoint(ctx, s.pipeline.store, checkpoint, dir, newPipeline)
	if err == nil {
		s.stores = append(s.stores, store)
	}
	return pipeline, err
}

func (s *Stopped) closeStores() {
	for _, store := range s.stores {
		store.Close()
	}
	s.stores, s.shards = nil, nil
}

package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/outlog"
)

// Identity returns what the pipeline is made of.
func (s *Stopped) Identity() *state.Identity { return &s.identity }

// Follows reports whether the pipeline was left locked by a command, which is so after that was killed.
func (s *Stopped) Follows(command string) bool { return s.lock != nil && s.lock.TakenFrom == command }

// Gather adds the rides that the shards remember of a driver to those that are known, and counts them.
func (s *Stopped) Gather(ctx context.Context, known *operators.DriversRides) (held operators.Held, err error) {
	if err := s.restore(ctx); err != nil {
		return held, err
	}
	for _, shard := range s.shards {
		if err := shard.Gather(ctx, known, &held); err != nil {
			return held, err
		}
	}
	return held, nil
}

// Erasure is what is to go of one driver.
type Erasure struct {
	Rides operators.DriversRides
	// Messages are sequences of the output stream, in the order in which to erase them.
	Messages []uint64
	// Erased is called after each.
	Erased func()
}

// Erase takes a driver's rides out of the checkpoints, the local disk and the output stream. The pipeline can run
// after any step, since the layout tells of the holes before there is one. It returns the folders of the local
// disk that another process is using.
func (s *Stopped) Erase(ctx context.Context, erasure Erasure) (inUse []string, err error) {
	p := s.pipeline
	layout := p.store.Layout
	if layout.Erased.Stream != s.end.Stream {
		layout.Erased = state.StreamPlace{Stream: s.end.Stream}
	}
	layout.Erased.Sequence = slices.Max(append([]uint64{layout.Erased.Sequence}, erasure.Messages...))

	move := &operators.Move{Forget: erasure.Rides}
	if _, err := s.move(ctx, move, layout.Shards); err != nil {
		return nil, err
	}
	if err := s.commit(ctx, move, layout); err != nil {
		return nil, err
	}
	const incident = `"tipstream forget" removes %d rides of a driver, with %d messages of the stream`
	if err := p.store.AddIncident(ctx, fmt.Sprintf(incident, len(erasure.Rides.IDs), len(erasure.Messages))); err != nil {
		return nil, err
	}
	if inUse, err = s.clearCache(); err != nil {
		return nil, err
	}
	if err := p.moveReplaysPast(ctx, erasure.Messages); err != nil {
		return nil, err
	}
	return inUse, outlog.Log{NATS: p.NATS}.Erase(ctx, erasure.Messages, erasure.Erased)
}

// ShowLake brings the status of the pipeline's lake up to date, after a change that no worker has made.
func (s *Stopped) ShowLake(ctx context.Context, table *lake.Table) error {
	return s.pipeline.store.ChangeSink(ctx, state.LakeSink, 0, func(record *state.Sink) {
		record.Version, record.Rides = table.Version, table.Rows()
	})
}

// moveReplaysPast is for messages that are about to be erased. If the stream then starts later, a replay
// whose output started with them must not seem to have had it dropped.
func (p *Pipeline) moveReplaysPast(ctx context.Context, erased []uint64) error {
	replays, err := p.replays.List(ctx)
	if err != nil {
		return err
	}
	erased = slices.Sorted(slices.Values(erased))
	for _, replay := range replays {
		next, startsErased := slices.BinarySearch(erased, replay.After.Sequence+1)
		if !startsErased {
			continue
		}
		for next+1 < len(erased) && erased[next+1] == erased[next]+1 {
			next++
		}
		if replay.After, err = p.NATS.MarkAt(ctx, erased[next]); err != nil {
			return err
		}
		if err := p.replays.Put(ctx, &replay); err != nil {
			return err
		}
	}
	return nil
}

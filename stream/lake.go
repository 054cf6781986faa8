package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// lakeSink is the lake as the [sink.ColumnSink] of one shard.
type lakeSink struct {
	address   string
	guard     *guard
	store     *state.Store
	committed chan<- struct{}
	log       *slog.Logger

	table    *lake.Table // nil after a failure
	streamID string
	after    lake.Mark
	batch    *lake.Batch
	setAside int
}

var _ sink.ColumnSink = (*lakeSink)(nil)

func (s *lakeSink) Takes(receipt *event.Receipt) bool { return receipt.Settles() || receipt.Replaces() }

func (s *lakeSink) Begin(ctx context.Context, feed sink.Feed) (broker.Mark, error) {
	if err := s.resume(ctx, feed); err != nil {
		s.table = nil
		return broker.Mark{}, asSinkError(err)
	}
	return broker.Mark(s.after), nil
}

func (s *lakeSink) resume(ctx context.Context, feed sink.Feed) (err error) {
	if s.table == nil {
		if s.table, err = lake.Open(s.address, lake.Latest); err != nil {
			return err
		}
	}
	if identity := s.guard.identity(); s.table.ID() != identity.Lake {
		return fmt.Errorf("%s: %w", identity.LakePath, lake.ErrReplaced)
	}
	source := lake.Source{Stream: feed.StreamID, Shard: feed.Shard, Shards: feed.Shards}
	s.after, err = s.table.Resume(source, func(mark lake.Mark) (uint64, error) { return feed.Rewind(broker.Mark(mark)) })
	if err != nil {
		return err
	}
	if lost, rewound := s.table.Rewound(); rewound {
		s.guard.incident(ctx, "the lake is ahead of the stream, which has lost its messages "+
			"%d to %d; the lake keeps their rides, and takes none of them twice", lost.To+1, lost.From)
	}
	if s.setAside, err = s.table.CountSetAside(); err != nil {
		return err
	}
	s.streamID, s.batch = feed.StreamID, s.table.Begin(source)
	s.batch.MayRepeat, err = s.mayRepeat(ctx)
	return err
}

// mayRepeat reports whether the pipeline may be reading records again that it has forgotten.
func (s *lakeSink) mayRepeat(ctx context.Context) (bool, error) {
	const longestReread = 7 * 24 * time.Hour
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	identity, err := s.store.Identity(ctx)
	return time.Since(identity.Reread) < longestReread, err
}

func (s *lakeSink) Put(_ context.Context, receipt *event.Receipt, ride *event.Prediction) error {
	if receipt.Replaces() {
		return asSinkError(s.batch.Replace(ride))
	}
	return asSinkError(s.batch.Add(ride))
}

func (s *lakeSink) NewColumns() *sink.Columns { return lake.NewRides() }

func (s *lakeSink) PutSettled(_ context.Context, rides *sink.Columns) error {
	return asSinkError(s.batch.AddAll(rides))
}

func (s *lakeSink) SetAside(_ context.Context, sequence uint64, message []byte) error {
	s.setAside++
	return s.table.SetAside(s.streamID, sequence, message)
}

func (s *lakeSink) Commit(ctx context.Context, through broker.Mark) error {
	if mayRepeat, err := s.mayRepeat(ctx); err != nil {
		return err
	} else if mayRepeat && !s.batch.MayRepeat {
		return sink.ErrConflict // The batch must begin again, and look its rides up.
	}
	if err := s.batch.CommitStream(s.after, lake.Mark(through)); err != nil {
		s.table = nil
		return asSinkError(err)
	}
	if s.batch.Absent > 0 {
		s.log.Info("the lake left out revisions of rides that it does not have", "revisions", s.batch.Absent)
	}
	select {
	case s.committed <- struct{}{}:
	default:
	}
	return nil
}

func (s *lakeSink) End() {
	if s.batch != nil {
		s.batch.Abort()
		s.batch = nil
	}
}

func (s *lakeSink) Close() {}

func asSinkError(err error) error {
	if errors.Is(err, lake.ErrConflict) {
		return sink.ErrConflict
	}
	return err
}

// describe brings the lake's part of the status up to date, as far as the table is open.
func (s *lakeSink) describe(status *state.Table) {
	status.Path = storage.Printable(s.address)
	if s.table != nil {
		status.Version, status.Rides, status.SetAside = s.table.Version, s.table.Rows(), s.setAside
		status.RevisionsLeftOut = s.table.Absent(s.streamID)
	}
}

// maintainLake compacts the lake after this worker's commits until ctx ends, so that no shard waits for that.
// Shard 0 commits whenever any shard has output.
func (w *Worker) maintainLake(ctx context.Context) error {
	var table *lake.Table
	for ctx.Err() == nil || len(w.lakeCommitted) > 0 {
		select {
		case <-ctx.Done():
			continue
		case <-w.lakeCommitted:
		}
		var err error
		if table, err = w.maintain(table); err != nil { // That costs only speed.
			w.config.Log.Warn("the lake could not be tidied", "cause", err)
		}
	}
	return nil
}

// maintain returns the table for the next time, or nil after a failure.
func (w *Worker) maintain(table *lake.Table) (_ *lake.Table, err error) {
	if table == nil {
		if table, err = lake.Open(w.config.Lake, lake.Latest); err != nil {
			return nil, err
		}
	}
	if table.ID() != w.guard.identity().Lake {
		return nil, lake.ErrReplaced
	}
	if err := table.Maintain(); err != nil {
		return nil, err
	}
	return table, nil
}

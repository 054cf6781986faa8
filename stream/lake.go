package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// writeLake keeps the lake up with the stream until ctx ends, and then lands what is left.
func (w *Worker) writeLake(ctx context.Context) error {
	if w.config.Lake == "" {
		return nil
	}
	s := &lakeSink{dir: w.config.Lake, guard: w.guard, store: w.store, log: w.config.Log}
	follower := sink.Follower{
		Name: "the lake", Sink: s, NATS: w.NATS, Handover: w.handover, Log: w.config.Log,
		Every: w.config.LakeEvery, Urgent: w.retention.Urgent,
		Advanced: s.advanced, Paused: s.paused,
		Source: func() sink.Source {
			identity := w.guard.identity()
			return sink.Source{ID: identity.Stream, Intact: identity.Intact}
		},
	}
	return follower.Run(ctx)
}

// lakeSink is the lake as a [sink.Sink]. It also keeps the lake's part of the status.
type lakeSink struct {
	dir   string
	guard *guard
	store *state.Store
	log   *slog.Logger

	table    *lake.Table // nil after a failure
	streamID string
	after    lake.Mark
	from     uint64 // the sequence after which the batch begins
	batch    *lake.Batch
}

func (s *lakeSink) Begin(streamID string, rewind func(broker.Mark) (uint64, error)) (_ broker.Mark, err error) {
	if s.table == nil {
		if s.table, err = lake.Open(s.dir, lake.Latest); err != nil {
			return broker.Mark{}, err
		}
	}
	if s.table.ID() != s.guard.identity().Lake {
		return broker.Mark{}, fmt.Errorf("%s: %w", s.dir, lake.ErrReplaced)
	}
	source := lake.Source{Stream: streamID}
	s.after, err = s.table.Resume(source, func(mark lake.Mark) (uint64, error) { return rewind(broker.Mark(mark)) })
	if err != nil {
		return broker.Mark{}, asSinkError(err)
	}
	if lost, rewound := s.table.Rewound(); rewound {
		s.guard.incident(context.Background(), "the lake is ahead of the stream, which has lost its messages "+
			"%d to %d; the lake keeps their rides, and takes none of them twice", lost.To+1, lost.From)
	}
	from, err := s.guard.lakeResumesAfter(streamID, s.after.Sequence)
	if err != nil {
		return broker.Mark{}, err
	}
	s.streamID, s.from, s.batch = streamID, from, s.table.Begin(source)
	s.batch.MayRepeat, err = s.mayRepeat()
	if from > s.after.Sequence {
		return broker.Mark{Sequence: from}, err
	}
	return broker.Mark(s.after), err
}

// mayRepeat reports whether the pipeline may be reading records again that it has forgotten.
func (s *lakeSink) mayRepeat() (bool, error) {
	const longestReread = 7 * 24 * time.Hour
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	identity, err := s.store.Identity(ctx)
	return time.Since(identity.Reread) < longestReread, err
}

func (s *lakeSink) Add(ride *event.Prediction) error { return s.batch.Add(ride) }

func (s *lakeSink) Replace(ride *event.Prediction) error { return s.batch.Replace(ride) }

// setAsideFolder is in the lake's. Delta's tools leave a name that starts with _ alone.
const setAsideFolder = "_set_aside"

func (s *lakeSink) SetAside(sequence uint64, message []byte) error {
	folder := filepath.Join(s.dir, setAsideFolder)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	name := fmt.Sprintf("%s-%d.json", url.PathEscape(s.streamID), sequence)
	return os.WriteFile(filepath.Join(folder, name), message, 0o666)
}

func (s *lakeSink) Commit(through broker.Mark) error {
	if mayRepeat, err := s.mayRepeat(); err != nil {
		return err
	} else if mayRepeat && !s.batch.MayRepeat {
		return sink.ErrConflict // The batch must begin again, and look its rides up.
	}
	if err := s.batch.CommitStream(s.after, lake.Mark(through)); err != nil {
		return asSinkError(err)
	}
	if s.batch.Absent > 0 {
		s.log.Info("the lake left out revisions of rides that it does not have", "revisions", s.batch.Absent)
	}
	if err := s.table.Maintain(); err != nil { // That costs only speed.
		s.log.Warn("the lake could not be tidied", "cause", err)
	}
	return nil
}

func (s *lakeSink) End() {
	if s.batch != nil {
		s.batch.Abort()
		s.batch = nil
	}
}

func asSinkError(err error) error {
	if errors.Is(err, lake.ErrConflict) {
		return sink.ErrConflict
	}
	return err
}

func (s *lakeSink) advanced(ctx context.Context, progress sink.Progress) {
	setAside, _ := os.ReadDir(filepath.Join(s.dir, setAsideFolder)) // It is seldom there.
	s.show(ctx, func(status *state.Lake) {
		if status.Stream != progress.StreamID || progress.Healthy {
			status.Paused, status.Gap = "", false
		}
		status.Stream, status.Sequence = progress.StreamID, progress.Sequence
		status.Version, status.Rides, status.SetAside = s.table.Version, s.table.Rows(), len(setAside)
		status.RevisionsLeftOut = s.table.Absent(progress.StreamID)
	})
}

func (s *lakeSink) paused(ctx context.Context, cause error) {
	s.table = nil
	s.show(ctx, func(status *state.Lake) {
		status.Paused = cause.Error()
		// If another writer has got further, the stream has only dropped what that one has landed.
		if errors.Is(cause, sink.ErrGap) && status.Stream == s.streamID && status.Sequence <= s.from {
			status.Gap = true
		}
	})
}

func (s *lakeSink) show(ctx context.Context, change func(*state.Lake)) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	status, err := s.store.Lake(ctx)
	if err == nil {
		change(&status)
		status.Path = s.dir
		err = s.store.SetLake(ctx, status)
	}
	if err != nil {
		s.log.Debug("the lake's status was not stored", "cause", err)
	}
}

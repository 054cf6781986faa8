package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
	"github.com/tipstream/tipstream/stream/retention"
)

// Trimming keeps embedded brokers far smaller than their caps. The zero value trims nothing.
type Trimming struct {
	// StreamBytes, unless 0, is how much of its end the stream keeps of what is in the lake.
	StreamBytes int64
	// Input, if set, is told which records are no longer needed.
	Input retention.TrimmedInput
	// SyncNATS, if set, makes what NATS has acknowledged last through a power cut. Checkpoints are
	// then synced, so that neither older ones nor their records need be kept.
	SyncNATS func() error
	// DenseState spends some time on making checkpoints smaller.
	DenseState bool
}

// trimmedLog is the output stream, as a trimmer needs it.
type trimmedLog struct{ outlog.Log }

func (l trimmedLog) KeepRejects(ctx context.Context, through uint64) error {
	return l.NATS.KeepRejects(ctx, through)
}

func (w *Worker) newTrimmer() *retention.Trimmer {
	trimming := w.config.Trimming
	if w.config.Lake == "" { // The stream has the only copy of the output.
		trimming.StreamBytes = 0
	}
	w.store.Sync, w.store.Dense = trimming.SyncNATS, trimming.DenseState
	return &retention.Trimmer{
		Stream: trimmedLog{w.outlog}, KeepBytes: trimming.StreamBytes, Input: trimming.Input,
		Spare: w.spare, Sync: trimming.SyncNATS, Log: w.config.Log,
	}
}

// HoldStream keeps the worker from trimming the stream until release is called. The cap still holds.
func (w *Worker) HoldStream() (release func()) { return w.trimmer.Hold() }

// Settle trims the embedded brokers as far as it can, once the input has ended. The worker must be running.
func (w *Worker) Settle(ctx context.Context) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	w.noteUntrimmed(w.trimmer.Settle(ctx))
}

// ErrLakePaused means that the lake cannot be written for now.
var ErrLakePaused = errors.New("the lake is paused")

// AwaitLake hurries the lake, and returns when it has all the output so far. The worker must be running.
func (w *Worker) AwaitLake(ctx context.Context) error {
	const patience = 5 * time.Second // with a pause, which may be an earlier worker's
	defer w.trimmer.HurryLake()()
	for started := time.Now(); ; {
		status, _, err := w.shards(ctx)
		if err == nil {
			err = w.addSinks(ctx, status)
		}
		if err != nil {
			return err
		}
		i := slices.IndexFunc(status.Sinks, func(s Sink) bool { return s.Name == state.LakeSink })
		if i < 0 || status.Sinks[i].Lag == 0 {
			return nil
		}
		if paused := status.Sinks[i].Paused; paused != "" && time.Since(started) > patience {
			return fmt.Errorf("%w: %s", ErrLakePaused, paused)
		}
		if err := broker.Pause(ctx, statusEvery/2); err != nil {
			return err
		}
	}
}

// trimOnceMore drops what the last checkpoints and commits have released.
func (w *Worker) trimOnceMore(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	w.noteUntrimmed(w.trimmer.Check(ctx))
}

func (w *Worker) noteUntrimmed(err error) {
	if err != nil {
		w.config.Log.Debug("the embedded brokers were not trimmed; the next start does that", "cause", err)
	}
}

// spare is stricter than [Worker.needs], since no cap presses: it also respects subscribers, interrupted
// replays, other consumer groups, and the checkpoint before the newest.
func (w *Worker) spare(ctx context.Context, streamID string) (spare retention.Spare, err error) {
	places, err := sinkPlaces(ctx, w.store, w.guard.identity(), streamID)
	if err != nil {
		return spare, err
	}
	read, err := w.NATS.ReadByAll(ctx)
	if err != nil {
		return spare, err
	}
	sunk := passedByAll(places)
	spare = retention.Spare{Stream: min(sunk, read), Lake: math.MaxUint64, Checkpoints: math.MaxUint64}
	for _, place := range places {
		if place.name == state.LakeSink && place.paused == "" {
			spare.Lake = place.passed
		}
	}
	for shard := range w.store.Layout.Shards {
		record, err := w.store.Shard(ctx, shard)
		if err != nil {
			return spare, err
		}
		released, err := w.releasedByShard(ctx, shard, record.Checkpoints, streamID)
		if err != nil {
			return spare, err
		}
		spare.Stream = min(spare.Stream, released)
		if record.Owner == w.name {
			spare.Checkpoints = min(spare.Checkpoints, released)
		}
		if fallback := w.oldestFallback(record.Checkpoints, streamID, sunk); fallback != nil {
			spare.Input = append(spare.Input, w.trimPoints(fallback)...)
		}
	}
	if w.config.Trimming.Input == nil {
		return spare, nil
	}
	return spare, errors.Join(w.holdForReplays(ctx, spare.Input), w.holdForOtherGroups(ctx, spare.Input))
}

// releasedByShard returns the last sequence that a shard would not read back if its newest checkpoint were damaged.
func (w *Worker) releasedByShard(
	ctx context.Context, shard int, checkpoints []state.Checkpoint, streamID string,
) (uint64, error) {
	if len(checkpoints) < 2 || checkpoints[1].Stream != streamID {
		return 0, nil
	}
	marker, err := w.outlog.Marker(ctx, shard)
	return min(checkpoints[1].Sequence, max(marker, 1)-1), err
}

// oldestFallback returns the oldest checkpoint that a shard may have to go on from, or nil if it may have to start over.
func (w *Worker) oldestFallback(checkpoints []state.Checkpoint, streamID string, sunk uint64) *state.Checkpoint {
	inSinks := slices.IndexFunc(checkpoints, func(c state.Checkpoint) bool {
		return c.Stream == streamID && c.LastOutput <= sunk
	})
	switch {
	case inSinks < 0 || len(checkpoints) < 2:
		return nil
	case w.store.Sync == nil:
		return &checkpoints[len(checkpoints)-1]
	}
	return &checkpoints[max(inSinks, 1)]
}

// holdForReplays moves positions back to where each unfinished replay would look for the records that it has sent.
// After a week it is taken for abandoned. If it resumes even so, the join rejects what it sends twice.
func (w *Worker) holdForReplays(ctx context.Context, positions []event.Position) error {
	const abandonedAfter = 7 * 24 * time.Hour
	replays, err := w.replays.List(ctx)
	for _, replay := range replays {
		if !replay.Finished.IsZero() || time.Since(replay.Started) > abandonedAfter {
			continue
		}
		for i, at := range positions {
			positions[i].Offset = min(at.Offset, max(0, event.OffsetOf(replay.Offsets, at.Lane)))
		}
	}
	return err
}

// holdForOtherGroups moves positions back to what other consumers of the topics, such as a second pipeline,
// have committed. Kafka forgets a group that has been away for a week.
func (w *Worker) holdForOtherGroups(ctx context.Context, positions []event.Position) error {
	groups, err := w.Kafka.Groups(ctx)
	for _, group := range groups {
		if group.Group == w.Kafka.Name {
			continue
		}
		for i, at := range positions {
			// In a partition where it has committed nothing yet, it needs every record.
			if next, reads := group.Next[w.Kafka.Topic(at.Side)]; reads {
				positions[i].Offset = min(at.Offset, next[at.Partition])
			}
		}
	}
	return err
}

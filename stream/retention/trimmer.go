package retention

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/stream/broker"
)

// These are multiples of the size that a trimmer keeps.
const (
	// A pipeline that is smaller than this loses nothing.
	wholeUpTo = 2
	// While output flows, the lake and the checkpoints are hurried only when they hold this much. So
	// the lake's files are too large to be compacted, which would store each ride twice for a week.
	hurryAt = 6
	// Less than this is not worth a sync and a purge.
	leastExcess = 0.1
)

// Spare is what nothing needs any longer, even after a checkpoint turns out to be damaged.
type Spare struct {
	// Stream is the last sequence that no holder needs.
	Stream uint64
	// Lake and Checkpoints are the same for the holders that can be hurried.
	Lake, Checkpoints uint64
	// Input has the first positions that are needed.
	Input []event.Position
}

// TrimmedStream is a stream that loses nothing by being dropped, once its rides are in the lake.
type TrimmedStream interface {
	Stream
	// KeepRejects copies the rejects up to a sequence to where they outlast the stream.
	KeepRejects(ctx context.Context, through uint64) error
}

// TrimmedInput is a Kafka that is to hold little more than is needed.
type TrimmedInput interface {
	// Oversize reports whether it has more than it likes to keep.
	Oversize() bool
	// Release lets it drop records before some positions.
	Release(before []event.Position)
}

// Trimmer keeps embedded brokers small. Unlike a [Keeper] it never pauses anything: what is
// needed stays, up to the caps.
type Trimmer struct {
	Stream TrimmedStream
	// KeepBytes is how much of its end the stream keeps, or 0 for all of it.
	KeepBytes int64
	// Input may be nil.
	Input TrimmedInput
	// Spare says what may go.
	Spare func(ctx context.Context, streamID string) (Spare, error)
	// Sync, if set, makes what NATS has acknowledged last through a power cut.
	Sync func() error
	Log  *slog.Logger

	wanted                       atomic.Uint64
	lakeUrgent, checkpointUrgent atomic.Bool
	lakeAwaited                  atomic.Bool

	mu        sync.Mutex // for a whole check
	last      uint64     // of the stream, at the check before
	held      bool
	announced bool
}

// Wanted returns the sequence up to which it would like to drop the stream, or 0.
func (t *Trimmer) Wanted() uint64 { return t.wanted.Load() }

// LakeUrgent reports whether the lake should commit now.
func (t *Trimmer) LakeUrgent() bool { return t.lakeUrgent.Load() || t.lakeAwaited.Load() }

// HurryLake makes the lake urgent until stop is called.
func (t *Trimmer) HurryLake() (stop func()) {
	t.lakeAwaited.Store(true)
	return func() { t.lakeAwaited.Store(false) }
}

// CheckpointUrgent reports whether the shards should take a whole checkpoint now, even if nothing has changed.
func (t *Trimmer) CheckpointUrgent() bool { return t.checkpointUrgent.Load() }

// Hold keeps it from dropping the stream until release is called.
func (t *Trimmer) Hold() (release func()) {
	set := func(held bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.held = held
	}
	set(true)
	return func() { set(false) }
}

// Run checks until ctx ends.
func (t *Trimmer) Run(ctx context.Context) {
	failure := trouble.Log{Logger: t.Log, Patience: time.Minute}
	for broker.Pause(ctx, CheckEvery) == nil {
		if err := t.Check(ctx); err == nil {
			failure.Clear("the embedded brokers are being trimmed again")
		} else if ctx.Err() == nil {
			failure.Report("the embedded brokers cannot be trimmed", err)
		}
	}
}

// Settle is for when the output has ended. It returns once the holders that can be hurried have let go.
func (t *Trimmer) Settle(ctx context.Context) error {
	for {
		if err := t.check(ctx, true); err != nil || !t.LakeUrgent() && !t.CheckpointUrgent() {
			return err
		}
		if err := broker.Pause(ctx, CheckEvery/5); err != nil {
			return err
		}
	}
}

// Check drops what is spare, and hurries the holders of the rest.
func (t *Trimmer) Check(ctx context.Context) error { return t.check(ctx, false) }

func (t *Trimmer) check(ctx context.Context, ended bool) error {
	if t.KeepBytes == 0 && t.Input == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	extent, err := t.Stream.Describe(ctx)
	if err != nil {
		return err
	}
	quiet := ended || extent.Last == t.last
	t.last = extent.Last
	wanted := t.excess(extent)
	t.wanted.Store(wanted)
	oversize := t.Input != nil && t.Input.Oversize()
	if wanted == 0 && !oversize {
		t.hurry(Spare{}, 0)
		return nil
	}

	spare, err := t.Spare(ctx, extent.ID)
	if err != nil {
		return err
	}
	if quiet {
		t.hurry(spare, wanted)
	} else {
		t.hurry(spare, allBut(extent, hurryAt*t.KeepBytes))
	}
	if oversize {
		t.Input.Release(spare.Input)
	}
	if through := min(wanted, spare.Stream); through >= max(extent.First, 1) && !t.held {
		return t.drop(ctx, extent.First, through)
	}
	return nil
}

// excess returns the last sequence that the stream has no wish to keep, or 0.
func (t *Trimmer) excess(extent broker.Extent) uint64 {
	tolerated := (1 + leastExcess) * float64(t.KeepBytes)
	if extent.First <= 1 {
		tolerated = wholeUpTo * float64(t.KeepBytes)
	}
	if float64(extent.Bytes) <= tolerated {
		return 0
	}
	return allBut(extent, t.KeepBytes)
}

// hurry asks for the stream to be released up to a sequence. A checkpoint frees nothing that the lake still holds.
func (t *Trimmer) hurry(spare Spare, through uint64) {
	t.lakeUrgent.Store(spare.Lake < through)
	t.checkpointUrgent.Store(spare.Lake >= through && spare.Checkpoints < through)
}

func (t *Trimmer) drop(ctx context.Context, first, through uint64) error {
	if err := t.Stream.KeepRejects(ctx, through); err != nil {
		return fmt.Errorf("keeping the stream's rejects: %w", err)
	}
	// A power cut must not undo the copies, or the records of what the sinks have, and leave the purge.
	if t.Sync != nil {
		if err := t.Sync(); err != nil {
			return err
		}
	}
	if !t.announced {
		t.announced = true
		t.Log.Info("the embedded NATS drops output that is in the lake; --max-stream-size keeps more",
			"keeps", humanize.IBytes(uint64(t.KeepBytes)))
	}
	for dropped := first - 1; dropped < through; {
		dropped = min(through, dropped+dropAtOnce)
		if err := t.Stream.Drop(ctx, dropped); err != nil {
			return err
		}
	}
	return nil
}

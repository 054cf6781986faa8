// Package retention keeps the output stream, and an embedded Kafka, within their caps.
//
// It drops only what no holder needs. When that is not enough it applies back pressure, and
// says who holds the rest. The server's own limits would either drop what is still needed, or
// refuse a write in the middle of a batch. A [Trimmer] keeps embedded brokers far below their caps.
package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// CheckEvery is how often the sizes are measured.
	CheckEvery = 250 * time.Millisecond
	// dropAtOnce bounds one purge, during which the stream takes nothing in. A million messages take seconds.
	dropAtOnce = 25_000
	// Dropping starts at the high watermark, a share of the cap, and aims at the low one.
	highWatermark, lowWatermark = 0.9, 0.75
)

// Stream is the output stream.
type Stream interface {
	Describe(context.Context) (broker.Extent, error)
	Drop(ctx context.Context, through uint64) error
}

// Input is a Kafka whose disk a worker has to keep within a cap.
type Input interface {
	// Crowded reports whether it is near its cap and, if it refuses producers, why.
	Crowded() (near bool, full string)
	// Trim drops records before some positions, and reports whether that made room.
	Trim(before []event.Position) bool
}

// Holder is anything that still needs the end of the stream.
type Holder struct {
	// Name completes the words "the stream cannot drop what".
	Name string
	// Released is the last sequence that it does not need.
	Released uint64
}

// Needs is what must be kept.
type Needs struct {
	Holders []Holder
	// The input can be trimmed to the first positions, or at a pinch to the second. Older
	// checkpoints are the way back from a power cut, so their records go last.
	Input, LeastInput []event.Position
}

// Keeper does one worker's part. Every worker measures the stream and pauses its own
// tasks, and one of them drops.
type Keeper struct {
	Stream Stream
	// MaxBytes, unless 0, caps the stream.
	MaxBytes int64
	// Input may be nil.
	Input Input
	// Needs says what must be kept of a stream.
	Needs func(ctx context.Context, streamID string) (Needs, error)
	// Drops reports whether this worker is the one that drops.
	Drops func() bool
	Log   *slog.Logger
	// Trimmer, if set, has wishes of its own, which Urgent and Wanted pass on.
	Trimmer *Trimmer

	// sent and answered count this worker's bytes. It may send up to allowed.
	sent, answered, allowed atomic.Int64
	wanted                  atomic.Uint64
	urgent                  atomic.Bool
	// These say why nothing can be dropped, and why producers are waiting, while that is so.
	heldBy, inputFull atomic.Pointer[string]
}

// Sent counts bytes that are on their way to the stream.
func (k *Keeper) Sent(bytes int64) { k.sent.Add(bytes) }

// Answered counts bytes that are no longer on their way.
func (k *Keeper) Answered(bytes int64) { k.answered.Add(bytes) }

// Full reports whether the worker's tasks must wait.
func (k *Keeper) Full() bool { return k.MaxBytes > 0 && k.sent.Load() >= k.allowed.Load() }

// Urgent reports whether the shards should take a checkpoint now.
func (k *Keeper) Urgent() bool {
	return k.urgent.Load() || k.Trimmer != nil && k.Trimmer.CheckpointUrgent()
}

// SinksUrgent reports whether the sinks should commit now.
func (k *Keeper) SinksUrgent() bool {
	return k.urgent.Load() || k.Trimmer != nil && k.Trimmer.LakeUrgent()
}

// Wanted returns the sequence up to which it would like to drop the stream, or 0.
func (k *Keeper) Wanted() uint64 {
	if k.Trimmer == nil {
		return k.wanted.Load()
	}
	return max(k.wanted.Load(), k.Trimmer.Wanted())
}

// Paused says why tasks or producers are waiting, or is empty.
func (k *Keeper) Paused() string {
	if reason := k.heldBy.Load(); reason != nil && k.Full() {
		return *reason
	}
	if reason := k.inputFull.Load(); reason != nil {
		return *reason
	}
	return ""
}

// Run checks until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	pause := trouble.Log{Logger: k.Log, Patience: 5 * time.Second}
	for broker.Pause(ctx, CheckEvery) == nil {
		_ = k.Check(ctx) // The tasks report it if NATS is down.
		if reason := k.Paused(); reason != "" {
			pause.Report("paused", errors.New(reason))
		} else {
			pause.Clear("there is room again")
		}
	}
}

// Check measures the sizes once, and drops what it should.
func (k *Keeper) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answered := k.answered.Load() // before the stream's size, which then includes them
	extent, err := k.Stream.Describe(ctx)
	if err != nil {
		return err
	}
	k.allowed.Store(answered + k.MaxBytes - extent.Bytes)
	wanted := k.dropToLowWatermark(extent)
	k.wanted.Store(wanted)
	inputNearCap := false
	if k.Input != nil {
		var full string
		inputNearCap, full = k.Input.Crowded()
		k.inputFull.Store(&full)
	}
	if wanted == 0 && !inputNearCap {
		k.urgent.Store(false)
		k.heldBy.Store(nil)
		return nil
	}

	needs, err := k.Needs(ctx, extent.ID)
	if err != nil {
		return err
	}
	urgent := inputNearCap && !k.Input.Trim(needs.Input) && !k.Input.Trim(needs.LeastInput)
	if wanted > 0 {
		slowest := slices.MinFunc(needs.Holders, func(a, b Holder) int { return cmp.Compare(a.Released, b.Released) })
		if through := min(wanted, slowest.Released, extent.First+dropAtOnce); through >= extent.First && k.Drops() {
			err = k.Stream.Drop(ctx, through)
		}
		urgent = urgent || slowest.Released < wanted
		k.heldBy.Store(new(fmt.Sprintf("the stream has reached --max-stream-size (%s), and cannot drop what %s",
			humanize.IBytes(uint64(k.MaxBytes)), slowest.Name)))
	}
	k.urgent.Store(urgent)
	return err
}

// dropToLowWatermark returns the sequence to drop through. It is 0 below the high watermark.
func (k *Keeper) dropToLowWatermark(extent broker.Extent) uint64 {
	size, most := float64(extent.Bytes), float64(k.MaxBytes)
	if most == 0 || size <= highWatermark*most {
		return 0
	}
	return allBut(extent, int64(lowWatermark*most))
}

// allBut returns the sequence to drop through to leave some bytes, taking all messages to be of one size.
// It is 0 if the stream has no more than that, or the bytes are 0.
func allBut(extent broker.Extent, bytes int64) uint64 {
	if bytes == 0 || extent.Bytes <= bytes {
		return 0
	}
	excess := 1 - float64(bytes)/float64(extent.Bytes)
	return extent.First + uint64(excess*float64(extent.Last-extent.First))
}

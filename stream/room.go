package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	roomEvery = 250 * time.Millisecond
	// dropAtOnce bounds one purge, during which the stream takes nothing in. A million messages take seconds.
	dropAtOnce = 25_000
)

// room keeps the output stream within its cap. Each worker measures the stream and
// pauses its tasks when it is full; the owner of shard 0 drops what is safe to.
// The server's own limit would either drop what is not, or refuse in mid-batch.
type room struct {
	*Worker
	// sent and answered count this worker's bytes. It may send up to allowed.
	sent, answered, allowed atomic.Int64
	// tight asks for checkpoints and a commit of the lake now, as they make room.
	tight atomic.Bool
	// These say why nothing can be dropped, and why producers are waiting, while that is so.
	reason, inputFull atomic.Pointer[string]
}

func (r *room) full() bool { return r.config.MaxStreamBytes > 0 && r.sent.Load() >= r.allowed.Load() }

// paused says why tasks or producers are waiting, or is empty.
func (r *room) paused() string {
	if reason := r.reason.Load(); reason != nil && r.full() {
		return *reason
	}
	return *cmp.Or(r.inputFull.Load(), new(""))
}

func (r *room) run(ctx context.Context) {
	failure := trouble.Log{Logger: r.config.Log, Patience: 5 * time.Second}
	for broker.Pause(ctx, roomEvery) == nil {
		_ = r.check(ctx) // The tasks report it if NATS is down.
		if reason := r.paused(); reason != "" {
			failure.Report("paused", errors.New(reason))
		} else {
			failure.Clear("there is room again")
		}
	}
}

func (r *room) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answered, most := r.answered.Load(), r.config.MaxStreamBytes
	extent, err := r.NATS.Describe(ctx)
	if err != nil {
		return err
	}
	r.allowed.Store(answered + most - extent.Bytes)
	crowded := most > 0 && extent.Bytes > most/10*9
	input, inputCrowded := r.config.Input, false
	if input != nil {
		near, full := input.Crowded()
		inputCrowded = near
		r.inputFull.Store(&full)
	}
	if !crowded && !inputCrowded {
		r.tight.Store(false)
		r.reason.Store(nil)
		return nil
	}

	safe, err := r.safePoints(ctx)
	if err != nil {
		return err
	}
	tight := false
	if inputCrowded {
		// Older checkpoints are the way back from a power cut, so theirs go last.
		tight = !input.Trim(safe.oldest) && !input.Trim(safe.newest)
	}
	if crowded {
		wanted := extent.First + uint64(float64(extent.Last-extent.First)*(1-0.75*float64(most)/float64(extent.Bytes)))
		if through := min(wanted, safe.sequence, extent.First+dropAtOnce); through >= extent.First && r.lakeOwner.Load() {
			err = r.NATS.Drop(ctx, through)
		}
		tight = tight || safe.sequence < wanted
		r.reason.Store(new(fmt.Sprintf("the stream has reached --max-stream-size (%s), and cannot drop what %s", humanize.IBytes(uint64(most)), safe.holder)))
	}
	r.tight.Store(tight)
	return err
}

// safePoints is how far the stream and Kafka can be dropped.
type safePoints struct {
	sequence uint64
	holder   string // of that sequence
	// The offsets are of each shard's oldest and newest checkpoint that is in the lake.
	oldest, newest []event.Position
}

func (r *room) safePoints(ctx context.Context) (safePoints, error) {
	safe := safePoints{sequence: math.MaxUint64}
	lake, err := r.store.Lake(ctx)
	if err != nil {
		return safe, err
	}
	if r.config.Lake != "" {
		if safe.sequence, safe.holder = lake.Sequence, "is not yet in the lake"; lake.Paused != "" {
			safe.holder += ": " + lake.Paused
		}
	}
	landed := safe.sequence
	for shard := range r.store.Layout.Shards {
		record, err := r.store.Shard(ctx, shard)
		if err != nil {
			return safe, err
		}
		var checkpointed uint64
		if len(record.Checkpoints) > 0 {
			checkpointed = record.Checkpoints[0].Sequence
		}
		if checkpointed < safe.sequence {
			safe.sequence, safe.holder = checkpointed, fmt.Sprintf("shard %d has not yet checkpointed", shard)
		}
		if i := slices.IndexFunc(record.Checkpoints, func(c state.Checkpoint) bool { return c.Sequence <= landed }); i >= 0 {
			safe.newest = append(safe.newest, positionsOf(record.Checkpoints[i].Offsets)...)
			safe.oldest = append(safe.oldest, positionsOf(record.Checkpoints[len(record.Checkpoints)-1].Offsets)...)
		}
	}
	return safe, nil
}

// Input is a Kafka whose disk a worker has to keep within a cap.
type Input interface {
	// Crowded reports whether it is near its cap and, if it refuses producers, why.
	Crowded() (near bool, full string)
	// Trim drops records before some positions, and reports whether that made room.
	Trim(before []event.Position) bool
}

func positionsOf(offsets state.Offsets) (positions []event.Position) {
	for _, side := range event.Sides {
		for partition, offset := range offsets[side] {
			positions = append(positions, event.Position{Lane: event.Lane{Side: side, Partition: partition}, Offset: offset})
		}
	}
	return positions
}

func offsetsOf(positions []event.Position) state.Offsets {
	offsets := state.Offsets{{}, {}}
	for _, at := range positions {
		offsets[at.Side][at.Partition] = at.Offset
	}
	return offsets
}

package sink

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/event"
)

const (
	// handoverOutputs bounds the outputs that wait for a follower, and so its memory.
	handoverOutputs = 8192
	// handoverPatience is how long a task with a backlog waits for the sink, which would be slow
	// to catch up from the stream. Live traffic never waits.
	handoverPatience = time.Second
)

// Handover takes a shard's acknowledged outputs straight from its task to a follower. Reading them
// back costs five times as much, and more again for each other shard in the stream. The stream
// remains the truth: any run may go unhanded, and the follower reads what it missed from there.
type Handover struct {
	sink  Sink
	runs  chan handed
	spare sync.Pool // of *outputs
	// waiting counts the outputs in runs, and taken gets a value when that has fallen.
	waiting atomic.Int64
	taken   chan struct{}
	// latest is the last run that was offered, or nil while no task is offering any.
	latest atomic.Pointer[Span]
	// stalled is set from when the follower tried a task's patience until it has caught up.
	stalled atomic.Bool
}

// NewHandover returns an empty handover of the outputs that a sink takes, for one task at a time.
func NewHandover(sink Sink) *Handover {
	return &Handover{
		sink:  sink,
		runs:  make(chan handed, handoverOutputs),
		spare: sync.Pool{New: func() any { return new(outputs) }},
		taken: make(chan struct{}, 1),
	}
}

// Span says where a run of one shard's messages is in the stream. Those of other shards may come between them.
type Span struct {
	StreamID string
	// The shard has no message between After and First. A run with no message has First above Last.
	After, First, Last uint64
	// Connection ends when NATS may have lost the messages.
	Connection context.Context
}

func (s *Span) isOf(source Source) bool { return s.StreamID == source.ID && s.Connection.Err() == nil }

// Run is all of a shard's messages within a span.
type Run struct {
	Span
	Count int
	// Output returns the receipt and the ride of a message, counted from 0, or nil if it has no receipt.
	Output func(i int) (*event.Receipt, *event.Prediction)
	// Backlog is set if the task has more to do.
	Backlog bool
}

// handed is a copy of as much of a run as the sink takes.
type handed struct {
	Span
	outputs *outputs // from spare
}

// Offer passes a run on, if the follower has room for it.
func (h *Handover) Offer(run Run) {
	defer h.latest.Store(new(run.Span))
	if !h.awaitRoom(run.Backlog) {
		return
	}
	outputs := h.spare.Get().(*outputs)
	outputs.gather(run, h.sink)
	h.waiting.Add(int64(outputs.count()))
	select {
	case h.runs <- handed{run.Span, outputs}:
	default:
		h.release(outputs)
	}
}

// Withdraw says that the task has ended, perhaps with messages in the stream that it never offered.
func (h *Handover) Withdraw() { h.latest.Store(nil) }

func (h *Handover) awaitRoom(backlog bool) bool {
	if h.waiting.Load() == 0 {
		h.stalled.Store(false)
	}
	patience := time.After(handoverPatience)
	for h.waiting.Load() >= handoverOutputs {
		if !backlog || h.stalled.Load() {
			return false
		}
		select {
		case <-h.taken:
		case <-patience:
			h.stalled.Store(true)
		}
	}
	return true
}

// release makes room for more outputs in place of some that are done with.
func (h *Handover) release(outputs *outputs) {
	h.waiting.Add(-int64(outputs.count()))
	outputs.reset()
	h.spare.Put(outputs)
	select {
	case h.taken <- struct{}{}:
	default:
	}
}

// hasNothingAfter reports whether a running task has offered nothing after a sequence.
func (h *Handover) hasNothingAfter(source Source, sequence uint64) bool {
	latest := h.latest.Load()
	return latest != nil && latest.isOf(source) && latest.Last <= sequence
}

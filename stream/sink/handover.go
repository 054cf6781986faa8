package sink

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/event"
)

const (
	handoverMessages = 8192
	// handoverPatience is how long a task with a backlog waits for the sink, which would be slow
	// to catch up from the stream. Live traffic never waits.
	handoverPatience = time.Second
)

// Handover takes acknowledged messages from a pipeline's only shard straight to a follower, which
// costs a fifth of reading them back. The stream remains the truth: any message may go unhanded,
// and the follower reads what it missed from there.
type Handover struct {
	messages chan handed
	// stalled is set from when the follower tried a task's patience until it has caught up.
	stalled bool
}

// NewHandover returns an empty handover, for one task at a time.
func NewHandover() *Handover { return &Handover{messages: make(chan handed, handoverMessages)} }

// handed is one message of the stream.
type handed struct {
	streamID string
	sequence uint64
	valid    context.Context
	kept     bool // by sinks; only then are the rest set
	replaces bool
	ride     event.Prediction
}

// Run is messages that are next to each other in the stream.
type Run struct {
	StreamID string
	// Last is the sequence of the last of them.
	Last  uint64
	Count int
	// Output returns the receipt and the ride of a message, counted from 0, or nil if it has no receipt.
	Output func(i int) (*event.Receipt, *event.Prediction)
	// Backlog is set if the task has more to do.
	Backlog bool
}

// Offer passes on as much of a run as the follower takes. The messages are valid until ctx ends,
// since NATS may then have lost them.
func (h *Handover) Offer(ctx context.Context, run Run) {
	h.stalled = h.stalled && len(h.messages) > 0
	message := handed{streamID: run.StreamID, valid: ctx}
	for i := range run.Count {
		message.sequence = run.Last - uint64(run.Count-1-i)
		receipt, ride := run.Output(i)
		message.kept = receipt != nil && isKept(receipt)
		if message.kept {
			message.replaces, message.ride = receipt.Replaces(), *ride
		}
		select {
		case h.messages <- message:
			continue
		default:
		}
		if !run.Backlog || h.stalled {
			return
		}
		select {
		case h.messages <- message:
		case <-time.After(handoverPatience):
			h.stalled = true
			return
		}
	}
}

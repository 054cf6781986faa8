package stream

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/event"
)

// A pipeline's only shard hands its outputs straight to the lake's writer once they
// are acknowledged, which costs a fifth of reading them back. The stream remains the
// truth: any output may go unhanded, and the writer reads what it missed from there.
const (
	handoverRides = 8192
	// handoverPatience is how long a task with a backlog waits for the lake's writer,
	// which would be slow to catch up from the stream. Live traffic never waits.
	handoverPatience = time.Second
)

// handed is one message of the output stream.
type handed struct {
	sequence uint64
	stream   string
	// sound ends with the task, since NATS may then have lost the message.
	sound   context.Context
	settles bool
	ride    event.Prediction
}

// handOver passes on a parcel whose messages end at a sequence, unbroken.
func (o *output) handOver(ctx context.Context, p *parcel, last uint64) {
	o.lakeStalled = o.lakeStalled && len(o.handover) > 0
	h := handed{stream: o.streamID, sound: ctx}
	for i := range p.size() {
		h.sequence = last - uint64(p.size()-1-i)
		if h.settles = i < len(p.outputs) && p.outputs[i].Settles(); h.settles {
			h.ride = p.outputs[i].Ride
		}
		select {
		case o.handover <- h:
			continue
		default:
		}
		if !p.backlog || o.lakeStalled {
			return
		}
		select {
		case o.handover <- h:
		case <-time.After(handoverPatience):
			o.lakeStalled = true
			return
		}
	}
}

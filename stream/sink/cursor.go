package sink

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// cursor adds the rides of the stream to one batch of a sink, in the stream's order and with no gap.
type cursor struct {
	nats   *broker.NATS
	sink   settledSink
	source Source
	log    *slog.Logger
	// through is the last message passed. It has no stamp if that was handed over.
	through broker.Mark
}

const toTheEnd = math.MaxUint64

// read takes messages from the stream, up to a sequence or else to its end. When ctx ends, what
// has been added stands.
func (c *cursor) read(ctx context.Context, follow bool, until uint64) error {
	var ride event.Prediction
	for message, err := range c.nats.Read(ctx, broker.Span{After: c.through.Sequence, Follow: follow}) {
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if expected := max(c.through.Sequence, c.source.Intact) + 1; message.Sequence > expected {
			return c.explainJump(ctx, expected, message.Sequence-1)
		}
		if err := c.add(&message, &ride); err != nil {
			return err
		}
		c.through = message.Mark
		if message.Sequence >= until {
			break
		}
	}
	return nil
}

// explainJump asks the stream itself about messages that a consumer has passed over. A gap makes the
// pipeline publish its output again, which is too much to do on the word of one replica.
func (c *cursor) explainJump(ctx context.Context, first, last uint64) error {
	mark, err := c.nats.MarkAt(context.WithoutCancel(ctx), first)
	switch {
	case err != nil:
		return err
	case mark.Stamp != 0:
		return fmt.Errorf("NATS passed over the messages %d to %d, which the stream still has", first, last)
	}
	return fmt.Errorf("%w: %d to %d", ErrGap, first, last)
}

// add decodes a message into ride, if it settles one or revises one that has settled.
func (c *cursor) add(message *broker.Message, ride *event.Prediction) error {
	origin, ours := message.Origin()
	if !ours || !isKept(&origin.Receipt) {
		return nil
	}
	if err := ride.UnmarshalJSON(message.Data); err != nil {
		c.log.Warn("setting aside a message that cannot be read", "sequence", message.Sequence, "cause", err)
		return c.sink.SetAside(message.Sequence, message.Data)
	}
	return c.put(ride, origin.Receipt.Replaces())
}

// isKept reports whether an output is one that sinks take.
func isKept(receipt *event.Receipt) bool { return receipt.Settles() || receipt.Replaces() }

func (c *cursor) put(ride *event.Prediction, replaces bool) error {
	if replaces {
		return c.sink.Replace(ride)
	}
	return c.sink.Add(ride)
}

// receive takes what is handed over until ctx ends, and reads the stream for the rest: when
// something has been missed, and when nothing has come for a while.
func (c *cursor) receive(ctx context.Context, from *Handover, quietFor time.Duration) (err error) {
	quiet := time.NewTicker(quietFor)
	defer quiet.Stop()
	var h handed
	for before := c.through; err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case h = <-from.messages:
			err = c.take(ctx, &h)
		case <-quiet.C:
			if c.through == before {
				err = c.read(ctx, false, toTheEnd)
			}
			before = c.through
		}
	}
	return err
}

func (c *cursor) take(ctx context.Context, h *handed) error {
	if h.streamID != c.source.ID || h.valid.Err() != nil {
		return nil
	}
	if h.sequence > c.through.Sequence+1 {
		if err := c.read(ctx, false, h.sequence-1); err != nil {
			return err
		}
	}
	if h.sequence != c.through.Sequence+1 {
		return nil
	}
	c.through = broker.Mark{Sequence: h.sequence}
	if h.kept {
		return c.put(&h.ride, h.replaces)
	}
	return nil
}

// stampedMark returns the mark of the last message passed.
func (c *cursor) stampedMark(ctx context.Context) (broker.Mark, error) {
	if c.through.Stamp != 0 {
		return c.through, nil
	}
	mark, err := c.nats.MarkAt(ctx, c.through.Sequence)
	if err == nil && mark.Stamp == 0 {
		err = fmt.Errorf("the stream no longer has message %d", mark.Sequence)
	}
	return mark, err
}

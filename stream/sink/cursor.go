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

// cursor puts one shard's outputs in one batch of a sink, in the stream's order and with no gap.
type cursor struct {
	nats          *broker.NATS
	sink          Sink
	handover      *Handover
	source        Source
	shard, shards int
	log           *slog.Logger
	// enough ends a read of the stream, and what has been put by then stands.
	enough context.Context
	// through is the last message passed. It has no stamp if that was handed over.
	through broker.Mark
}

const toTheEnd = math.MaxUint64

// read takes messages from the stream, up to a sequence or else to its end.
func (c *cursor) read(ctx context.Context, until uint64) error {
	var ride event.Prediction
	for message, err := range c.nats.Read(c.enough, broker.Span{After: c.through.Sequence}) {
		if err != nil && c.enough.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if expected := max(c.through.Sequence, c.source.Intact) + 1; message.Sequence > expected {
			return c.explainJump(ctx, expected, message.Sequence-1)
		}
		if err := c.put(ctx, &message, &ride); err != nil {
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
	mark, err := c.nats.MarkAt(ctx, first)
	switch {
	case err != nil:
		return err
	case mark.Stamp != 0:
		return fmt.Errorf("NATS passed over the messages %d to %d, which the stream still has", first, last)
	}
	return fmt.Errorf("%w: %d to %d", ErrGap, first, last)
}

// put decodes a message into ride, if it is of this shard and the sink takes it.
func (c *cursor) put(ctx context.Context, message *broker.Message, ride *event.Prediction) error {
	origin, ours := message.Origin()
	publishedHere := origin.Shard%c.shards == c.shard
	// A ride may have been published by one shard and revised by another, but one follower must put both, in order.
	beforeReshard := message.Sequence <= c.source.Resharded
	if !ours || !publishedHere && !beforeReshard {
		return nil
	}
	if origin.Receipt.Kind == event.Rejected || !c.sink.Takes(&origin.Receipt) {
		return nil
	}
	switch err := ride.UnmarshalJSON(message.Data); {
	case err != nil && publishedHere:
		c.log.Warn("setting aside a message that cannot be read", "sequence", message.Sequence, "cause", err)
		return c.sink.SetAside(ctx, message.Sequence, message.Data)
	case err != nil, beforeReshard && c.source.ShardOf(ride.Trip.Routing()) != c.shard:
		return nil
	}
	return c.sink.Put(ctx, &origin.Receipt, ride)
}

// receive takes what is handed over until a commit is due. It reads the stream for the rest: when
// something has been missed, and when nothing has come for a while.
func (c *cursor) receive(ctx context.Context, due <-chan struct{}, quietFor time.Duration) (err error) {
	quiet := time.NewTicker(quietFor)
	defer quiet.Stop()
	for before := c.through; err == nil; {
		select {
		case <-due:
			return nil
		case run := <-c.handover.runs:
			err = c.take(ctx, run)
		case <-quiet.C:
			if c.through == before && len(c.handover.runs) == 0 {
				err = c.readUnhanded(ctx)
			}
			before = c.through
		}
	}
	return err
}

// finish takes what has been handed over, and then the rest of the stream.
func (c *cursor) finish(ctx context.Context) error {
	for range len(c.handover.runs) {
		if err := c.take(ctx, <-c.handover.runs); err != nil {
			return err
		}
	}
	return c.read(ctx, toTheEnd)
}

// readUnhanded spares an idle shard from reading the output of the busy ones.
func (c *cursor) readUnhanded(ctx context.Context) error {
	if c.handover.hasNothingAfter(c.source, c.through.Sequence) {
		return nil
	}
	return c.read(ctx, toTheEnd)
}

// take passes a run. It reads the stream for what the run does not follow on from.
func (c *cursor) take(ctx context.Context, run handed) error {
	defer c.handover.release(run.outputs)
	if !run.isOf(c.source) || run.Last <= c.through.Sequence {
		return nil
	}
	if c.through.Sequence < run.After {
		if err := c.read(ctx, run.After); err != nil {
			return err
		}
	}
	switch {
	case c.through.Sequence < run.After, run.Last <= c.through.Sequence:
		return nil
	case c.through.Sequence >= run.First: // Which of its outputs have been read is not known.
		return c.read(ctx, run.Last)
	}
	if err := run.outputs.putIn(ctx, c.sink); err != nil {
		return err
	}
	c.through = broker.Mark{Sequence: run.Last}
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

package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// landing adds the rides of the output stream to one batch of the lake, in the
// stream's order and with no gap.
type landing struct {
	*Worker
	stream  string
	batch   *lake.Batch
	through lake.Mark // It has no stamp if its message was handed over.
}

// read takes messages from the stream, up to a sequence or else to its end.
func (l *landing) read(ctx context.Context, follow bool, until uint64) error {
	var ride event.Prediction
	for message, err := range l.NATS.Read(ctx, broker.Span{After: l.through.Sequence, Follow: follow}) {
		if ctx.Err() != nil && err != nil {
			break // What has been added stands.
		} else if err != nil {
			return err
		}
		if origin, ours := message.Origin(); ours && origin.Receipt.Settles() {
			if err := ride.UnmarshalJSON(message.Data); err != nil {
				return fmt.Errorf("message %d: %w", message.Sequence, err)
			}
			if err := l.batch.Add(&ride); err != nil {
				return err
			}
		}
		if l.through = lake.Mark(message.Mark); message.Sequence >= until {
			break
		}
	}
	return nil
}

// receive takes what is handed over until ctx ends, and reads the stream for the rest.
func (l *landing) receive(ctx context.Context) (err error) {
	quiet := time.NewTicker(min(time.Second, l.config.LakeEvery/2+1))
	defer quiet.Stop()
	var h handed
	for before := l.through; err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case h = <-l.handover:
			err = l.take(ctx, &h)
		case <-quiet.C:
			if l.through == before {
				err = l.read(ctx, false, toTheEnd)
			}
			before = l.through
		}
	}
	return err
}

const toTheEnd = ^uint64(0)

func (l *landing) take(ctx context.Context, h *handed) error {
	if h.stream != l.stream || h.sound.Err() != nil {
		return nil
	}
	if h.sequence > l.through.Sequence+1 {
		if err := l.read(ctx, false, h.sequence-1); err != nil {
			return err
		}
	}
	if h.sequence != l.through.Sequence+1 {
		return nil
	}
	if l.through = (lake.Mark{Sequence: h.sequence}); h.settles {
		return l.batch.Add(&h.ride)
	}
	return nil
}

// commit makes the batch part of the lake, unless it covers nothing.
func (l *landing) commit(ctx context.Context, after lake.Mark) error {
	if l.through == after {
		return nil
	}
	if l.through.Stamp == 0 {
		mark, err := l.NATS.MarkAt(ctx, l.through.Sequence)
		if err != nil {
			return err
		} else if mark.Stamp == 0 {
			return fmt.Errorf("the stream no longer has message %d", mark.Sequence)
		}
		l.through = lake.Mark(mark)
	}
	return l.batch.CommitStream(after, l.through)
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrDisconnected means that the connection to NATS broke. What the stream held
// before may be gone after, so nothing that depends on that simply goes on.
var ErrDisconnected = errors.New("the connection to NATS broke")

// Message is one message of the output stream.
type Message struct {
	Subject string
	Header  nats.Header
	Data    []byte // JSON
	Mark
	// Pending is the number of messages that were waiting behind this one.
	Pending uint64
}

// Span selects messages of the output stream.
type Span struct {
	Subject     string // empty for all
	After       uint64 // a sequence; 0 for the start
	HeadersOnly bool
	// Follow waits for more at the end of the stream, instead of stopping.
	Follow bool
	// MaySkip is for a reader that the stream need not wait for: see [NATS.ReadByAll].
	MaySkip bool
	// Idle, if set, is told every few quiet seconds of a mark up to which there is nothing
	// more to read. Its error ends the reading.
	Idle func(Mark) error
}

// Read yields a span's messages in order. An error ends the sequence.
func (n *NATS) Read(ctx context.Context, span Span) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		ctx, cancel := n.WhileConnected(ctx)
		defer cancel()
		if err := n.read(ctx, span, yield); err != nil {
			yield(Message{}, fmt.Errorf("reading the stream %s: %w", n.Stream(), cmp.Or(context.Cause(ctx), err)))
		}
	}
}

// WhileConnected returns a context that ends with [ErrDisconnected] when the
// connection breaks, which is before it can be made again.
func (n *NATS) WhileConnected(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(n.Connection(), func() { cancel(ErrDisconnected) })
	return ctx, func() { stop(); cancel(nil) }
}

// Connection returns a context that ends when the present connection breaks, and only then.
func (n *NATS) Connection() context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.connected
}

func (n *NATS) read(ctx context.Context, span Span, yield func(Message, error) bool) error {
	end, err := n.LastSequence(ctx)
	if err != nil || !span.Follow && end <= span.After {
		return err
	}
	config := jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: span.After + 1,
		HeadersOnly: span.HeadersOnly, InactiveThreshold: 10 * time.Second,
	}
	if span.Subject != "" {
		config.FilterSubjects = []string{span.Subject}
	}
	if span.MaySkip {
		config.Metadata = map[string]string{maySkipKey: "true"}
	}
	// A server that is down may have been chosen to host it, and never answer.
	creating, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	consumer, err := n.JetStream.OrderedConsumer(creating, n.Stream(), config)
	if err != nil {
		return err
	}
	defer n.deleteConsumer(ctx, consumer)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(1000), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	// A replica may be behind the stream, so only the stream can say that it has no more.
	passed := span.After
	exhausted := func() (bool, error) { return n.lacks(ctx, span.Subject, passed) }
	if !span.Follow && consumer.CachedInfo().NumPending == 0 {
		if done, err := exhausted(); done || err != nil {
			return err
		}
	}
	for {
		next, err := messages.Next(jetstream.NextMaxWait(2 * time.Second))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, nats.ErrTimeout) {
			last, errLast := n.LastMark(ctx)
			if done, err := exhausted(); done && err == nil && !span.Follow {
				return nil
			} else if done && err == nil && errLast == nil && span.Idle != nil {
				if err := span.Idle(last); err != nil {
					return err
				}
			}
			continue
		} else if err != nil {
			return err
		}
		metadata, err := next.Metadata()
		if err != nil {
			return err
		}
		passed = metadata.Sequence.Stream
		if !yield(Message{next.Subject(), next.Headers(), next.Data(), Mark{passed, metadata.Timestamp.UnixNano()}, metadata.NumPending}, nil) || !span.Follow && passed >= end {
			return nil
		}
		if !span.Follow && metadata.NumPending == 0 {
			if done, err := exhausted(); done || err != nil {
				return err
			}
		}
	}
}

// deleteConsumer does not leave one to expire, since until then it would seem to need the rest of the stream.
func (n *NATS) deleteConsumer(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = n.JetStream.DeleteConsumer(ctx, n.Stream(), info.Name) // It expires anyway.
	}
}

// lacks reports whether the stream has no message on a subject after a sequence.
func (n *NATS) lacks(ctx context.Context, subject string, after uint64) (bool, error) {
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return false, err
	}
	if _, err = stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(cmp.Or(subject, ">"))); errors.Is(err, jetstream.ErrMsgNotFound) {
		return true, nil
	}
	return false, err
}

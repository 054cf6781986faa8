package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
)

// Subscriber receives a pipeline's output, in the order in which it was stored.
// It is safe for concurrent use.
//
// Each of its sequences runs until the loop breaks or yields an error, which is
// the context's if that ends; only a *[GapError] is followed by more. It waits for a
// pipeline that has not started, and through outages of NATS.
type Subscriber struct{ nats *NATS }

// NewSubscriber connects to NATS.
func NewSubscriber(ctx context.Context, config Config) (*Subscriber, error) {
	n, err := DialNATS(ctx, config)
	if err != nil {
		return nil, err
	}
	return n.Subscriber(), nil
}

// Subscriber returns a subscriber that uses the connection.
func (n *NATS) Subscriber() *Subscriber { return &Subscriber{n} }

// Close releases the connection.
func (s *Subscriber) Close() { s.nats.Close() }

// Subscription says what to receive. The zero value is everything in the stream,
// and then all that follows.
type Subscription struct {
	// FromNow leaves out what is in the stream already.
	FromNow bool
	// Medallion, if set, leaves out other cabs.
	Medallion string
	// Durable, if set, names a bookmark on the server. A later subscription of
	// that name, to the same feed and medallion, goes on after the last message
	// that this one handled; after a crash it repeats up to a second's worth.
	Durable string
}

// Predictions yields each ride when it is scored.
func (s *Subscriber) Predictions(ctx context.Context, sub Subscription) iter.Seq2[event.Prediction, error] {
	return decoded[event.Prediction](s.stored(ctx, Predictions, sub))
}

// Settled yields a ride again when it settles after its prediction.
func (s *Subscriber) Settled(ctx context.Context, sub Subscription) iter.Seq2[event.Prediction, error] {
	return decoded[event.Prediction](s.stored(ctx, Settled, sub))
}

// Revised yields a ride again, whole, each time that a later record changes it. Its Revision is 1, 2, …
func (s *Subscriber) Revised(ctx context.Context, sub Subscription) iter.Seq2[event.Prediction, error] {
	return decoded[event.Prediction](s.stored(ctx, Revised, sub))
}

// Rejects yields each record that did not become part of a prediction.
func (s *Subscriber) Rejects(ctx context.Context, sub Subscription) iter.Seq2[event.Reject, error] {
	return decoded[event.Reject](s.stored(ctx, Rejects, sub))
}

func decoded[T any](messages iter.Seq2[Message, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for message, err := range messages {
			var value T
			if err == nil {
				if err = json.Unmarshal(message.Data, &value); err != nil {
					err = fmt.Errorf("message %d on %s: %w", message.Sequence, message.Subject, err)
				}
			}
			if _, gap := errors.AsType[*GapError](err); !yield(value, err) || err != nil && !gap {
				return
			}
		}
	}
}

// Messages yields a feed without decoding it. Rides have every field, also if they were published without nulls.
func (s *Subscriber) Messages(ctx context.Context, feed Feed, sub Subscription) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for message, err := range s.stored(ctx, feed, sub) {
			if feed.ByMedallion() && message.ID() != "" { // What others have published is left alone.
				message.Data = event.WithNulls(message.Data)
			}
			if !yield(message, err) {
				return
			}
		}
	}
}

// stored yields a feed as the stream has it.
func (s *Subscriber) stored(ctx context.Context, feed Feed, sub Subscription) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := s.follow(ctx, feed, sub, yield); err != nil {
			yield(Message{}, err)
		}
	}
}

func (n *NATS) subjectOf(feed Feed, sub Subscription) string {
	if sub.Medallion != "" {
		return n.RideSubject(feed, sub.Medallion)
	}
	return n.Subject(feed)
}

func (s *Subscriber) follow(ctx context.Context, feed Feed, sub Subscription, yield func(Message, error) bool) (err error) {
	if sub.Medallion != "" && !feed.ByMedallion() {
		return fmt.Errorf("%s cannot be chosen by medallion", feed)
	}
	span := Span{Subject: s.nats.subjectOf(feed, sub), Follow: true}
	var start Mark
	if sub.FromNow {
		if start, err = s.nats.LastMark(ctx); err != nil {
			return err
		}
	}
	var handled atomic.Pointer[Mark]
	handled.Store(&start)
	if sub.Durable != "" {
		stop, err := s.keepBookmark(ctx, bookmarkKey(sub.Durable, span.Subject), &handled)
		if err != nil {
			return fmt.Errorf("durable subscription %q: %w", sub.Durable, err)
		}
		defer stop()
	}
	if err := s.awaitStream(ctx); err != nil {
		return err
	}
	// Whatever goes wrong from here on is NATS's trouble, which is waited out.
	for s.deliver(ctx, span, &handled, yield) != nil {
		if s.nats.JetStream.Conn().IsClosed() {
			return nats.ErrConnectionClosed
		}
		if err := Pause(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// GapError means that the stream, to stay within its cap, dropped messages before
// a subscription had read them. It is the one error after which a sequence goes on.
type GapError struct{ From, To uint64 }

func (e *GapError) Error() string {
	return fmt.Sprintf("gap: the stream dropped its messages %d to %d before this subscriber had read them; settled rides are still in the lake", e.From, e.To)
}

// deliver yields what follows the last message handled. It returns nil if the
// caller has had enough.
func (s *Subscriber) deliver(ctx context.Context, span Span, handled *atomic.Pointer[Mark], yield func(Message, error) bool) (err error) {
	if span.After, err = s.nats.Rewind(ctx, *handled.Load()); err != nil {
		return err
	}
	passed, pending := span.After, uint64(math.MaxUint64)
	// noteGap tells of any messages that went unread, up to a sequence.
	noteGap := func(upTo uint64) (more bool, err error) {
		extent, err := s.nats.Describe(ctx)
		if err != nil || passed == 0 || min(extent.First-1, upTo) <= passed {
			return true, err
		}
		return yield(Message{}, &GapError{passed + 1, min(extent.First-1, upTo)}), nil
	}
	if more, err := noteGap(math.MaxUint64); !more || err != nil {
		return err
	} else if extent, err := s.nats.Describe(ctx); err == nil && extent.First > 0 {
		passed = max(passed, extent.First-1)
	}
	// A feed that is quiet must not seem to have fallen behind.
	span.Idle = func(mark Mark) error {
		if extent, err := s.nats.Describe(ctx); err == nil && extent.First <= passed+1 {
			passed = mark.Sequence
			handled.Store(&mark)
		}
		return nil
	}
	for message, err := range s.nats.Read(ctx, span) {
		if err != nil {
			return err
		}
		// Most jumps are over other subjects. One is suspect if it is long, or if more
		// messages have left the queue than this one.
		const long = 1000
		if jump := message.Sequence - passed; jump > long || jump > 1 && message.Pending+1 < pending && pending != math.MaxUint64 {
			if more, err := noteGap(message.Sequence - 1); !more || err != nil {
				return err
			}
		}
		more := yield(message, nil)
		passed, pending = message.Sequence, message.Pending
		if handled.Store(&message.Mark); !more {
			break
		}
	}
	return nil
}

func (s *Subscriber) awaitStream(ctx context.Context) error {
	for {
		if _, err := s.nats.JetStream.Stream(ctx, s.nats.Stream()); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		if err := Pause(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

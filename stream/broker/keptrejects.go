package broker

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Rejects are in no sink. So before the output stream is trimmed, they are copied in order to a stream of
// their own. Each copy has a header that says which message it was.
const (
	keptRejectsSuffix = "_REJECTS"
	copyOfHeader      = "Tipstream-Copy-Of"
	copyOfFormat      = "%d %d %s" // sequence, stamp and stream id
	// mostKeptRejectBytes is before compression. Past it the output stream is not trimmed, and grows to its cap.
	mostKeptRejectBytes = 16 << 30
)

func (c Config) keptRejectsSubject() string { return "_tipstream." + c.Name + ".rejects" }

// KeptRejects returns a view in which the stream of the copies stands in for the output stream, or nil if
// there are none. It lasts as long as the present connection, and is not to be closed.
func (n *NATS) KeptRejects(ctx context.Context) (*NATS, error) {
	kept := &NATS{Config: n.Config, JetStream: n.JetStream, streamSuffix: keptRejectsSuffix, connected: n.Connection()}
	stream, err := n.JetStream.Stream(ctx, kept.Stream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the stream %s: %w", kept.Stream(), err)
	}
	if subjects := stream.CachedInfo().Config.Subjects; len(subjects) != 1 || subjects[0] != n.keptRejectsSubject() {
		return nil, nil // It is the output of a pipeline with a longer name.
	}
	return kept, nil
}

// original returns a copy as it was in the output stream, and the id of that.
func (n *NATS) original(copied Message) (_ Message, streamID string) {
	copied.Subject, copied.Mark = n.Subject(Rejects), Mark{}
	_, _ = fmt.Sscanf(copied.Header.Get(copyOfHeader), copyOfFormat, &copied.Sequence, &copied.Stamp, &streamID)
	return copied, streamID
}

// keptPlace is how far the copies go: their own last sequence, and that of its original in today's output stream.
type keptPlace struct{ copies, original uint64 }

func (n *NATS) lastKept(ctx context.Context, streamID string) (last keptPlace, err error) {
	kept, err := n.KeptRejects(ctx)
	if kept == nil {
		return last, err
	}
	stream, err := n.JetStream.Stream(ctx, kept.Stream())
	if err != nil {
		return last, err
	}
	newest, err := stream.GetLastMsgForSubject(ctx, n.keptRejectsSubject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return last, nil
	} else if err != nil {
		return last, err
	}
	last.copies = newest.Sequence
	if original, of := n.original(Message{Header: newest.Header}); of == streamID {
		last.original = original.Sequence
	}
	return last, nil
}

// KeepRejects copies those up to a sequence that have not been copied. Only one caller may do so at a time.
func (n *NATS) KeepRejects(ctx context.Context, through uint64) error {
	extent, err := n.Describe(ctx)
	if err != nil {
		return err
	}
	last, err := n.lastKept(ctx, extent.ID)
	if err != nil {
		return err
	}
	if none, err := n.lacks(ctx, n.Subject(Rejects), last.original); none || err != nil {
		return err
	}
	if err := n.prepareKeptRejects(ctx); err != nil {
		return err
	}
	const inFlight = 1000
	var pending []jetstream.PubAckFuture
	for message, err := range n.Read(ctx, Span{Subject: n.Subject(Rejects), After: last.original}) {
		if err != nil {
			return err
		}
		if message.Sequence > through {
			break
		}
		ack, err := n.JetStream.PublishMsgAsync(n.copyOf(&message, extent.ID))
		if err != nil {
			return err
		}
		if pending = append(pending, ack); len(pending) == inFlight {
			if err := awaitAcks(ctx, pending); err != nil {
				return err
			}
			pending = pending[:0]
		}
	}
	return awaitAcks(ctx, pending)
}

// prepareKeptRejects makes their stream, or checks that it has room.
func (n *NATS) prepareKeptRejects(ctx context.Context) error {
	kept, err := n.KeptRejects(ctx)
	if err != nil {
		return err
	}
	if kept != nil {
		extent, err := kept.Describe(ctx)
		if err == nil && extent.Bytes > mostKeptRejectBytes {
			err = fmt.Errorf("the stream %s is full: save what you need with \"tipstream rejects list\", and purge it",
				kept.Stream())
		}
		return err
	}
	_, err = n.JetStream.CreateStream(ctx, jetstream.StreamConfig{
		Name: n.Stream() + keptRejectsSuffix, Subjects: []string{n.keptRejectsSubject()},
		Compression: jetstream.S2Compression,
	})
	return err
}

func (n *NATS) copyOf(message *Message, streamID string) *nats.Msg {
	return &nats.Msg{Subject: n.keptRejectsSubject(), Data: message.Data, Header: nats.Header{
		IDHeader:     {message.ID()},
		originHeader: {message.Header.Get(originHeader)},
		copyOfHeader: {fmt.Sprintf(copyOfFormat, message.Sequence, message.Stamp, streamID)},
	}}
}

func awaitAcks(ctx context.Context, pending []jetstream.PubAckFuture) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, ack := range pending {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// ReadRejects yields the rejects that were kept, and then those of the output stream after a sequence.
// Each comes once, with the mark that it had there. An error ends it.
func (n *NATS) ReadRejects(ctx context.Context, after uint64) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		r := rejectsReader{nats: n, yield: yield, passed: keptPlace{original: after}}
		if err := r.read(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(Message{}, err)
		}
	}
}

var (
	errEnough    = errors.New("the caller has had enough")
	errOvertaken = errors.New("more rejects have been copied")
)

type rejectsReader struct {
	nats   *NATS
	yield  func(Message, error) bool
	output Extent // as it was at the start
	passed keptPlace
}

func (r *rejectsReader) read(ctx context.Context) (err error) {
	if r.output, err = r.nats.Describe(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return r.readCopies(ctx)
	} else if err != nil {
		return err
	}
	for {
		if err := r.readCopies(ctx); err != nil {
			return err
		}
		if err := r.readOutput(ctx); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

func (r *rejectsReader) readCopies(ctx context.Context) error {
	kept, err := r.nats.KeptRejects(ctx)
	if kept == nil {
		return err
	}
	for copied, err := range kept.Read(ctx, Span{After: r.passed.copies}) {
		if err != nil {
			return err
		}
		r.passed.copies = copied.Sequence
		message, of := r.nats.original(copied)
		if of == r.output.ID {
			r.passed.original = max(r.passed.original, message.Sequence)
		}
		if of == r.output.ID && message.Sequence > r.output.Last || !r.yield(message, nil) {
			return errEnough
		}
	}
	return nil
}

// readOutput makes sure that no reject was moved before its consumer was there, which then holds the rest.
func (r *rejectsReader) readOutput(ctx context.Context) error {
	checked := false
	for message, err := range r.nats.Read(ctx, Span{Subject: r.nats.Subject(Rejects), After: r.passed.original}) {
		if err == nil && !checked {
			checked, err = true, r.checkNotOvertaken(ctx)
		}
		if err != nil {
			return err
		}
		if message.Sequence > r.output.Last || !r.yield(message, nil) {
			return errEnough
		}
	}
	if checked {
		return nil
	}
	return r.checkNotOvertaken(ctx)
}

func (r *rejectsReader) checkNotOvertaken(ctx context.Context) error {
	last, err := r.nats.lastKept(ctx, r.output.ID)
	if err == nil && last.copies > r.passed.copies {
		return errOvertaken
	}
	return err
}

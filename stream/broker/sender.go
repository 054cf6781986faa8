package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/go-faster/jx"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const ackTimeout = 10 * time.Second

var errRefused = errors.New("NATS refused a message")

// Sender publishes batches to the output stream, and does not wait for their
// acknowledgements. It counts those by batch, where the client library would make
// a subject, a future and two channels for every message.
type Sender struct {
	conn    *nats.Conn
	inbox   string
	answers *nats.Subscription
	batches int
	open    sync.Map // from the subject of its answers to *Batch
}

// NewSender returns a sender, which one goroutine at a time may use.
func (n *NATS) NewSender() (_ *Sender, err error) {
	s := &Sender{conn: n.JetStream.Conn()}
	s.inbox = s.conn.NewInbox() + "."
	s.answers, err = s.conn.Subscribe(s.inbox+"*", s.hear)
	return s, err
}

// Close stops listening for answers.
func (s *Sender) Close() { _ = s.answers.Unsubscribe() } // It fails only if the connection has gone.

// Batch is a run of messages that is waited for as one.
type Batch struct {
	conn    *nats.Conn
	replyTo string

	size, answered int
	first, last    uint64 // of the messages that were stored
	lastRepeat     uint64 // the highest sequence of those that were there already
	result         chan error
}

// Begin starts a batch. Exactly size messages must be sent in it.
func (s *Sender) Begin(size int) *Batch {
	s.batches++
	b := &Batch{conn: s.conn, replyTo: s.inbox + strconv.Itoa(s.batches), size: size, first: math.MaxUint64, result: make(chan error, 1)}
	if size == 0 {
		b.result <- nil
	} else {
		s.open.Store(b.replyTo, b)
	}
	return b
}

// Send publishes the batch's next message, which the caller may then reuse.
func (b *Batch) Send(message *nats.Msg) error {
	message.Reply = b.replyTo
	return b.conn.PublishMsg(message)
}

// Stored says where a batch is in the stream.
type Stored struct {
	// Last is its highest sequence, or 0 if it is empty.
	Last uint64
	// Unbroken is set if its messages are the last so many up to there, in order:
	// none was dropped as a repeat, and no other came between them.
	Unbroken bool
}

// Wait returns once every message of the batch is acknowledged.
func (b *Batch) Wait(ctx context.Context) (Stored, error) {
	select {
	case err := <-b.result:
		return Stored{max(b.last, b.lastRepeat), b.size > 0 && b.lastRepeat == 0 && b.last-b.first+1 == uint64(b.size)}, err
	case <-time.After(ackTimeout):
		return Stored{}, errors.New("NATS has stopped acknowledging messages")
	case <-ctx.Done():
		return Stored{}, ctx.Err()
	}
}

func (s *Sender) hear(answer *nats.Msg) {
	if open, ok := s.open.Load(answer.Subject); ok {
		b := open.(*Batch)
		if err := b.count(answer.Data); err != nil || b.answered == b.size {
			s.open.Delete(answer.Subject)
			b.result <- err
		}
	}
}

func (b *Batch) count(answer []byte) error {
	if len(answer) == 0 { // only a status
		return jetstream.ErrNoStreamResponse
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(answer)
	var sequence uint64
	var repeat bool
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		switch string(name) {
		case "seq":
			sequence, err = d.UInt64()
			return err
		case "error":
			return errRefused
		case "duplicate":
			repeat = true
		}
		return d.Skip()
	})
	switch {
	case err != nil || sequence == 0:
		return fmt.Errorf("%w: %s", errRefused, answer)
	case repeat:
		b.answered, b.lastRepeat = b.answered+1, max(b.lastRepeat, sequence)
	case sequence > b.last: // A new leader answers again for what the old one stored.
		b.answered, b.first, b.last = b.answered+1, min(b.first, sequence), sequence
	}
	return nil
}

package outlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-faster/jx"
	"github.com/nats-io/nats.go/jetstream"
)

const ackTimeout = 10 * time.Second

// ErrFenced means that a writer's marker is no longer the last of its shard.
var ErrFenced = errors.New("another worker has taken the shard over, or the stream has lost its marker")

// Batch is a run of messages that is waited for as one. It only counts their answers, where the
// client library would make a subject, a future and two channels for every message.
type Batch struct {
	answers, answered int
	// perAnswer is how many messages, next to each other in the stream, one answer stands for.
	perAnswer   uint64
	first, last uint64

	done chan struct{}
	err  error
}

func newBatch(answers, perAnswer int) *Batch {
	return &Batch{answers: answers, perAnswer: uint64(perAnswer), first: math.MaxUint64, done: make(chan struct{})}
}

func finishedBatch() *Batch {
	b := newBatch(0, 0)
	close(b.done)
	return b
}

// Stored says where a batch is in the stream.
type Stored struct {
	// First and Last are its lowest and highest sequence. Last is 0 if it is empty.
	First, Last uint64
}

// Wait returns once every message of the batch is acknowledged.
func (b *Batch) Wait(ctx context.Context) (Stored, error) {
	select {
	case <-b.done:
		return Stored{First: b.first, Last: b.last}, b.err
	case <-time.After(ackTimeout):
		return Stored{}, errors.New("NATS has stopped acknowledging messages")
	case <-ctx.Done():
		return Stored{}, ctx.Err()
	}
}

// hear takes one answer, and reports whether the batch needs no more.
func (b *Batch) hear(answer []byte) (finished bool) {
	sequence, err := parseAnswer(answer)
	if err == nil && sequence > b.last { // A new leader answers again for what the old one stored.
		b.answered++
		b.first, b.last = min(b.first, sequence+1-b.perAnswer), sequence
	}
	if finished = err != nil || b.answered == b.answers; finished {
		b.err = err
		close(b.done)
	}
	return finished
}

func parseAnswer(answer []byte) (sequence uint64, err error) {
	if len(answer) == 0 { // only a status
		return 0, jetstream.ErrNoStreamResponse
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(answer)
	refused := false
	err = d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		if string(name) == "seq" {
			sequence, err = d.UInt64()
			return err
		}
		refused = refused || string(name) == "error"
		return d.Skip()
	})
	if err == nil && !refused && sequence > 0 {
		return sequence, nil
	}
	var refusal struct{ Error *jetstream.APIError }
	if json.Unmarshal(answer, &refusal) != nil || refusal.Error == nil {
		return 0, fmt.Errorf("NATS gave an answer that is no acknowledgement: %.200q", answer)
	}
	return 0, fmt.Errorf("NATS refused a message: %w", explain(refusal.Error))
}

// explain adds [ErrFenced] to a refusal that means it.
func explain(err error) error {
	const sequenceInFlight = 10164 // as a cluster says it, while another write names the same fence
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == sequenceInFlight) {
		return fmt.Errorf("%w (%w)", ErrFenced, err)
	}
	return err
}

package outlog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The headers of an atomic batch, and the most messages that we put in one.
const (
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
	atomicMessages      = 1000
)

// Writer publishes one shard's output, and does not wait for the acknowledgements. One
// goroutine at a time may use it. After any error it must be closed: what it sent may be stored.
//
// On one server, each message names the marker. A cluster checks only one such message at a
// time, so there a batch is stored atomically, and only its first message names the marker.
type Writer struct {
	js         jetstream.JetStream
	conn       *nats.Conn
	fence      string
	owner      string
	replicated bool

	marker uint64
	// The values of the two headers that name the marker.
	markerValue, fenceValue []string

	id      string // of the writer, which starts those of its batches
	inbox   string
	answers *nats.Subscription
	batches int
	last    *Batch
	open    sync.Map // from the subject of its answers to *Batch
}

// Fence takes a shard's output over, provided that its marker is still the one that [Log.Marker]
// returned. Otherwise it fails with [ErrFenced].
func (l Log) Fence(ctx context.Context, shard int, marker uint64, owner string) (*Writer, error) {
	extent, err := l.NATS.Describe(ctx)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		js: l.NATS.JetStream, conn: l.NATS.JetStream.Conn(), fence: l.fence(strconv.Itoa(shard)), owner: owner,
		replicated: extent.Replicas > 1, marker: marker, id: rand.Text(), last: finishedBatch(),
	}
	w.fenceValue, w.inbox = []string{w.fence}, w.conn.NewInbox()+"."
	if err := w.RenewMarker(ctx); err != nil {
		return nil, err
	}
	w.answers, err = w.conn.Subscribe(w.inbox+"*", w.hear)
	return w, err
}

// Close stops listening for answers.
func (w *Writer) Close() { _ = w.answers.Unsubscribe() } // It fails only if the connection has gone.

// Marker returns the sequence of the writer's marker, which the stream must not drop.
func (w *Writer) Marker() uint64 { return w.marker }

// RenewMarker puts a new marker at the end of the stream, so that the old one can be dropped.
func (w *Writer) RenewMarker(ctx context.Context) error {
	if _, err := w.last.Wait(ctx); err != nil {
		return err
	}
	body, _ := json.Marshal(map[string]string{"worker": w.owner}) // Text cannot fail.
	stored, err := w.js.Publish(ctx, w.fence, body,
		jetstream.WithExpectLastSequencePerSubject(w.marker), jetstream.WithRetryAttempts(0))
	if err != nil {
		return fmt.Errorf("publishing the shard's marker: %w", explain(err))
	}
	w.marker = stored.Sequence
	w.markerValue = []string{strconv.FormatUint(w.marker, 10)}
	return nil
}

// Write sends some messages as one batch. A message need be valid only until the next is asked
// for, and its headers are changed.
func (w *Writer) Write(ctx context.Context, size int, message func(i int) *nats.Msg) (*Batch, error) {
	switch {
	case size == 0:
		return finishedBatch(), nil
	case !w.replicated:
		return w.writeEach(size, message)
	}
	for from := 0; from < size; from += atomicMessages {
		before, err := w.last.Wait(ctx)
		if err != nil {
			return nil, err
		}
		count := min(atomicMessages, size-from)
		batch := newBatch(1, count)
		if from > 0 {
			batch.first = before.First // so that the last part stands for all
		}
		if err := w.writeAtomically(batch, count, func(i int) *nats.Msg { return message(from + i) }); err != nil {
			return nil, err
		}
	}
	return w.last, nil
}

func (w *Writer) writeEach(size int, message func(int) *nats.Msg) (*Batch, error) {
	batch := newBatch(size, 1)
	replyTo := w.begin(batch)
	for i := range size {
		m := withHeaders(message(i))
		w.nameMarker(m)
		m.Reply = replyTo
		if err := w.conn.PublishMsg(m); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// writeAtomically gets one answer, to its last message.
func (w *Writer) writeAtomically(batch *Batch, size int, message func(int) *nats.Msg) error {
	replyTo := w.begin(batch)
	id := []string{w.id + strconv.Itoa(w.batches)}
	for i := range size {
		m := withHeaders(message(i))
		m.Header[batchIDHeader], m.Header[batchSequenceHeader] = id, []string{strconv.Itoa(i + 1)}
		if i == 0 {
			w.nameMarker(m)
		}
		if m.Reply = ""; i == size-1 {
			m.Header[batchCommitHeader], m.Reply = []string{"1"}, replyTo
		}
		err := w.conn.PublishMsg(m)
		delete(m.Header, jetstream.ExpectedLastSubjSeqHeader)
		delete(m.Header, jetstream.ExpectedLastSubjSeqSubjHeader)
		delete(m.Header, batchCommitHeader)
		if err != nil {
			return err
		}
	}
	return nil
}

func withHeaders(m *nats.Msg) *nats.Msg {
	if m.Header == nil {
		m.Header = nats.Header{}
	}
	return m
}

func (w *Writer) nameMarker(m *nats.Msg) {
	m.Header[jetstream.ExpectedLastSubjSeqHeader] = w.markerValue
	m.Header[jetstream.ExpectedLastSubjSeqSubjHeader] = w.fenceValue
}

func (w *Writer) begin(batch *Batch) (replyTo string) {
	w.batches++
	replyTo = w.inbox + strconv.Itoa(w.batches)
	w.last = batch
	w.open.Store(replyTo, w.last)
	return replyTo
}

func (w *Writer) hear(answer *nats.Msg) {
	if batch, ok := w.open.Load(answer.Subject); ok && batch.(*Batch).hear(answer.Data) {
		w.open.Delete(answer.Subject)
	}
}

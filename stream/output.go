package stream

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/outlog"
	"github.com/tipstream/tipstream/stream/retention"
	"github.com/tipstream/tipstream/stream/sink"
)

const (
	// batchesInFlight, times stepsAtOnce, bounds the messages that await an answer.
	batchesInFlight = 8
	// usualMessageBytes stands in for the size of a message until that is encoded.
	usualMessageBytes = 2500
	// statusEvery is how often a busy shard stores its status.
	statusEvery = 100 * time.Millisecond
)

// output encodes and sends a task's messages while the pipeline goes on, and stores its status and
// checkpoints once the messages before them are acknowledged.
type output struct {
	streamID string
	// connection is the one to NATS on which the task began.
	connection context.Context
	writer     *outlog.Writer
	encoder    encoder
	record     *shardRecord
	retention  *retention.Keeper
	handovers  []*sink.Handover
	activity   *activity

	next     messages                // of the next batch
	spare    chan []operators.Output // from batches that are done with
	toSend   chan batch
	inFlight chan batch
	toSave   chan batch

	saving     atomic.Bool
	unanswered atomic.Int64 // bytes
	confirmed  atomic.Pointer[operators.Progress]
	// lastOutput is the sequence of the shard's last message that is confirmed, and covered that of
	// the last message of any shard that a checkpoint may cover.
	lastOutput, covered uint64
	// fenced is the sequence of the marker with which the task took the shard over.
	fenced uint64
}

// batch is a run of messages, and the state of the pipeline after them.
type batch struct {
	messages
	progress   operators.Progress
	checkpoint *pendingCheckpoint // if one is due after it
	backlog    bool               // more is waiting to be processed
	last       bool

	sent  *outlog.Batch
	bytes int64
}

type messages struct {
	outputs []operators.Output
	hourly  [][]byte // rows, which follow the outputs
}

func (m *messages) count() int { return len(m.outputs) + len(m.hourly) }

// output returns the receipt and the ride of a message, or nil for an hourly row.
func (m *messages) output(i int) (*event.Receipt, *event.Prediction) {
	if i < len(m.outputs) {
		return &m.outputs[i].Receipt, &m.outputs[i].Ride
	}
	return nil, nil
}

// start readies an output whose dependencies are set.
func (o *output) start(progress operators.Progress) {
	o.toSend = make(chan batch)
	o.inFlight = make(chan batch, batchesInFlight)
	o.toSave = make(chan batch, 1)
	o.spare = make(chan []operators.Output, batchesInFlight+3) // with those being filled, sent and confirmed
	o.confirmed.Store(&progress)
	o.fenced = o.writer.Marker()
	o.record.lastOutput.Store(o.lastOutput)
	o.handOverSilence(o.lastOutput, o.fenced)
}

func (o *output) close() {
	o.writer.Close()
	for _, handover := range o.handovers {
		handover.Withdraw()
	}
	o.retention.Answered(o.unanswered.Load())
}

// add puts one of the pipeline's outputs in the next batch.
func (o *output) add(out *operators.Output) {
	if o.next.outputs == nil && len(o.spare) > 0 {
		o.next.outputs = <-o.spare
	}
	o.next.outputs = append(o.next.outputs, *out)
}

func (o *output) addHourly(row []byte) { o.next.hourly = append(o.next.hourly, row) }

// canSave reports whether the last checkpoint has been stored.
func (o *output) canSave() bool { return !o.saving.Load() }

// publish passes on what has been added as one batch. It waits while the one before is being sent.
func (o *output) publish(ctx context.Context, b batch) error {
	b.messages, o.next = o.next, messages{}
	if b.checkpoint != nil {
		o.saving.Store(true)
	}
	o.setSize(&b, int64(b.count())*usualMessageBytes) // or the next batch would begin as if this took no room
	return passOn(ctx, o.toSend, b)
}

// setSize says how much of the stream a batch takes, which counts against the cap until it is answered.
func (o *output) setSize(b *batch, bytes int64) {
	o.retention.Sent(bytes - b.bytes)
	o.unanswered.Add(bytes - b.bytes)
	b.bytes = bytes
}

func passOn(ctx context.Context, stage chan<- batch, b batch) error {
	select {
	case stage <- b:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run takes each batch through its stages, and releases the shard after the last.
func (o *output) run(ctx context.Context) error {
	stages, stagesCtx := errgroup.WithContext(ctx)
	saved := make(chan struct{})
	stages.Go(func() error { return o.sendAll(stagesCtx) })
	stages.Go(func() error {
		defer close(o.toSave)
		return o.confirm(stagesCtx)
	})
	stages.Go(func() error {
		defer close(saved)
		return o.saveAll(stagesCtx)
	})
	stages.Go(func() error { return o.heartbeat(stagesCtx, saved) })
	if err := stages.Wait(); err != nil {
		return err
	}
	end, err := o.record.nats.LastSequence(ctx)
	if err != nil {
		return err
	}
	if err := o.record.release(ctx, o.confirmed.Load()); err != nil {
		return err
	}
	o.handOverSilence(o.lastOutput, end)
	return nil
}

// sendAll has the writer to itself while the output runs. It waits if too many batches are unacknowledged.
func (o *output) sendAll(ctx context.Context) error {
	for b := (batch{}); !b.last; {
		select {
		case b = <-o.toSend:
		case <-ctx.Done():
			return ctx.Err()
		}
		if b.checkpoint != nil {
			if err := o.placeInStream(ctx, b.checkpoint); err != nil {
				return err
			}
		}
		if err := o.send(ctx, &b); err != nil {
			return fmt.Errorf("publishing to NATS: %w", err)
		}
		if err := passOn(ctx, o.inFlight, b); err != nil {
			return err
		}
	}
	return nil
}

// placeInStream gives a checkpoint the sequence that it covers even if its batch is empty.
func (o *output) placeInStream(ctx context.Context, checkpoint *pendingCheckpoint) (err error) {
	if o.writer.Marker() <= o.retention.Wanted() {
		if err := o.writer.RenewMarker(ctx); err != nil {
			return err
		}
	}
	checkpoint.sequence = o.writer.Marker()
	if checkpoint.unchanged() {
		// An idle shard moves its checkpoint past the others' output, so that it holds none of it up.
		checkpoint.sequence, err = o.record.nats.LastSequence(ctx)
	}
	return err
}

func (o *output) send(ctx context.Context, b *batch) (err error) {
	var bytes int64
	b.sent, err = o.writer.Write(ctx, b.count(), func(i int) *nats.Msg {
		const overhead = 250 // of headers and the store
		message := o.encoder.encode(&b.messages, i)
		bytes += int64(len(message.Subject) + len(message.Data) + overhead)
		return message
	})
	o.setSize(b, bytes)
	return err
}

// confirm waits for the acknowledgements of each batch in turn.
func (o *output) confirm(ctx context.Context) error {
	for b := (batch{}); !b.last; {
		select {
		case b = <-o.inFlight:
		case <-ctx.Done():
			return ctx.Err()
		}
		stored, err := b.sent.Wait(ctx)
		if err != nil {
			return fmt.Errorf("publishing to NATS: %w", err)
		}
		o.activity.observe(b.outputs)
		if b.count() > 0 {
			o.handOver(sink.Run{
				Span:  o.span(o.lastOutput, stored.First, stored.Last),
				Count: b.count(), Output: b.output, Backlog: b.backlog,
			})
			o.lastOutput = stored.Last
			o.record.lastOutput.Store(o.lastOutput)
		}
		if b.outputs != nil {
			o.spare <- b.outputs[:0]
		}
		o.confirmed.Store(new(b.progress))
		o.retention.Answered(b.bytes)
		o.unanswered.Add(-b.bytes)
		if b.checkpoint == nil {
			continue
		}
		o.covered = max(o.covered, o.lastOutput, b.checkpoint.sequence)
		b.checkpoint.sequence, b.checkpoint.lastOutput = o.covered, o.lastOutput
		if err := passOn(ctx, o.toSave, b); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) saveAll(ctx context.Context) error {
	for b := range o.toSave {
		if err := o.record.save(ctx, b.checkpoint, b.progress.Offsets); err != nil {
			return err
		}
		o.saving.Store(false)
		o.handOverSilence(b.checkpoint.lastOutput, b.checkpoint.sequence)
	}
	return nil
}

func (o *output) handOver(run sink.Run) {
	for _, handover := range o.handovers {
		handover.Offer(run)
	}
}

// handOverSilence tells the sinks that the shard has no output from its last up to a sequence.
// Only a write to the shard's record, made after the stream had got that far, shows that no later
// owner has published any.
func (o *output) handOverSilence(lastOutput, through uint64) {
	o.handOver(sink.Run{Span: o.span(lastOutput, through+1, through)})
}

// span vouches for nothing from before the task, which the followers read from the stream.
func (o *output) span(lastOutput, first, last uint64) sink.Span {
	return sink.Span{
		StreamID: o.streamID, Connection: o.connection,
		After: max(lastOutput, o.fenced), First: first, Last: last,
	}
}

// heartbeat keeps the status fresh until done is closed. It fails once another worker has the shard.
func (o *output) heartbeat(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(statusEvery)
	defer ticker.Stop()
	var stored *operators.Progress
	var storedAt time.Time
	for {
		if progress := o.confirmed.Load(); progress != stored || time.Since(storedAt) > state.Heartbeat {
			if err := o.record.show(ctx, progress); err != nil {
				return err
			}
			stored, storedAt = progress, time.Now()
		}
		select {
		case <-ticker.C:
		case <-done:
			return nil
		}
	}
}

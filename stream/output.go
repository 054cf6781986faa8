package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// parcelsInFlight, times stepsAtOnce, bounds the messages that await an answer.
	parcelsInFlight = 8
	// statusEvery is how often a busy shard stores its status.
	statusEvery = 100 * time.Millisecond
)

// output publishes a task's messages without waiting, and stores its status and
// checkpoints once the messages before them are acknowledged.
type output struct {
	*task
	sender  *broker.Sender
	open    contents                // of the next parcel
	spare   chan []operators.Output // from parcels that are done with
	message nats.Msg                // reused for each output

	parcels     chan parcel
	snapshots   chan parcel
	saving      atomic.Bool
	unanswered  atomic.Int64 // bytes
	confirmed   atomic.Pointer[operators.Progress]
	sequence    uint64 // of the last message confirmed
	lakeStalled bool   // see handOver
}

// parcel is a run of messages, and the state of the pipeline after them.
type parcel struct {
	contents
	backlog  bool // more is waiting to be processed
	batch    *broker.Batch
	progress operators.Progress
	bytes    int64
	last     bool

	checkpoint bool               // is due after it
	snapshot   operators.Snapshot // nil if the last one still holds
	sequence   uint64
}

type contents struct {
	outputs []operators.Output
	hourly  [][]byte // rows, which follow the outputs
}

func (c *contents) size() int { return len(c.outputs) + len(c.hourly) }

func newOutput(t *task, sequence uint64) (*output, error) {
	sender, err := t.NATS.NewSender()
	o := &output{task: t, sender: sender, parcels: make(chan parcel, parcelsInFlight), snapshots: make(chan parcel, 1), sequence: sequence}
	o.spare = make(chan []operators.Output, parcelsInFlight+2) // with the one at each end
	o.confirmed.Store(new(t.pipeline.Progress()))
	return o, err
}

func (o *output) close() {
	o.sender.Close()
	o.room.answered.Add(o.unanswered.Load())
}

// awaitLease returns when the task may publish for a while.
func (o *output) awaitLease(ctx context.Context) error {
	for o.claim.Age() > state.Lease*2/3 {
		if err := broker.Pause(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// add puts one of the pipeline's outputs in the next parcel.
func (o *output) add(out *operators.Output) {
	if o.open.outputs == nil && len(o.spare) > 0 {
		o.open.outputs = <-o.spare
	}
	o.open.outputs = append(o.open.outputs, *out)
}

func (o *output) addHourly(row []byte) { o.open.hourly = append(o.open.hourly, row) }

// publish sends a parcel's messages.
func (o *output) publish(p *parcel) error {
	p.batch = o.sender.Begin(p.size())
	for i := range p.outputs {
		if err := o.send(p, o.encode(&p.outputs[i])); err != nil {
			return err
		}
	}
	for _, row := range p.hourly {
		if err := o.send(p, &nats.Msg{Subject: o.NATS.Subject(broker.Hourly), Data: row}); err != nil {
			return err
		}
	}
	return nil
}

// encode returns a message that is valid until the next call.
func (o *output) encode(out *operators.Output) *nats.Msg {
	message := &o.message
	origin := broker.Origin{Shard: o.shard, Receipt: out.Receipt, Replay: out.Replay}
	origin.SetIn(message)
	if out.Kind == event.Rejected {
		out.Reject.Topic = o.Kafka.Topic(out.At.Side)
		message.Subject, message.Data = o.NATS.Subject(broker.Rejects), out.Reject.JSON()
		return message
	}
	feed := broker.Predictions
	if out.Kind == event.Settled {
		feed = broker.Settled
	}
	message.Subject = o.NATS.RideSubject(feed, out.Ride.Trip.Medallion)
	message.Data = event.PredictionColumns.AppendJSON(message.Data[:0], &out.Ride)
	return message
}

func (o *output) send(p *parcel, message *nats.Msg) error {
	if o.claim.Age() > state.Lease { // The process has been frozen, and another may have the shard.
		return errors.New("the lease on the shard ran out")
	}
	const overhead = 150 // of headers and the store
	p.bytes += int64(len(message.Subject) + len(message.Data) + overhead)
	return p.batch.Send(message)
}

// canSave reports whether the last checkpoint has been stored.
func (o *output) canSave() bool { return !o.saving.Load() }

// seal publishes what has been added as one parcel, and passes that on to be confirmed. It
// waits if too many are unacknowledged.
func (o *output) seal(ctx context.Context, p parcel) error {
	p.contents, o.open = o.open, contents{}
	if err := o.publish(&p); err != nil {
		return fmt.Errorf("publishing to NATS: %w", err)
	}
	if p.checkpoint {
		o.saving.Store(true)
	}
	o.room.sent.Add(p.bytes)
	o.unanswered.Add(p.bytes)
	select {
	case o.parcels <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run follows the parcels up, and releases the shard after the last.
func (o *output) run(ctx context.Context) error {
	stages, stagesCtx := errgroup.WithContext(ctx)
	saved := make(chan struct{})
	stages.Go(func() error { defer close(o.snapshots); return o.confirm(stagesCtx) })
	stages.Go(func() error { defer close(saved); return o.saveAll(stagesCtx) })
	stages.Go(func() error { return o.renew(stagesCtx, saved) })
	if err := stages.Wait(); err != nil {
		return err
	}
	return o.claim.Release(ctx, o.status())
}

// confirm waits for the acknowledgements of each parcel in turn.
func (o *output) confirm(ctx context.Context) error {
	for p := (parcel{}); !p.last; {
		select {
		case p = <-o.parcels:
		case <-ctx.Done():
			return ctx.Err()
		}
		stored, err := p.batch.Wait(ctx)
		if err != nil {
			return fmt.Errorf("publishing to NATS: %w", err)
		}
		o.sequence = max(o.sequence, stored.Last, p.sequence)
		o.latencies.observe(p.outputs)
		if stored.Unbroken && o.handover != nil {
			o.handOver(ctx, &p, stored.Last)
		}
		if p.outputs != nil {
			o.spare <- p.outputs[:0]
		}
		o.confirmed.Store(new(p.progress))
		o.room.answered.Add(p.bytes)
		o.unanswered.Add(-p.bytes)
		if p.checkpoint {
			p.sequence = o.sequence
			select {
			case o.snapshots <- p:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (o *output) saveAll(ctx context.Context) error {
	for p := range o.snapshots {
		if err := o.save(ctx, p.snapshot, p.progress, p.sequence); err != nil {
			return err
		}
		go o.term.Commit(p.progress.Offsets) //nolint:errcheck // They are only for show, and Kafka may be down.
		o.saving.Store(false)
	}
	return nil
}

// renew keeps the lease and the status fresh until done is closed.
func (o *output) renew(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(statusEvery)
	defer ticker.Stop()
	var stored *operators.Progress
	for {
		if progress := o.confirmed.Load(); progress != stored || o.claim.Age() > state.Lease/3 {
			if err := o.claim.Renew(ctx, o.status()); err != nil {
				return err
			}
			stored = progress
		}
		select {
		case <-ticker.C:
		case <-done:
			return nil
		}
	}
}

// status returns the confirmed progress. While recovery reads again what was
// read before, the status that is stored still describes the stream better.
func (o *output) status() []byte {
	stored, progress := o.claim.Record().Status, o.confirmed.Load()
	var before shardStatus
	if json.Unmarshal(stored, &before) == nil && progress.Ledger.Read() < before.Ledger.Read() {
		return stored
	}
	status, _ := json.Marshal(shardStatus{*progress, o.Model().Name, o.room.paused()}) // numbers and text cannot fail
	return status
}

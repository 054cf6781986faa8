package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// patience is how long a worker may read nothing before it is taken to have stalled.
const patience = 3 * time.Minute

// counts returns the worker's status, but for what only Kafka knows.
func (t *trial) counts(ctx context.Context) (_ *stream.Status, err error) {
	if t.pipeline == nil {
		if t.pipeline, err = stream.Open(ctx, t.output.Config); err != nil {
			return nil, err
		}
	}
	return t.pipeline.Counts(ctx)
}

// awaitStatus shows a trial's status to a function, a few times a second, until that is content.
func (t *trial) awaitStatus(ctx context.Context, content func(*stream.Status) bool) (*stream.Status, error) {
	var read int64
	var failure error
	for moved := time.Now(); time.Since(moved) < patience; {
		if err := broker.Pause(ctx, 250*time.Millisecond); err != nil {
			return nil, err
		}
		if !t.running() {
			return nil, fmt.Errorf("the worker has ended: %s", t.cmd.ProcessState)
		}
		var status *stream.Status
		if status, failure = t.counts(ctx); failure != nil { // A new worker has yet to make its pipeline.
			continue
		}
		if content(status) {
			return status, nil
		}
		if status.Read() != read {
			read, moved = status.Read(), time.Now()
		}
	}
	return nil, errors.Join(fmt.Errorf("the worker has stalled after %d records", read), failure)
}

// awaitLedger waits for the records of a ledger to be read, and fails unless they had its outcomes.
func (t *trial) awaitLedger(ctx context.Context, want operators.Ledger) error {
	status, err := t.awaitStatus(ctx, func(status *stream.Status) bool {
		return status.Trips.Read >= want.Trips.Read && status.Fares.Read >= want.Fares.Read
	})
	if err == nil && status.Ledger != want {
		return fmt.Errorf("the ledger is %+v, and should be %+v", status.Ledger, want)
	}
	return err
}

// joinedLedger is that of rides which have all joined. Some have settled, and some of those by a later fare.
func joinedLedger(rides, settled, laterTips int) operators.Ledger {
	return operators.Ledger{
		Trips:       operators.Account{Read: int64(rides), Joined: int64(rides)},
		Fares:       operators.Account{Read: int64(rides + laterTips), Joined: int64(rides), Settling: int64(laterTips)},
		Predictions: int64(rides),
		Settled:     int64(settled),
	}
}

// beginEmpty starts a worker on new topics, and returns once it runs its shard.
func (b *bench) beginEmpty(ctx context.Context, name string, c contender) (*trial, error) {
	t, err := b.begin(ctx, c, b.topics(name))
	if err != nil {
		return nil, err
	}
	_, err = t.awaitStatus(ctx, func(status *stream.Status) bool { return status.Shards[0].Worker != "" })
	if err != nil {
		return nil, errors.Join(err, t.end(ctx))
	}
	return t, nil
}

package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/recycle"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
)

// idleWait is how often an idle lane confirms that it is. A record that comes
// sooner is fetched at once.
const idleWait = 500 * time.Millisecond

// slowAnswer is how much longer than it was asked to wait Kafka may take before it counts as not reached.
const slowAnswer = 2 * time.Second

// fetcher reads and decodes one lane, a batch ahead of the pipeline.
type fetcher struct {
	kafka       *broker.Kafka
	lane        event.Lane
	name        string // of the lane
	guard       *guard
	skipDeleted bool
	compacted   bool
	misplaced   func(routing string) bool // nil if there is one shard
	maxBytes    int
	log         *slog.Logger

	offset   int64 // to fetch next
	witness  atomic.Pointer[event.Witness]
	batches  chan answer
	taken    chan struct{} // gets a value for each that has left batches
	decoder  *laneDecoder
	lastTime operators.Millis
	// unreachedSince is when the outage began that the next answer ends, or zero.
	unreachedSince time.Time
	// heard is the time of the last answer that the pipeline has had. It belongs to the pipeline's goroutine.
	heard time.Time
	// fed is the answer that the pipeline is reading. It too belongs to that goroutine.
	fed answer
}

// answer is a batch, and when it came.
type answer struct {
	operators.Batch
	came  time.Time
	bytes broker.FetchedBytes // of its records' values
}

var spareRecords = recycle.Slices[operators.Record]{Least: 64}

// recycle lets later fetches have the memory of an answer whose records have all been read.
func (a *answer) recycle() {
	a.bytes.Recycle()
	clear(a.Records)
	spareRecords.Put(a.Records)
	*a = answer{}
}

// errLaneChanged ends a task, whose next start holds the lane to its checkpoint.
var errLaneChanged = errors.New("has lost records that were read")

// run fetches until ctx ends, and signals each batch on fetched.
func (f *fetcher) run(ctx context.Context, fetched chan<- struct{}) error {
	failure := trouble.Log{Logger: f.log, Patience: electionTime}
	// The first answer must not wait: no lane is read until every lane has one.
	wait, interrupted := time.Duration(0), false
	for ctx.Err() == nil {
		asked := time.Now()
		batch, err := f.fetch(ctx, wait, interrupted)
		// The wall clock also runs while the machine sleeps.
		if slow := time.Now().Round(0).Sub(asked) > wait+slowAnswer; f.unreachedSince.IsZero() && (slow || err != nil) {
			f.unreachedSince = asked
		}
		switch {
		case errors.Is(err, broker.ErrOutOfRange):
			err = f.outOfRange(ctx)
		case errors.Is(err, broker.ErrBatchTooLarge):
			err = fatalError{err}
		case err == nil:
			failure.Clear("reading Kafka again")
			wait = idleWait
			f.pass(ctx, batch, fetched)
		}
		if isFatal(err) || errors.Is(err, errLaneChanged) {
			return err
		}
		if interrupted = err != nil; interrupted && broker.Pause(ctx, 200*time.Millisecond) == nil {
			failure.Report("cannot read Kafka; trying again", err)
		}
	}
	return nil
}

// pass returns once the pipeline has taken the batch.
func (f *fetcher) pass(ctx context.Context, batch answer, fetched chan<- struct{}) {
	batch.came = time.Now()
	if !f.unreachedSince.IsZero() {
		batch.Outage = operators.Outage{From: f.unreachedSince.UnixMilli(), To: batch.came.UnixMilli()}
		f.unreachedSince = time.Time{}
	}
	f.batches <- batch
	select {
	case fetched <- struct{}{}:
	default:
	}
	select {
	case <-f.taken:
	case <-ctx.Done():
	}
}

// fetch reads the next records. After an interruption or a change of leader, they count only if
// the log before them is still the same.
func (f *fetcher) fetch(ctx context.Context, wait time.Duration, interrupted bool) (answer, error) {
	asked := time.Now().UnixMilli()
	found, err := f.kafka.Fetch(ctx, event.Position{Lane: f.lane, Offset: f.offset}, f.maxBytes, wait)
	if err != nil {
		return answer{}, err
	}
	witness, count := f.witness.Load(), len(found.Records)
	if witness != nil && (interrupted || count > 0 && found.Records[count-1].LeaderEpoch != witness.LeaderEpoch) {
		if lost, err := f.kafka.Lost(ctx, f.lane, *witness, f.compacted); lost {
			return answer{}, fmt.Errorf("%s %w", f.name, errLaneChanged)
		} else if err != nil {
			return answer{}, err
		}
	}
	if count > 0 {
		f.witness.Store(new(broker.WitnessOf(found.Records[count-1])))
	}

	f.offset = found.Next
	batch := answer{bytes: found.Bytes}
	batch.Records, batch.Next = spareRecords.Get(count)[:0], found.Next
	batch.Behind = found.Next < found.StableEnd
	if found.Next >= found.End {
		batch.CompleteAt = asked
	}
	now := time.Now().UnixMilli()
	for _, in := range found.Records {
		batch.Records = append(batch.Records, f.stamp(in, now))
		r := &batch.Records[len(batch.Records)-1]
		routing, mine, err := f.decoder.decode(ctx, in, r)
		in.Recycle()
		switch {
		case err != nil:
			return answer{}, err
		case !mine:
			batch.Records = batch.Records[:len(batch.Records)-1]
		case routing != "" && f.misplaced != nil:
			r.Misplaced = f.misplaced(routing)
		}
	}
	return batch, nil
}

// stamp returns a record with its place and its times.
func (f *fetcher) stamp(in *kgo.Record, now operators.Millis) operators.Record {
	stamp := in.Timestamp.UnixMilli()
	r := operators.Record{Offset: in.Offset, Value: in.Value, Replay: broker.RowOf(in).Replay, Time: min(stamp, now)}
	r.Arrived = r.Time
	if !broker.StampedByBroker(in) {
		// A producer may stamp anything, such as a pickup in 2013 or 2088. Its
		// stamp can order records, but cannot start a window or hold up a lane.
		r.Arrived = now
		if stamp > now {
			r.Time = f.lastTime
		}
	}
	f.lastTime = r.Time
	return r
}

// hasLostTail reports whether the lane lacks any of what was read before the fetcher's offset.
func (f *fetcher) hasLostTail(ctx context.Context, witness event.Witness, witnessed bool) (bool, error) {
	if witnessed {
		return f.kafka.Lost(ctx, f.lane, witness, f.compacted)
	}
	if f.offset == 0 {
		return false, nil
	}
	ends, err := f.kafka.Ends(ctx)
	return err == nil && event.OffsetOf(ends, f.lane) < f.offset, err
}

// outOfRange explains why Kafka does not have the next offset, or moves past
// the gap if the user has accepted the loss.
func (f *fetcher) outOfRange(ctx context.Context) error {
	starts, err := f.kafka.Starts(ctx)
	if err != nil {
		return err
	}
	ends, err := f.kafka.Ends(ctx)
	if err != nil {
		return err
	}
	start, end := event.OffsetOf(starts, f.lane), event.OffsetOf(ends, f.lane)
	switch {
	case f.offset < start && f.skipDeleted:
		f.guard.incident(ctx, "skipping offsets %d to %d of %s, which were deleted unread", f.offset, start-1, f.name)
		f.offset = start
		return nil
	case f.offset < start:
		return fatalError{fmt.Errorf("retention deleted offsets %d to %d of %s before they were read: "+
			"run with --skip-deleted to go on without them", f.offset, start-1, f.name)}
	case end >= 0 && f.offset > end:
		return fmt.Errorf("%s %w", f.name, errLaneChanged)
	}
	return broker.ErrOutOfRange
}

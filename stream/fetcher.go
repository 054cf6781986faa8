package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// fetchBytes is shared among a task's lanes. About three fetches of each are
	// in memory at once: one being joined, one ready, and one being decoded.
	fetchBytes    = 4 << 20
	minFetchBytes = 64 << 10
	// idleWait is how often an idle lane confirms that it is. A record that comes
	// sooner is fetched at once.
	idleWait = 500 * time.Millisecond
)

// fetcher reads and decodes one lane, a batch ahead of the pipeline.
type fetcher struct {
	*task
	lane     event.Lane
	offset   int64 // to fetch next
	maxBytes int
	batches  chan operators.Batch

	decoder     operators.Decoder
	partitionOf func(medallion string) int32 // nil if there is one shard
	lastTime    operators.Millis
}

// fetchers returns one for each of the shard's lanes.
func (t *task) fetchers(ctx context.Context) ([]*fetcher, error) {
	layout, lanes := t.store.Layout, t.term.Shards[t.shard]
	counts, err := t.Kafka.PartitionCounts(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkPartitions(layout, counts); err != nil {
		return nil, fatalError{err}
	}
	for _, known := range t.pipeline.Progress().Offsets {
		if !slices.Contains(lanes, known.Lane) {
			return nil, fatalError{fmt.Errorf("%s no longer has partition %d: if the topic was made anew, start another pipeline with --name", t.Kafka.Topic(known.Side), known.Partition)}
		}
	}
	var fetchers []*fetcher
	for _, lane := range lanes {
		f := &fetcher{task: t, lane: lane, maxBytes: max(fetchBytes/len(lanes), minFetchBytes), batches: make(chan operators.Batch, 1)}
		f.offset = t.pipeline.AddLane(event.Position{Lane: lane, Offset: layout.Starts[lane.Side][lane.Partition]})
		if layout.Shards > 1 {
			f.partitionOf = broker.Partitioner(layout.Partitions)
		}
		fetchers = append(fetchers, f)
	}
	return fetchers, nil
}

// feed gives the pipeline the lane's next batch, if it wants one and one is
// ready. It reports whether that brought more than the news that time has passed.
func (f *fetcher) feed(pipeline *operators.Pipeline) bool {
	if len(f.batches) == 0 || !pipeline.Wants(f.lane) {
		return false
	}
	return pipeline.Feed(f.lane, <-f.batches)
}

// run fetches until ctx ends, and signals each batch on fetched.
func (f *fetcher) run(ctx context.Context, fetched chan<- struct{}) error {
	log := f.log.With("topic", f.Kafka.Topic(f.lane.Side), "partition", f.lane.Partition)
	failure := trouble.Log{Logger: log, Patience: patience}
	// The first answer must not wait: no lane is read until every lane has one.
	for wait := time.Duration(0); ctx.Err() == nil; {
		batch, err := f.fetch(ctx, wait)
		if errors.Is(err, broker.ErrOutOfRange) {
			err = f.outOfRange(ctx)
		} else if err == nil {
			failure.Clear("reading Kafka again")
			wait = idleWait
			select {
			case f.batches <- batch:
			case <-ctx.Done():
			}
			select {
			case fetched <- struct{}{}:
			default:
			}
		}
		if _, ok := errors.AsType[fatalError](err); ok {
			return err
		} else if err != nil && broker.Pause(ctx, 200*time.Millisecond) == nil {
			failure.Report("cannot read Kafka; trying again", err)
		}
	}
	return nil
}

func (f *fetcher) fetch(ctx context.Context, wait time.Duration) (operators.Batch, error) {
	asked := time.Now().UnixMilli()
	found, err := f.Kafka.Fetch(ctx, event.Position{Lane: f.lane, Offset: f.offset}, f.maxBytes, wait)
	if err != nil {
		return operators.Batch{}, err
	}
	now := time.Now().UnixMilli()
	f.offset = found.Next
	batch := operators.Batch{Records: make([]operators.Record, len(found.Records)), Next: found.Next, Behind: found.Next < found.StableEnd}
	if found.Next >= found.End {
		batch.CompleteAt = asked
	}
	for i, in := range found.Records {
		r := &batch.Records[i]
		*r = operators.Record{Offset: in.Offset, Value: in.Value, Replay: broker.RowOf(in).Replay, Time: min(in.Timestamp.UnixMilli(), now)}
		r.Arrived = r.Time
		if in.Attrs.TimestampType() != logAppendTime {
			// A producer may stamp anything, such as a pickup in 2013 or 2088. Its
			// stamp can order records, but cannot start a window or hold up a lane.
			if r.Arrived = now; in.Timestamp.UnixMilli() > now {
				r.Time = f.lastTime
			}
		}
		f.lastTime = r.Time
		if medallion := f.decoder.Decode(f.lane.Side, r); medallion != "" && f.partitionOf != nil {
			r.Misplaced = int(f.partitionOf(medallion))%f.store.Layout.Shards != f.shard
		}
	}
	return batch, nil
}

// logAppendTime is the timestamp type of records that the broker stamped.
const logAppendTime = 1

// outOfRange explains why Kafka does not have the next offset, or moves past
// the gap if the user has accepted the loss.
func (f *fetcher) outOfRange(ctx context.Context) error {
	starts, err := f.Kafka.Starts(ctx)
	if err != nil {
		return err
	}
	ends, err := f.Kafka.Ends(ctx)
	if err != nil {
		return err
	}
	place := fmt.Sprintf("%s partition %d", f.Kafka.Topic(f.lane.Side), f.lane.Partition)
	start, end := event.OffsetOf(starts, f.lane), event.OffsetOf(ends, f.lane)
	switch {
	case f.offset < start && f.config.SkipDeleted:
		f.log.Warn(fmt.Sprintf("skipping offsets %d to %d of %s, which were deleted unread", f.offset, start-1, place))
		f.offset = start
		return nil
	case f.offset < start:
		return fatalError{fmt.Errorf("retention deleted offsets %d to %d of %s before they were read: run with --skip-deleted to go on without them", f.offset, start-1, place)}
	case end >= 0 && f.offset > end:
		return fatalError{fmt.Errorf("%s ends at offset %d, but the pipeline had read to %d: if this is another Kafka or a new topic, start another pipeline with --name", place, end, f.offset)}
	}
	return broker.ErrOutOfRange
}

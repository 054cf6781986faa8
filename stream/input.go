package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// fetchBytes is shared among a task's lanes. Two fetches of each are in memory at once:
	// one being joined, and the next.
	fetchBytes    = 2 << 20
	minFetchBytes = 64 << 10
)

// input is the lanes of one task.
type input struct {
	kafka       *broker.Kafka
	layout      state.Layout
	shard       int
	lanes       []event.Lane
	guard       *guard
	skipDeleted bool
	log         *slog.Logger

	config   *Config
	registry *hindrance
	unused   *unusedFields

	fetchers []*fetcher
}

// open checks that each lane still is what a checkpoint had read, and makes its fetcher. It reports
// whether the pipeline's lanes or offsets are now other than the checkpoint's.
func (in *input) open(
	ctx context.Context, pipeline *operators.Pipeline, checkpoint *state.Checkpoint, identity *state.Identity,
) (moved bool, err error) {
	found := surroundings{names: in.layout.Topics}
	if found.topics, err = in.kafka.DescribeTopics(ctx); err != nil {
		return false, err
	}
	if mismatch := found.otherTopics(identity); mismatch != nil {
		return false, errors.New(mismatch.What) // The guard stops the worker if that lasts.
	}
	if err := checkPartitions(in.layout, found.topics.Partitions); err != nil {
		return false, fatalError{err}
	}
	before := pipeline.Progress().Offsets
	for _, known := range before {
		if slices.Contains(in.lanes, known.Lane) {
			continue
		}
		if !topicReplaced(checkpoint, identity, known.Side) {
			return false, fmt.Errorf("the group has not given out %s", in.describe(known.Lane))
		}
		pipeline.DropLane(known.Lane)
	}
	for _, lane := range in.lanes {
		f := in.newFetcher(lane, identity)
		// Nothing says whether Kafka could be reached while no worker ran the shard.
		f.heard = cmp.Or(checkpoint.Heard, checkpoint.Taken)
		f.unreachedSince = f.heard
		if err := in.position(ctx, f, pipeline, checkpoint, identity); err != nil {
			return false, err
		}
		in.fetchers = append(in.fetchers, f)
	}
	return !slices.Equal(before, pipeline.Progress().Offsets) || checkpoint.Topics != identity.Topics, nil
}

func (in *input) newFetcher(lane event.Lane, identity *state.Identity) *fetcher {
	topic := in.kafka.Topic(lane.Side)
	f := &fetcher{
		kafka: in.kafka, lane: lane, name: in.describe(lane), guard: in.guard, skipDeleted: in.skipDeleted,
		compacted: slices.Contains(identity.Compacted, topic),
		maxBytes:  max(fetchBytes/len(in.lanes), minFetchBytes),
		batches:   make(chan answer, 1),
		taken:     make(chan struct{}, 1),
		log:       in.log.With("topic", topic, "partition", lane.Partition),
	}
	f.decoder = newLaneDecoder(in, lane.Side, f.log)
	if shards := in.layout.Shards; shards > 1 {
		partitionOf := broker.Partitioner(in.layout.Partitions)
		f.misplaced = func(routing string) bool { return int(partitionOf(routing))%shards != in.shard }
	}
	return f
}

func (in *input) describe(lane event.Lane) string {
	return fmt.Sprintf("%s partition %d", in.kafka.Topic(lane.Side), lane.Partition)
}

// position sets where a fetcher starts, and tells the pipeline.
func (in *input) position(
	ctx context.Context, f *fetcher, pipeline *operators.Pipeline, checkpoint *state.Checkpoint, identity *state.Identity,
) error {
	side, partition := f.lane.Side, f.lane.Partition
	start := event.Position{Lane: f.lane}
	if identity.Topics[side] == identity.FirstTopics[side] {
		start.Offset = in.layout.Starts[side][partition]
	}
	f.offset = pipeline.AddLane(start)
	seek := func(offset int64) {
		f.offset = offset
		pipeline.Seek(event.Position{Lane: f.lane, Offset: offset})
	}
	if topicReplaced(checkpoint, identity, side) {
		starts, err := in.kafka.Starts(ctx)
		seek(max(0, event.OffsetOf(starts, f.lane)))
		return err
	}

	witness, witnessed := checkpoint.Witnesses[side][partition]
	lost, err := f.hasLostTail(ctx, witness, witnessed)
	if err != nil {
		return err
	}
	if !lost {
		if witnessed {
			f.witness.Store(&witness)
		}
		return nil
	}
	mismatch := &MismatchError{
		Change: ChangedTopics,
		What: fmt.Sprintf("%s has lost records that the pipeline had read, up to offset %d, and new ones may have "+
			"taken their offsets", f.name, f.offset),
		Remedy:  "restore the topic",
		Outcome: "read it again from where the new records can start; old rides may be predicted again, but land once",
	}
	if !in.guard.accepts(ChangedTopics) {
		return mismatch
	}
	first, err := in.firstNewOffset(ctx, f, witness)
	if err != nil {
		return err
	}
	from := event.Position{Lane: f.lane, Offset: min(first, f.offset)}
	if err := in.guard.prepareToReread(ctx, from); err != nil {
		return err
	}
	seek(from.Offset)
	in.guard.incident(ctx, "%s; --accept %s goes on from offset %d", mismatch.What, ChangedTopics, f.offset)
	return nil
}

// firstNewOffset returns where records can start that came after a lane had lost its tail.
func (in *input) firstNewOffset(ctx context.Context, f *fetcher, lost event.Witness) (int64, error) {
	first, err := in.kafka.FirstAfter(ctx, f.lane, lost)
	if err != nil {
		return 0, err
	}
	record, err := in.guard.store.Shard(ctx, in.shard)
	if err != nil {
		return 0, err
	}
	for _, older := range record.Checkpoints {
		witness, witnessed := older.Witnesses[f.lane.Side][f.lane.Partition]
		if !witnessed || witness.Offset < first {
			continue
		}
		if lost, err := in.kafka.Lost(ctx, f.lane, witness, false); err != nil || !lost {
			return witness.Offset + 1, err
		}
	}
	return first, nil
}

// holdsAllAfter reports whether Kafka still has every record that follows a checkpoint.
func (in *input) holdsAllAfter(ctx context.Context, checkpoint *state.Checkpoint, identity *state.Identity) (bool, error) {
	starts, err := in.kafka.Starts(ctx)
	lacks := func(lane event.Lane) bool {
		return topicReplaced(checkpoint, identity, lane.Side) ||
			event.OffsetOf(starts, lane) > checkpoint.Offsets[lane.Side][lane.Partition]
	}
	return err == nil && !slices.ContainsFunc(in.lanes, lacks), err
}

// topicReplaced reports whether a checkpoint's offsets are of an earlier topic than the pipeline's.
func topicReplaced(checkpoint *state.Checkpoint, identity *state.Identity, side event.Side) bool {
	return cmp.Or(checkpoint.Topics[side], identity.FirstTopics[side]) != identity.Topics[side]
}

// feed gives the pipeline the records that it wants and that are ready. It reports whether that
// brought more than the news that time has passed.
func (in *input) feed(pipeline *operators.Pipeline) (further bool) {
	for _, f := range in.fetchers {
		if !pipeline.Wants(f.lane) {
			continue
		}
		f.fed.recycle()
		if len(f.batches) > 0 {
			f.fed = <-f.batches
			f.taken <- struct{}{}
			f.heard = f.fed.came
			further = pipeline.Feed(f.lane, f.fed.Batch) || further
		}
	}
	return further
}

// heard returns a time up to which the pipeline knows of every outage.
func (in *input) heard() time.Time {
	return slices.MinFunc(in.fetchers, func(a, b *fetcher) int { return a.heard.Compare(b.heard) }).heard
}

// witnesses returns the last record that each lane has fetched.
func (in *input) witnesses() [2]map[int32]event.Witness {
	all := [2]map[int32]event.Witness{{}, {}}
	for _, f := range in.fetchers {
		if witness := f.witness.Load(); witness != nil {
			all[f.lane.Side][f.lane.Partition] = *witness
		}
	}
	return all
}

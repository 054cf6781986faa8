package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// Resharded says what a change of the number of shards has carried over.
type Resharded struct {
	Before int `json:"shards_before"`
	Shards int `json:"shards"`
	// WaitingHalves and OpenRides are beside those that are remembered.
	WaitingHalves int64                `json:"waiting_halves"`
	OpenRides     int64                `json:"open_rides"`
	Remembered    operators.Remembered `json:"remembered"`
	// CopiedIDs is that of [operators.Moved]. Remembered counts them too.
	CopiedIDs int64 `json:"copied_ids"`
	// Unread counts the offsets in Kafka that one shard had yet to read, and now several will.
	Unread int64 `json:"unread"`
}

// Reshard gives the pipeline another number of shards, or does nothing if it has as many. Unless it is
// forced, it refuses to part rides from their later records.
func (s *Stopped) Reshard(ctx context.Context, shards int, force bool) (result Resharded, err error) {
	layout := s.pipeline.store.Layout
	result = Resharded{Before: layout.Shards, Shards: shards}
	if shards != layout.Shards {
		if result.CopiedIDs, err = s.changeShards(ctx, shards, force); err != nil {
			return result, err
		}
	}
	status, _, err := s.pipeline.shards(ctx)
	if err != nil {
		return result, err
	}
	result.WaitingHalves = status.Trips.Waiting + status.Fares.Waiting
	result.OpenRides, result.Remembered = status.Predictions-status.Settled, status.Remembered
	if result.Before == 1 && shards > 1 {
		if status, err = s.pipeline.Counts(ctx); err != nil {
			return result, err
		}
		result.Unread = status.Lag
	}
	return result, nil
}

func (s *Stopped) changeShards(ctx context.Context, shards int, force bool) (copiedIDs int64, err error) {
	layout, err := s.layoutFor(ctx, shards)
	if err != nil {
		return 0, err
	}
	move := &operators.Move{Partition: broker.Partitioner(layout.Partitions)}
	moved, err := s.move(ctx, move, shards)
	if err != nil {
		return 0, err
	}
	if moved.Misplaced > 0 && !force {
		return 0, fmt.Errorf("%d remembered rides came on other partitions than murmur2 gives their keys, so their "+
			"later records would not find them: choose a number of shards that divides %d, or have every producer "+
			"use murmur2 and add --force", moved.Misplaced, len(s.records))
	}
	return moved.CopiedIDs, s.commit(ctx, move, layout)
}

// layoutFor fails unless the topics suit a number of shards. One needs no look at them.
func (s *Stopped) layoutFor(ctx context.Context, shards int) (layout state.Layout, err error) {
	p := s.pipeline
	layout = p.store.Layout
	layout.Shards, layout.Resharded = shards, s.end
	if shards == 1 {
		layout.Partitions = 0
		return layout, nil
	}
	if err := p.dialKafka(ctx); err != nil {
		return layout, err
	}
	found := surroundings{names: layout.Topics}
	if found.topics, err = p.Kafka.DescribeTopics(ctx); err != nil {
		return layout, fmt.Errorf("asking Kafka about the topics: %w", err)
	}
	if mismatch := found.otherTopics(&s.identity); mismatch != nil && s.identity.Pipeline != "" {
		return layout, errors.New(mismatch.What + ": check --kafka")
	}
	if layout.Partitions == 0 {
		layout.Partitions = found.topics.Partitions[event.Trips]
	}
	return layout, checkPartitions(layout, found.topics.Partitions)
}

// restateHourly publishes every row of the hourly report again. A subscriber keeps a row for each shard,
// so a shard that had a row, or may have, is given one even if that is now empty.
func (p *Pipeline) restateHourly(ctx context.Context, shardsBefore int) error {
	all, shards := report.NewSet(), p.store.Layout.Shards
	for shard := range shards {
		if err := p.addStored(ctx, all, shard, report.Hourly, &Report{}); err != nil {
			return err
		}
	}
	writer, err := p.fenceForReshard(ctx)
	if err != nil {
		return err
	}
	defer writer.Close()
	for shard := range max(shards, shardsBefore) {
		own := report.NewSet()
		if err := p.addStored(ctx, own, shard, report.Hourly, &Report{}); err != nil {
			return err
		}
		if shard < shardsBefore {
			own.Restate(all)
		} else {
			own.Restate(own)
		}
		if err := p.writeHourly(ctx, writer, hourlyRows(own, shard)); err != nil {
			return fmt.Errorf("publishing the hourly report of the new shards: %w", err)
		}
	}
	return nil
}

func (p *Pipeline) fenceForReshard(ctx context.Context) (*outlog.Writer, error) {
	log := outlog.Log{NATS: p.NATS}
	if _, err := log.Ensure(ctx); err != nil { // The stream of format 1 has no fences.
		return nil, err
	}
	marker, err := log.Marker(ctx, 0)
	if err != nil {
		return nil, err
	}
	return log.Fence(ctx, 0, marker, "reshard")
}

func (p *Pipeline) writeHourly(ctx context.Context, writer *outlog.Writer, rows [][]byte) error {
	for some := range slices.Chunk(rows, stepsAtOnce) {
		batch, err := writer.Write(ctx, len(some), func(i int) *nats.Msg {
			return &nats.Msg{Subject: p.NATS.Subject(broker.Hourly), Data: some[i]}
		})
		if err != nil {
			return err
		}
		if _, err := batch.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

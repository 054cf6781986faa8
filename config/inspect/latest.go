package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// latest returns about so many of a topic's last records, newest first. It joins no group, and makes no topic.
func latest(ctx context.Context, brokers broker.Config, topic string, wanted int) ([]*kgo.Record, error) {
	brokers.TripsTopic, brokers.FaresTopic = topic, topic
	kafka, err := broker.DialKafka(ctx, brokers)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	starts, err := kafka.Starts(ctx)
	if err != nil {
		return nil, err
	}
	ends, err := kafka.StableEnds(ctx)
	if err != nil {
		return nil, err
	}
	if len(starts) == 0 || len(starts) != len(ends) {
		return nil, fmt.Errorf("%w: %s", broker.ErrNoTopic, topic)
	}

	var filled []int
	for i, start := range starts {
		if start.Side == event.Trips && start.Offset < ends[i].Offset {
			filled = append(filled, i)
		}
	}
	const mostPartitions = 16
	filled = filled[:min(len(filled), mostPartitions)]
	var all []*kgo.Record
	for _, i := range filled {
		records, err := tail(ctx, kafka, starts[i], ends[i].Offset, (wanted+len(filled)-1)/len(filled))
		if err != nil {
			return nil, fmt.Errorf("reading %s partition %d: %w", topic, starts[i].Partition, err)
		}
		all = append(all, records...)
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b *kgo.Record) int { return b.Timestamp.Compare(a.Timestamp) })
	return all[:min(len(all), wanted)], nil
}

// tail returns a partition's last records. Markers and compaction leave offsets that hold none.
func tail(
	ctx context.Context, kafka *broker.Kafka, start event.Position, end int64, wanted int,
) ([]*kgo.Record, error) {
	const fetchBytes, offsetsPerRecord = 256 << 10, 4
	from := start
	from.Offset = max(start.Offset, end-int64(offsetsPerRecord*wanted))
	var records []*kgo.Record
	for from.Offset < end {
		fetched, err := kafka.Fetch(ctx, from, fetchBytes, 0)
		if err != nil {
			return nil, err
		}
		for _, record := range fetched.Records {
			record.Partition = from.Partition
			records = append(records, record)
		}
		records = slices.Delete(records, 0, max(0, len(records)-wanted))
		if fetched.Next <= from.Offset {
			break
		}
		from.Offset = fetched.Next
	}
	return records, nil
}

// Package kafka sends predictions to a Kafka topic, with settlements and revisions if asked for.
package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// Every is the time between commits, and so the longest that a prediction waits to be sent.
const Every = 100 * time.Millisecond

// KindHeader names the feed that a record is of: predictions, settled or revised.
const KindHeader = "Tipstream-Kind"

const (
	// maxWaitingBytes bounds the records that wait in memory.
	maxWaitingBytes = 4 << 20
	// ownershipHolds is how long the word that a shard is ours is trusted. It is far less than a takeover takes.
	ownershipHolds = time.Second
	// shortestAbsence is less than it takes for another owner to fail, and the shard to come back.
	shortestAbsence = 5 * time.Second
)

var kinds = map[event.OutputKind][]byte{
	event.Predicted: []byte(broker.Predictions),
	event.Settled:   []byte(broker.Settled),
	event.Revised:   []byte(broker.Revised),
}

// Sink is the [sink.Sink] of one shard. Kafka cannot store its mark, so it delivers at least once.
//
//   - The pipeline records a mark only after Kafka has acknowledged all before it, and each batch starts from there.
//   - A partition has one request on its way at a time, and none after one that failed, so no record overtakes another.
//   - Kafka has no fence. Instead the sink sends nothing unless it has just been told that the shard is still ours.
type Sink struct {
	topic   Topic
	brokers broker.Config
	log     *slog.Logger

	writer      *broker.TopicWriter // nil until it has connected
	partitions  []partition
	partitionOf func(key string) int32

	feed         sink.Feed
	waitingBytes int
	ownedAt      time.Time
}

// Open returns a sink for a pipeline's brokers, which connects when it is first used.
func (t Topic) Open(brokers broker.Config, log *slog.Logger) *Sink {
	return &Sink{topic: t, brokers: brokers, log: log.With("sink", t.String())}
}

// Takes implements [sink.Sink].
func (s *Sink) Takes(receipt *event.Receipt) bool {
	return receipt.Kind == event.Predicted ||
		receipt.Kind == event.Settled && s.topic.Settled ||
		receipt.Kind == event.Revised && s.topic.Revised
}

// Begin implements [sink.Sink]. It makes the topic, if the pipeline may make topics.
func (s *Sink) Begin(ctx context.Context, feed sink.Feed) (broker.Mark, error) {
	s.feed = feed
	s.forgetIfOwnerChanged()
	count, err := s.countPartitions(ctx)
	if err != nil {
		return broker.Mark{}, err
	}
	if count != len(s.partitions) {
		s.partitions, s.partitionOf = make([]partition, count), broker.Partitioner(count)
	}
	return feed.Resume(feed.Recorded)
}

// forgetIfOwnerChanged has all records sent again that are not committed. Another owner may have
// repeated only the first of them, and a ride's last record must be its last output.
func (s *Sink) forgetIfOwnerChanged() {
	if !slices.ContainsFunc(s.partitions, func(p partition) bool { return len(p.taken) > 0 }) {
		return
	}
	if time.Since(s.ownedAt) > shortestAbsence || s.checkOwned() != nil {
		clear(s.partitions)
	}
}

func (s *Sink) countPartitions(ctx context.Context) (int, error) {
	if count, err := s.connect(ctx); count > 0 || err != nil {
		return count, err
	}
	s.Close() // What it knows of the topic would be out of date for a while.
	s.partitions = nil
	if _, err := broker.EnsureTopic(ctx, s.brokers, s.topic.Name); err != nil {
		return 0, err
	}
	if s.feed.Recorded.Sequence > 0 {
		s.log.Warn("the topic had been deleted, and the new one lacks the records that were sent before")
	}
	count, err := s.connect(ctx)
	if count == 0 && err == nil {
		err = errors.New("the new topic is not yet listed")
	}
	return count, err
}

// connect returns the number of partitions, 0 if there is no topic.
func (s *Sink) connect(ctx context.Context) (partitions int, err error) {
	if s.writer == nil {
		if s.writer, err = broker.DialTopic(ctx, s.brokers, s.topic.Name); err != nil {
			return 0, err
		}
	}
	return s.writer.Partitions(ctx)
}

// Put implements [sink.Sink].
func (s *Sink) Put(ctx context.Context, receipt *event.Receipt, ride *event.Prediction) error {
	const usualBytes = 3000
	key := ride.ID.String()
	record := broker.KeyedRecord{
		Key:   []byte(key),
		Value: ride.AppendJSON(make([]byte, 0, usualBytes)),
		Headers: []kafka.Header{
			{Key: KindHeader, Value: kinds[receipt.Kind]},
			{Key: broker.IDHeader, Value: []byte(receipt.MessageID())},
		},
	}
	if s.partitions[s.partitionOf(key)].add(record) {
		s.waitingBytes += cap(record.Value)
	}
	if s.waitingBytes < maxWaitingBytes {
		return nil
	}
	return s.send(ctx)
}

// SetAside implements [sink.Sink]. Consumers are spared the message, of which the follower has warned.
func (*Sink) SetAside(context.Context, uint64, []byte) error { return nil }

// Commit implements [sink.Sink]. After a failure, Kafka may have part of the batch.
func (s *Sink) Commit(ctx context.Context, _ broker.Mark) error {
	if err := s.send(ctx); err != nil {
		return err
	}
	for i := range s.partitions {
		s.partitions[i].commit()
	}
	return nil
}

func (s *Sink) send(ctx context.Context) error {
	if s.waitingBytes == 0 {
		return nil
	}
	s.waitingBytes = 0
	if err := s.checkOwned(); err != nil {
		return err
	}
	var requests errgroup.Group
	for i := range s.partitions {
		if len(s.partitions[i].waiting) > 0 {
			requests.Go(func() error { return s.partitions[i].send(ctx, s.writer, i) })
		}
	}
	return requests.Wait()
}

func (s *Sink) checkOwned() error {
	if time.Since(s.ownedAt) < ownershipHolds {
		return nil
	}
	asked := time.Now()
	if err := s.feed.Owned(); err != nil {
		return err
	}
	s.ownedAt = asked
	return nil
}

// End implements [sink.Sink].
func (s *Sink) End() {
	s.waitingBytes = 0
	for i := range s.partitions {
		s.partitions[i].restart()
	}
}

// Close implements [sink.Sink].
func (s *Sink) Close() {
	if s.writer != nil {
		s.writer.Close()
		s.writer = nil
	}
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tipstream/tipstream/event"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = 15 * time.Second
)

// Kafka is a connection to a pipeline's two topics.
type Kafka struct {
	Config
	transport *kafka.Transport
	client    *kafka.Client
	timeouts  kafkaTimeouts
	register  *NATS // of the topics that it makes, or nil
}

// DialKafka connects, and fails if no broker answers.
func DialKafka(ctx context.Context, config Config) (*Kafka, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	encryption, errTLS := config.KafkaSecurity.TLS.Config()
	login, errSASL := config.KafkaSecurity.mechanism()
	if err := cmp.Or(errTLS, errSASL); err != nil {
		return nil, fmt.Errorf("the settings for Kafka: %w", err)
	}
	timeouts := config.kafkaTimeouts()
	transport := &kafka.Transport{
		TLS:            encryption,
		SASL:           login,
		ClientID:       "tipstream",
		DialTimeout:    timeouts.dial,
		IdleTimeout:    timeouts.idle,
		MetadataTTL:    timeouts.metadata,
		MetadataTopics: config.Topics(),
	}
	if byToken, ok := login.(*bearer); ok {
		byToken.reconnect = transport.CloseIdleConnections
	}
	client := &kafka.Client{Addr: kafka.TCP(config.Kafka...), Transport: transport, Timeout: timeouts.request}
	k := &Kafka{Config: config, transport: transport, client: client, timeouts: timeouts}
	if _, err := k.PartitionCounts(ctx); err != nil {
		k.Close()
		return nil, explain("Kafka", strings.Join(config.Kafka, ","), err)
	}
	return k, nil
}

// Close releases the connection.
func (k *Kafka) Close() {
	if byToken, ok := k.transport.SASL.(*bearer); ok {
		byToken.stop()
	}
	k.transport.CloseIdleConnections()
}

// PartitionCounts returns the size of each side's topic, 0 if it does not exist.
func (k *Kafka) PartitionCounts(ctx context.Context) (counts [2]int, err error) {
	metadata, err := k.client.Metadata(ctx, &kafka.MetadataRequest{Topics: k.Topics()})
	if err != nil {
		return counts, err
	}
	for _, topic := range metadata.Topics {
		if topic.Error != nil && !errors.Is(topic.Error, kafka.UnknownTopicOrPartition) && !errors.Is(topic.Error, kafka.LeaderNotAvailable) {
			return counts, fmt.Errorf("topic %s: %w", topic.Name, topic.Error)
		}
		for _, side := range k.sidesOf(topic.Name) {
			counts[side] = len(topic.Partitions)
		}
	}
	return counts, nil
}

// Starts returns the first offset that each lane still holds.
func (k *Kafka) Starts(ctx context.Context) ([]event.Position, error) {
	return k.offsets(ctx, kafka.FirstOffset, kafka.ReadUncommitted)
}

// Ends returns the offset after the last record of each lane.
func (k *Kafka) Ends(ctx context.Context) ([]event.Position, error) {
	return k.offsets(ctx, kafka.LastOffset, kafka.ReadUncommitted)
}

// StableEnds is like Ends, but stops before any open transaction.
func (k *Kafka) StableEnds(ctx context.Context) ([]event.Position, error) {
	return k.offsets(ctx, kafka.LastOffset, kafka.ReadCommitted)
}

// offsets tries for a while, since a partition is without a leader for a moment
// after it is made or moved.
func (k *Kafka) offsets(ctx context.Context, which int64, isolation kafka.IsolationLevel) ([]event.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	for {
		positions, err := k.listOffsets(ctx, which, isolation)
		if err == nil {
			return positions, nil
		}
		if Pause(ctx, 100*time.Millisecond) != nil {
			return nil, fmt.Errorf("asking Kafka for offsets: %w", err)
		}
	}
}

func (k *Kafka) listOffsets(ctx context.Context, which int64, isolation kafka.IsolationLevel) ([]event.Position, error) {
	counts, err := k.PartitionCounts(ctx)
	if err != nil || counts == [2]int{} {
		return nil, err
	}
	request := &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{}, IsolationLevel: isolation}
	for _, side := range k.ownSides() {
		for partition := range counts[side] {
			request.Topics[k.Topic(side)] = append(request.Topics[k.Topic(side)], kafka.OffsetRequest{Partition: partition, Timestamp: which})
		}
	}
	response, err := k.client.ListOffsets(ctx, request)
	if err != nil {
		return nil, err
	}
	positions := make([]event.Position, counts[0]+counts[1])
	for topic, partitions := range response.Topics {
		for _, p := range partitions {
			if p.Error != nil {
				return nil, fmt.Errorf("%s partition %d: %w", topic, p.Partition, p.Error)
			}
			// kafka-go files the answer under either name, and leaves the other at 0 or less.
			offset := max(p.FirstOffset, p.LastOffset)
			for _, side := range k.sidesOf(topic) {
				lane := event.Lane{Side: side, Partition: int32(p.Partition)}
				positions[int(side)*counts[0]+p.Partition] = event.Position{Lane: lane, Offset: offset}
			}
		}
	}
	return positions, nil
}

// Partitioner returns the function that places a medallion in one of n
// partitions, as Java's producer does.
func Partitioner(n int) func(medallion string) int32 {
	partitions := make([]int, n)
	for i := range partitions {
		partitions[i] = i
	}
	return func(medallion string) int32 {
		return int32(kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: []byte(medallion)}, partitions...))
	}
}

// patiently repeats a request for as long as Kafka refuses it only for now, as during an election.
func (k *Kafka) patiently(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	for {
		if err := request(ctx); !IsRetriable(err) || Pause(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// Pause waits for a while, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// rootCause strips the call chain that clients put before "connection refused".
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

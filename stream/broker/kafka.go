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
	defaultPartitions = 4
	dialTimeout       = 5 * time.Second
	requestTimeout    = 15 * time.Second
)

// ErrNoTopic means that a topic does not exist, and is for someone else to make.
var ErrNoTopic = errors.New("there is no such topic")

// Kafka is a connection to a pipeline's two topics.
type Kafka struct {
	Config
	transport *kafka.Transport
	client    *kafka.Client
	timeouts  kafkaTimeouts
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
	k := &Kafka{config, transport, client, timeouts}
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

// EnsureTopics makes the topics that do not exist, and returns the size of both.
func (k *Kafka) EnsureTopics(ctx context.Context) (counts [2]int, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	for {
		if counts, err = k.PartitionCounts(ctx); err != nil || min(counts[0], counts[1]) > 0 {
			return counts, err
		}
		for _, side := range k.ownSides() {
			if counts[side] == 0 && k.ExistingTopics {
				return counts, fmt.Errorf("%w: %s", ErrNoTopic, k.Topic(side))
			} else if counts[side] == 0 {
				if err := k.createTopic(ctx, k.Topic(side), cmp.Or(k.Partitions, counts[side.Other()], defaultPartitions)); err != nil {
					return counts, err
				}
			}
		}
		if err := Pause(ctx, 50*time.Millisecond); err != nil {
			return counts, fmt.Errorf("waiting for the new topics: %w", err)
		}
	}
}

func (k *Kafka) createTopic(ctx context.Context, topic string, partitions int) error {
	created, err := k.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: topic, NumPartitions: partitions, ReplicationFactor: cmp.Or(k.KafkaReplicas, -1),
		// Retention would delete at once a record that its producer stamped 2013.
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "message.timestamp.type", ConfigValue: "LogAppendTime"}},
	}}})
	if err == nil {
		err = created.Errors[topic]
	}
	if errors.Is(err, kafka.TopicAuthorizationFailed) || errors.Is(err, kafka.ClusterAuthorizationFailed) || errors.Is(err, kafka.PolicyViolation) {
		return fmt.Errorf("%w: %s, and Kafka does not let us make it", ErrNoTopic, topic)
	} else if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
		return fmt.Errorf("cannot make the topic %s (%w): make it yourself, or name another", topic, err)
	}
	return nil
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

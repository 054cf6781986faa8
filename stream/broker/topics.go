package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"
)

const defaultPartitions = 4

// ErrNoTopic means that a topic does not exist, and is for someone else to make.
var ErrNoTopic = errors.New("there is no such topic")

// EnsureTopics makes the topics that do not exist, and returns the size of both.
func (k *Kafka) EnsureTopics(ctx context.Context) (counts [2]int, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	for {
		if counts, err = k.PartitionCounts(ctx); err != nil || min(counts[0], counts[1]) > 0 {
			return counts, err
		}
		for _, side := range k.ownSides() {
			if counts[side] > 0 {
				continue
			}
			partitions := cmp.Or(k.Partitions, counts[side.Other()], defaultPartitions)
			if err := k.createTopic(ctx, k.Topic(side), partitions); err != nil {
				return counts, err
			}
		}
		if err := Pause(ctx, 50*time.Millisecond); err != nil {
			return counts, fmt.Errorf("waiting for the new topics: %w", err)
		}
	}
}

// EnsureTopic is like [Kafka.EnsureTopics], for another topic of a pipeline, such as a sink's.
func EnsureTopic(ctx context.Context, config Config, topic string) (partitions int, err error) {
	config.TripsTopic, config.FaresTopic = topic, topic
	k, err := DialKafka(ctx, config)
	if err != nil {
		return 0, err
	}
	defer k.Close()
	counts, err := k.PartitionCounts(ctx)
	if err != nil || counts[0] > 0 {
		return counts[0], err
	}
	n, err := DialNATS(ctx, config)
	if err != nil {
		return 0, err
	}
	defer n.Close()
	k.RecordTopicsIn(n)
	counts, err = k.EnsureTopics(ctx)
	return counts[0], err
}

func (k *Kafka) createTopic(ctx context.Context, topic string, partitions int) error {
	if k.ExistingTopics {
		return fmt.Errorf("%w: %s", ErrNoTopic, topic)
	}
	created, err := k.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: topic, NumPartitions: partitions, ReplicationFactor: cmp.Or(k.KafkaReplicas, -1),
		// Retention would delete at once a record that its producer stamped 2013.
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "message.timestamp.type", ConfigValue: "LogAppendTime"}},
	}}})
	if err == nil {
		err = created.Errors[topic]
	}
	switch {
	case errors.Is(err, kafka.TopicAlreadyExists):
		return nil
	case errors.Is(err, kafka.TopicAuthorizationFailed), errors.Is(err, kafka.ClusterAuthorizationFailed),
		errors.Is(err, kafka.PolicyViolation):
		return fmt.Errorf("%w: %s, and Kafka does not let us make it", ErrNoTopic, topic)
	case err != nil:
		return fmt.Errorf("cannot make the topic %s (%w): make it yourself, or name another", topic, err)
	}
	if err := k.recordMade(ctx, topic); err != nil { // as for a producer that may not use the group
		slog.Warn("the new topic could not be recorded as the pipeline's, so deleting the pipeline will keep it",
			"topic", topic, "cause", err)
	}
	return nil
}

// DeleteTopic deletes a topic if it is still the one that was made, and waits until it has gone.
func (k *Kafka) DeleteTopic(ctx context.Context, topic MadeTopic) error {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	for {
		cluster, err := k.DescribeCluster(ctx, topic.Name)
		if err != nil || !topic.In(cluster) {
			return err
		}
		deleted, err := k.client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{topic.Name}})
		if err == nil {
			err = deleted.Errors[topic.Name]
		}
		if err != nil && !IsRetriable(err) {
			return err
		}
		if err := Pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

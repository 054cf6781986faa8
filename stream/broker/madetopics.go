package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/segmentio/kafka-go"
)

// MadeTopic is a topic that a pipeline made. Only those are deleted with it.
//
// The record of one is in the pipeline's state in NATS. A producer has no NATS, so it leaves a
// note in the pipeline's consumer group instead. A worker moves that to NATS when it starts, since
// its commits overwrite the note, and Kafka lets an unused group expire.
type MadeTopic struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// In reports whether a cluster has this very topic, and not just one of its name.
func (t MadeTopic) In(cluster Cluster) bool { return t.ID != "" && cluster.Topics[t.Name].ID == t.ID }

const (
	stateBucket     = "STATE"
	madeTopicKey    = "topic."          // and its id
	madeTopicNote   = "tipstream-made:" // and its id
	madeTopicFormat = 1
	noOffset        = -1
)

type madeTopicRecord struct {
	Format int `json:"format"`
	MadeTopic
}

// RecordTopicsIn has the topics that this connection makes recorded in NATS at once.
func (k *Kafka) RecordTopicsIn(n *NATS) { k.register = n }

func (k *Kafka) recordMade(ctx context.Context, name string) error {
	// A Kafka that cannot keep groups must leave a producer the time to make both topics.
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request/3)
	defer cancel()
	return k.patiently(ctx, func(ctx context.Context) error {
		cluster, err := k.DescribeCluster(ctx, name)
		info, exists := cluster.Topics[name]
		switch {
		case err != nil:
			return err
		case !exists: // This broker has yet to hear of it.
			return kafka.UnknownTopicOrPartition
		case info.ID == "":
			return errors.New("this Kafka gives topics no ids")
		case k.register != nil:
			return k.register.recordMade(ctx, MadeTopic{name, info.ID})
		}
		return k.noteMade(ctx, MadeTopic{name, info.ID})
	})
}

// noteMade commits no offset, so the group still counts as unused, and shows no lag.
func (k *Kafka) noteMade(ctx context.Context, topic MadeTopic) error {
	const noGeneration = -1
	note := kafka.OffsetCommit{Offset: noOffset, Metadata: madeTopicNote + topic.ID}
	response, err := k.client.OffsetCommit(ctx, &kafka.OffsetCommitRequest{
		GroupID: k.Name, GenerationID: noGeneration, Topics: map[string][]kafka.OffsetCommit{topic.Name: {note}},
	})
	if err != nil {
		return err
	}
	for _, partition := range response.Topics[topic.Name] {
		err = errors.Join(err, partition.Error)
	}
	return err
}

// KeepTopicNotes records in NATS the topics that producers have made. It follows [Kafka.RecordTopicsIn].
func (k *Kafka) KeepTopicNotes(ctx context.Context) error {
	group, err := k.groupOffsets(ctx, k.Name, map[string][]int{k.TripsTopic: {0}, k.FaresTopic: {0}})
	if err != nil {
		return err
	}
	for _, topic := range group.Made {
		if err := k.register.recordMade(ctx, topic); err != nil {
			return fmt.Errorf("recording the topic %s as the pipeline's: %w", topic.Name, err)
		}
	}
	return nil
}

func (n *NATS) recordMade(ctx context.Context, topic MadeTopic) error {
	bucket, err := n.Bucket(ctx, stateBucket)
	if err != nil {
		return err
	}
	value, _ := json.Marshal(madeTopicRecord{madeTopicFormat, topic}) // strings cannot fail
	_, err = bucket.Put(ctx, madeTopicKey+topic.ID, value)
	return err
}

// MadeTopics returns the topics that NATS has a record of. They may have been deleted since.
func (n *NATS) MadeTopics(ctx context.Context) (topics []MadeTopic, err error) {
	bucket, err := n.JetStream.KeyValue(ctx, n.Stream()+"_"+stateBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	watcher, err := bucket.Watch(ctx, madeTopicKey+"*", jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer watcher.Stop() //nolint:errcheck // It fails only if the watch has ended already.
	for entry := range watcher.Updates() {
		if entry == nil { // marks the end of what was there before
			return topics, nil
		}
		var record madeTopicRecord
		if err := json.Unmarshal(entry.Value(), &record); err != nil {
			return nil, fmt.Errorf("reading %s in %s: %w", entry.Key(), bucket.Bucket(), err)
		}
		if record.Format > madeTopicFormat {
			return nil, errors.New("the pipeline's topics were recorded by a newer tipstream: upgrade this one")
		}
		topics = append(topics, record.MadeTopic)
	}
	return nil, errors.Join(errors.New("the list of the pipeline's topics broke off"), ctx.Err())
}

// notedTopic reads the metadata of a committed offset.
func notedTopic(topic, metadata string) (MadeTopic, bool) {
	id, ok := strings.CutPrefix(metadata, madeTopicNote)
	return MadeTopic{topic, id}, ok
}

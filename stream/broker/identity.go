package broker

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
)

// Topics says which topics a pipeline's names stand for now.
type Topics struct {
	Cluster string
	// IDs tell a topic from an earlier one of its name. Kafka before 2.8 has none.
	IDs [2]string
	// Partitions is 0 for a topic that does not exist.
	Partitions [2]int
}

// Missing reports whether either topic does not exist.
func (t *Topics) Missing() bool { return slices.Contains(t.Partitions[:], 0) }

// DescribeTopics asks a broker, and never makes a topic.
func (k *Kafka) DescribeTopics(ctx context.Context) (topics Topics, err error) {
	cluster, err := k.DescribeCluster(ctx, k.Topics()...)
	if err != nil {
		return topics, err
	}
	topics.Cluster = cluster.ID
	for _, side := range event.Sides {
		topic := cluster.Topics[k.Topic(side)]
		topics.IDs[side], topics.Partitions[side] = topic.ID, topic.Partitions
	}
	return topics, nil
}

// Cluster is a Kafka cluster, with those that exist of some topics.
type Cluster struct {
	ID     string
	Topics map[string]TopicInfo
}

// TopicInfo describes a topic that exists. Kafka before 2.8 gives it no id.
type TopicInfo struct {
	ID         string
	Partitions int
}

// DescribeCluster is like [Kafka.DescribeTopics], for any topics.
func (k *Kafka) DescribeCluster(ctx context.Context, topics ...string) (cluster Cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.request)
	defer cancel()
	var versions kmsg.ApiVersionsResponse
	if err := k.exchange(ctx, kmsg.NewPtrApiVersionsRequest(), &versions); err != nil {
		return cluster, err
	}
	request := kmsg.NewPtrMetadataRequest()
	for _, api := range versions.ApiKeys {
		if api.ApiKey == request.Key() {
			request.Version = min(api.MaxVersion, 10) // the first with ids, which kafka-go does not know
		}
	}
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would mean every topic
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	var metadata kmsg.MetadataResponse
	if err := k.exchange(ctx, request, &metadata); err != nil {
		return cluster, err
	}
	if metadata.ClusterID != nil {
		cluster.ID = *metadata.ClusterID
	}
	cluster.Topics = map[string]TopicInfo{}
	for _, topic := range metadata.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) || topic.Topic == nil {
			continue
		} else if err != nil {
			return cluster, fmt.Errorf("topic %s: %w", *topic.Topic, err)
		}
		info := TopicInfo{Partitions: len(topic.Partitions)}
		if topic.TopicID != [16]byte{} {
			info.ID = base64.RawURLEncoding.EncodeToString(topic.TopicID[:]) // as Kafka's tools show it
		}
		cluster.Topics[*topic.Topic] = info
	}
	return cluster, nil
}

// CompactedTopics names the topics whose cleanup.policy keeps only the last record of each key.
func (k *Kafka) CompactedTopics(ctx context.Context) (compacted []string, err error) {
	request := &kafka.DescribeConfigsRequest{}
	for _, topic := range k.Topics() {
		request.Resources = append(request.Resources, kafka.DescribeConfigRequestResource{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"cleanup.policy"},
		})
	}
	response, err := k.client.DescribeConfigs(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Resources {
		if topic.Error != nil {
			return nil, fmt.Errorf("topic %s: %w", topic.ResourceName, topic.Error)
		}
		if slices.ContainsFunc(topic.ConfigEntries, func(entry kafka.DescribeConfigResponseConfigEntry) bool {
			return entry.ConfigName == "cleanup.policy" && strings.Contains(entry.ConfigValue, "compact")
		}) {
			compacted = append(compacted, topic.ResourceName)
		}
	}
	slices.Sort(compacted)
	return compacted, nil
}

// StampedByBroker reports whether a record's time is that at which the broker appended it.
func StampedByBroker(record *kgo.Record) bool { return record.Attrs.TimestampType() == 1 }

// WitnessOf returns a record as a witness.
func WitnessOf(record *kgo.Record) event.Witness {
	millis := record.Timestamp.UnixMilli()
	w := event.Witness{Offset: record.Offset, LeaderEpoch: record.LeaderEpoch}
	w.Digest = xxhash.Sum64(record.Value) + 31*xxhash.Sum64(record.Key) + uint64(millis)
	if StampedByBroker(record) {
		w.Appended = millis
	}
	return w
}

// Lost reports whether a partition no longer has a witness where it should. A record that
// retention has deleted is not lost. With compacted, nor is one that later records follow.
func (k *Kafka) Lost(ctx context.Context, lane event.Lane, witness event.Witness, compacted bool) (bool, error) {
	found, err := k.Fetch(ctx, event.Position{Lane: lane, Offset: witness.Offset}, 1, 0)
	switch {
	case errors.Is(err, ErrOutOfRange):
		starts, err := k.Starts(ctx)
		return err == nil && event.OffsetOf(starts, lane) <= witness.Offset, err
	case err != nil:
		return false, err
	case found.End <= witness.Offset: // A new leader says so until it has heard from its followers.
		ends, err := k.Ends(ctx)
		if err == nil && event.OffsetOf(ends, lane) > witness.Offset {
			err = ErrOutOfRange
		}
		return err == nil, err
	case len(found.Records) == 0 || found.Records[0].Offset != witness.Offset:
		return !compacted, nil
	}
	return WitnessOf(found.Records[0]) != witness, nil
}

// FirstAfter returns the offset from which a partition that has lost a witness can hold records
// that came after it. Unless the broker stamps them, that is its start.
func (k *Kafka) FirstAfter(ctx context.Context, lane event.Lane, witness event.Witness) (int64, error) {
	if witness.Appended == 0 {
		starts, err := k.Starts(ctx)
		return event.OffsetOf(starts, lane), err
	}
	ends, err := k.StableEnds(ctx)
	if err != nil {
		return 0, err
	}
	topic := k.Topic(lane.Side)
	response, err := k.client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{
		topic: {{Partition: int(lane.Partition), Timestamp: witness.Appended + 1}},
	}})
	if err != nil {
		return 0, err
	}
	first := event.OffsetOf(ends, lane)
	for _, partition := range response.Topics[topic] {
		if partition.Error != nil {
			return 0, partition.Error
		}
		for offset := range partition.Offsets {
			if offset >= 0 {
				first = min(first, offset)
			}
		}
	}
	return first, nil
}

// IsUnauthorized reports whether Kafka refused a request for lack of a permission.
func IsUnauthorized(err error) bool {
	return errors.Is(err, kafka.TopicAuthorizationFailed) || errors.Is(err, kafka.GroupAuthorizationFailed)
}

// IsRetriable reports whether Kafka refused a request only for now, as during an election.
func IsRetriable(err error) bool {
	refusal, ok := errors.AsType[kafka.Error](err)
	return ok && refusal.Temporary() || kerr.IsRetriable(err)
}

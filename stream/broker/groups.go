package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// GroupOffsets says what a consumer group has committed.
type GroupOffsets struct {
	Group string
	// Topics are those in which it has an offset.
	Topics []string
	// Next has those offsets, by topic and partition.
	Next map[string]map[int32]int64
	// PipelineID is set if the group is a pipeline's, unless that is of format 1.
	PipelineID string
	// Made are the topics that producers have noted there.
	Made []MadeTopic
}

func (g *GroupOffsets) add(topic string, partition int32, offset int64) {
	if g.Next[topic] == nil {
		g.Topics, g.Next[topic] = append(g.Topics, topic), map[int32]int64{}
	}
	g.Next[topic][partition] = offset
}

// GroupOffsets reads any group's offsets. One that does not exist has none.
func (k *Kafka) GroupOffsets(ctx context.Context, group string) (GroupOffsets, error) {
	return k.groupOffsets(ctx, group, nil)
}

// groupOffsets reads those in some partitions, or with nil in all.
func (k *Kafka) groupOffsets(ctx context.Context, group string, partitions map[string][]int) (GroupOffsets, error) {
	request := &kafka.OffsetFetchRequest{GroupID: group, Topics: partitions}
	var response *kafka.OffsetFetchResponse
	err := k.patiently(ctx, func(ctx context.Context) (err error) {
		if response, err = k.client.OffsetFetch(ctx, request); err != nil {
			return err
		}
		return response.Error
	})
	found := GroupOffsets{Group: group, Next: map[string]map[int32]int64{}}
	if errors.Is(err, kafka.GroupIdNotFound) {
		return found, nil
	} else if err != nil {
		return found, fmt.Errorf("asking Kafka about the group %s: %w", group, err)
	}
	for topic, offsets := range response.Topics {
		for _, offset := range offsets {
			if offset.CommittedOffset > noOffset {
				found.add(topic, int32(offset.Partition), offset.CommittedOffset)
			}
			if id, ours := strings.CutPrefix(offset.Metadata, ownerPrefix); ours {
				found.PipelineID = id
			}
			if made, noted := notedTopic(topic, offset.Metadata); noted {
				found.Made = append(found.Made, made)
			}
		}
	}
	return found, nil
}

// Groups returns the offsets of every consumer group that Kafka lets us see.
func (k *Kafka) Groups(ctx context.Context) (groups []GroupOffsets, err error) {
	var listed *kafka.ListGroupsResponse
	err = k.patiently(ctx, func(ctx context.Context) (err error) {
		if listed, err = k.client.ListGroups(ctx, &kafka.ListGroupsRequest{}); err != nil {
			return err
		}
		return listed.Error
	})
	if err != nil {
		return nil, fmt.Errorf("asking Kafka for its groups: %w", err)
	}
	for _, group := range listed.Groups {
		offsets, err := k.GroupOffsets(ctx, group.GroupID)
		if err != nil && !IsUnauthorized(err) {
			return nil, err
		}
		groups = append(groups, offsets)
	}
	slices.SortFunc(groups, func(a, b GroupOffsets) int { return strings.Compare(a.Group, b.Group) })
	return groups, nil
}

// GroupMembers counts the members of the pipeline's group. One that was killed counts for a [Kafka.Session].
func (k *Kafka) GroupMembers(ctx context.Context) (members int, err error) {
	err = k.patiently(ctx, func(ctx context.Context) error {
		var response kmsg.DescribeGroupsResponse
		request := kmsg.DescribeGroupsRequest{Version: 1, Groups: []string{k.Name}}
		if err := k.exchangeWithCoordinator(ctx, &request, &response); err != nil || len(response.Groups) == 0 {
			return err
		}
		members = len(response.Groups[0].Members)
		return kerr.ErrorForCode(response.Groups[0].ErrorCode)
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, fmt.Errorf("asking Kafka about the group %s: %w", k.Name, err)
	}
	return members, nil
}

// Session returns how long the group waits for a member that has fallen silent.
func (k *Kafka) Session() time.Duration { return k.timeouts.session }

// DeleteGroup deletes the pipeline's group, if it exists. Kafka refuses while it has members.
func (k *Kafka) DeleteGroup(ctx context.Context) error {
	err := k.patiently(ctx, func(ctx context.Context) error {
		deleted, err := k.client.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{k.Name}})
		if err != nil {
			return err
		}
		return deleted.Errors[k.Name]
	})
	if errors.Is(err, kafka.GroupIdNotFound) {
		return nil
	}
	return err
}

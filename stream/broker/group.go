package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tipstream/tipstream/event"
)

// Group is one worker's membership of the pipeline's consumer group.
type Group struct {
	kafka      *Kafka
	group      *kafka.ConsumerGroup
	shards     int
	pipelineID string
}

// JoinGroup starts to take part in sharing out the pipeline's shards. Kafka lets in only workers
// with the same pipeline id as those that are there.
//
// It does not watch the topics for new partitions: kafka-go would make them again if they were deleted.
func (k *Kafka) JoinGroup(shards int, pipelineID string) (*Group, error) {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:             k.Name,
		Brokers:        k.Kafka,
		Dialer:         &kafka.Dialer{ClientID: "tipstream", Timeout: dialTimeout, TLS: k.transport.TLS, SASLMechanism: k.transport.SASL},
		Topics:         []string{k.TripsTopic, k.FaresTopic},
		GroupBalancers: []kafka.GroupBalancer{shardBalancer{shards, pipelineID, time.Now()}},
		// The session bounds a takeover after a crash, the heartbeat one after a stop.
		SessionTimeout:    8 * time.Second,
		HeartbeatInterval: 500 * time.Millisecond,
		JoinGroupBackoff:  500 * time.Millisecond,
	})
	return &Group{k, group, shards, pipelineID}, err
}

// ownerPrefix starts the metadata of each committed offset. The pipeline's id follows.
const ownerPrefix = "tipstream:"

// GroupOwner says who has committed offsets for the consumer group.
type GroupOwner struct {
	// Used is set if anyone has, and PipelineID if they gave one. Format 1 did not.
	Used       bool
	PipelineID string
}

// GroupOwner reads the group's offsets in topics of some sizes.
func (k *Kafka) GroupOwner(ctx context.Context, partitions [2]int) (owner GroupOwner, err error) {
	request := &kafka.OffsetFetchRequest{GroupID: k.Name, Topics: map[string][]int{}}
	for _, side := range event.Sides {
		for partition := range partitions[side] {
			request.Topics[k.Topic(side)] = append(request.Topics[k.Topic(side)], partition)
		}
	}
	response, err := k.client.OffsetFetch(ctx, request)
	if err == nil {
		err = response.Error
	}
	if errors.Is(err, kafka.GroupIdNotFound) {
		return owner, nil
	} else if err != nil {
		return owner, fmt.Errorf("asking Kafka about the group %s: %w", k.Name, err)
	}
	for _, offsets := range response.Topics {
		for _, offset := range offsets {
			if offset.Error != nil {
				return owner, fmt.Errorf("asking Kafka about the group %s: %w", k.Name, offset.Error)
			}
			owner.Used = owner.Used || offset.CommittedOffset >= 0
			if id, ours := strings.CutPrefix(offset.Metadata, ownerPrefix); ours {
				owner.PipelineID = id
			}
		}
	}
	return owner, nil
}

// Leave hands the worker's shards over.
func (g *Group) Leave() { _ = g.group.Close() } // It never fails.

// Term is the time for which one sharing out of the shards holds.
type Term struct {
	// Shards holds the lanes of each shard that this worker owns.
	Shards map[int][]event.Lane

	group      *Group
	generation *kafka.Generation
}

// NextTerm waits for the current term to end and the next to begin.
func (g *Group) NextTerm(ctx context.Context) (*Term, error) {
	generation, err := g.group.Next(ctx)
	if errors.Is(err, kafka.InconsistentGroupProtocol) {
		return nil, fmt.Errorf("the group %s has workers of another pipeline, or of an earlier release: stop those",
			g.kafka.Name)
	} else if err != nil {
		return nil, err
	}
	term := &Term{map[int][]event.Lane{}, g, generation}
	for _, side := range event.Sides {
		for _, assigned := range generation.Assignments[g.kafka.Topic(side)] {
			shard := assigned.ID % g.shards
			term.Shards[shard] = append(term.Shards[shard], event.Lane{Side: side, Partition: int32(assigned.ID)})
		}
	}
	return term, nil
}

// Serve calls work with a context that ends with the term, or with ctx. The
// group waits for work to return before it gives the shards to anyone else. If work
// returns sooner, the worker joins the group again.
func (t *Term) Serve(ctx context.Context, work func(context.Context) error) error {
	result := make(chan error)
	t.generation.Start(func(term context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(term, cancel)()
		result <- work(ctx)
	})
	return <-result
}

// Commit shows a checkpoint's offsets to tools that watch a group's lag, and whose they are to
// other pipelines. Recovery does not read them.
func (t *Term) Commit(ctx context.Context, offsets []event.Position) error {
	k := t.group.kafka
	request := &kafka.OffsetCommitRequest{
		GroupID: k.Name, GenerationID: int(t.generation.ID), MemberID: t.generation.MemberID,
		Topics: map[string][]kafka.OffsetCommit{},
	}
	for _, at := range offsets {
		commit := kafka.OffsetCommit{Partition: int(at.Partition), Offset: at.Offset, Metadata: ownerPrefix + t.group.pipelineID}
		request.Topics[k.Topic(at.Side)] = append(request.Topics[k.Topic(at.Side)], commit)
	}
	_, err := k.client.OffsetCommit(ctx, request)
	return err
}

// shardBalancer deals whole shards to the workers, eldest first, so that a new
// standby takes nothing from a worker that has the only shard.
type shardBalancer struct {
	shards     int
	pipelineID string
	started    time.Time
}

func (b shardBalancer) ProtocolName() string { return "tipstream-" + b.pipelineID }

func (b shardBalancer) UserData() ([]byte, error) {
	return binary.BigEndian.AppendUint64(nil, uint64(b.started.UnixNano())), nil
}

func (b shardBalancer) AssignGroups(members []kafka.GroupMember, partitions []kafka.Partition) kafka.GroupMemberAssignments {
	slices.SortFunc(members, func(x, y kafka.GroupMember) int {
		return cmp.Or(bytes.Compare(x.UserData, y.UserData), strings.Compare(x.ID, y.ID))
	})
	assignments := kafka.GroupMemberAssignments{}
	for _, member := range members {
		assignments[member.ID] = map[string][]int{}
	}
	for _, partition := range partitions {
		topics := assignments[members[partition.ID%b.shards%len(members)].ID]
		topics[partition.Topic] = append(topics[partition.Topic], partition.ID)
	}
	return assignments
}

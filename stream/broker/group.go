package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tipstream/tipstream/event"
)

// Group is one worker's membership of the pipeline's consumer group.
type Group struct {
	kafka  *Kafka
	group  *kafka.ConsumerGroup
	shards int
}

// JoinGroup starts to take part in sharing out the pipeline's shards.
func (k *Kafka) JoinGroup(shards int) (*Group, error) {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:             k.Name,
		Brokers:        k.Kafka,
		Dialer:         &kafka.Dialer{ClientID: "tipstream", Timeout: dialTimeout, TLS: k.transport.TLS, SASLMechanism: k.transport.SASL},
		Topics:         []string{k.TripsTopic, k.FaresTopic},
		GroupBalancers: []kafka.GroupBalancer{shardBalancer{shards, time.Now()}},
		// The session bounds a takeover after a crash, the heartbeat one after a stop.
		SessionTimeout:         8 * time.Second,
		HeartbeatInterval:      500 * time.Millisecond,
		JoinGroupBackoff:       500 * time.Millisecond,
		WatchPartitionChanges:  true,
		PartitionWatchInterval: 2 * time.Second,
	})
	return &Group{k, group, shards}, err
}

// Leave hands the worker's shards over.
func (g *Group) Leave() { _ = g.group.Close() } // It never fails.

// Term is the time for which one sharing out of the shards holds.
type Term struct {
	// Shards holds the lanes of each shard that this worker owns.
	Shards map[int][]event.Lane

	kafka      *Kafka
	generation *kafka.Generation
}

// NextTerm waits for the current term to end and the next to begin.
func (g *Group) NextTerm(ctx context.Context) (*Term, error) {
	generation, err := g.group.Next(ctx)
	if err != nil {
		return nil, err
	}
	term := &Term{map[int][]event.Lane{}, g.kafka, generation}
	for _, side := range event.Sides {
		for _, assigned := range generation.Assignments[g.kafka.Topic(side)] {
			shard := assigned.ID % g.shards
			term.Shards[shard] = append(term.Shards[shard], event.Lane{Side: side, Partition: int32(assigned.ID)})
		}
	}
	return term, nil
}

// Serve calls work with a context that ends with the term, or with ctx. The
// group waits for work to return before it gives the shards to anyone else.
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

// Commit shows a checkpoint's offsets to tools that watch a group's lag.
// Recovery does not read them.
func (t *Term) Commit(offsets []event.Position) error {
	byTopic := map[string]map[int]int64{t.kafka.TripsTopic: {}, t.kafka.FaresTopic: {}}
	for _, at := range offsets {
		byTopic[t.kafka.Topic(at.Side)][int(at.Partition)] = at.Offset
	}
	return t.generation.CommitOffsets(byTopic)
}

// shardBalancer deals whole shards to the workers, eldest first, so that a new
// standby takes nothing from a worker that has the only shard.
type shardBalancer struct {
	shards  int
	started time.Time
}

func (shardBalancer) ProtocolName() string { return "tipstream-shards" }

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

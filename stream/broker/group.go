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
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
)

const protocolType = "consumer"

// Group is one worker's membership of the pipeline's consumer group. It does not use kafka-go's
// ConsumerGroup, which asks Kafka to make the topics if they have been deleted.
type Group struct {
	kafka      *Kafka
	client     kafka.Client
	shards     int
	pipelineID string
	started    time.Time
	memberID   string
}

// NewGroup returns a membership that begins with its first term. Kafka lets in only workers with
// the same pipeline id as those that are there.
func (k *Kafka) NewGroup(shards int, pipelineID string) *Group {
	g := &Group{kafka: k, client: *k.client, shards: shards, pipelineID: pipelineID, started: time.Now()}
	g.client.Timeout = k.timeouts.rebalance + k.timeouts.session
	return g
}

// Leave hands the worker's shards over. If it fails, the end of the session does that.
func (g *Group) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if g.memberID != "" {
		members := []kafka.LeaveGroupRequestMember{{ID: g.memberID}}
		_, _ = g.client.LeaveGroup(ctx, &kafka.LeaveGroupRequest{GroupID: g.kafka.Name, Members: members})
	}
}

// Term is the time for which one sharing out of the shards holds.
type Term struct {
	// Shards holds the lanes of each shard that this worker owns.
	Shards map[int][]event.Lane

	group      *Group
	generation int
	memberID   string
}

// NextTerm joins the group, and waits for the shards to be shared out.
func (g *Group) NextTerm(ctx context.Context) (*Term, error) {
	term, err := g.join(ctx)
	for errors.Is(err, kafka.MemberIDRequired) || errors.Is(err, kafka.RebalanceInProgress) {
		term, err = g.join(ctx)
	}
	switch {
	case errors.Is(err, kafka.UnknownMemberId):
		g.memberID = ""
	case errors.Is(err, kafka.InconsistentGroupProtocol):
		err = fmt.Errorf("the group %s has workers of another pipeline, or of an earlier release: stop those",
			g.kafka.Name)
	}
	return term, err
}

func (g *Group) join(ctx context.Context) (*Term, error) {
	protocol := kafka.GroupProtocol{Name: "tipstream-" + g.pipelineID, Metadata: kafka.GroupProtocolSubscription{
		Topics:   g.kafka.Topics(),
		UserData: binary.BigEndian.AppendUint64(nil, uint64(g.started.UnixNano())),
	}}
	joined, err := g.client.JoinGroup(ctx, &kafka.JoinGroupRequest{
		GroupID: g.kafka.Name, MemberID: g.memberID,
		SessionTimeout: g.kafka.timeouts.session, RebalanceTimeout: g.kafka.timeouts.rebalance,
		ProtocolType: protocolType, Protocols: []kafka.GroupProtocol{protocol},
	})
	if err != nil {
		return nil, err
	}
	if g.memberID = cmp.Or(joined.MemberID, g.memberID); joined.Error != nil {
		return nil, joined.Error
	}

	request := &kafka.SyncGroupRequest{
		GroupID: g.kafka.Name, MemberID: g.memberID, GenerationID: joined.GenerationID,
		ProtocolType: protocolType, ProtocolName: protocol.Name,
	}
	if joined.LeaderID == g.memberID {
		if request.Assignments, err = g.deal(ctx, joined.Members); err != nil {
			return nil, err
		}
	}
	synced, err := g.client.SyncGroup(ctx, request)
	if err != nil {
		return nil, err
	}
	if synced.Error != nil {
		return nil, synced.Error
	}
	term := &Term{Shards: map[int][]event.Lane{}, group: g, generation: joined.GenerationID, memberID: g.memberID}
	for _, side := range event.Sides {
		for _, partition := range synced.Assignment.AssignedPartitions[g.kafka.Topic(side)] {
			shard := partition % g.shards
			term.Shards[shard] = append(term.Shards[shard], event.Lane{Side: side, Partition: int32(partition)})
		}
	}
	return term, nil
}

// deal gives whole shards to the workers, eldest first, so that a new standby takes nothing from
// a worker that has the only shard.
func (g *Group) deal(
	ctx context.Context, members []kafka.JoinGroupResponseMember,
) ([]kafka.SyncGroupRequestAssignment, error) {
	topics, err := g.kafka.DescribeTopics(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(members, func(x, y kafka.JoinGroupResponseMember) int {
		return cmp.Or(bytes.Compare(x.Metadata.UserData, y.Metadata.UserData), strings.Compare(x.ID, y.ID))
	})
	hands := make([]kafka.SyncGroupRequestAssignment, len(members))
	for i, member := range members {
		hands[i].MemberID, hands[i].Assignment.AssignedPartitions = member.ID, map[string][]int{}
	}
	for _, side := range g.kafka.ownSides() {
		topic := g.kafka.Topic(side)
		for partition := range topics.Partitions[side] {
			hand := hands[partition%g.shards%len(members)].Assignment.AssignedPartitions
			hand[topic] = append(hand[topic], partition)
		}
	}
	return hands, nil
}

// Serve calls work with a context that ends with the term, or with ctx. The group waits for the
// worker to join again before it gives the shards to anyone else.
func (t *Term) Serve(ctx context.Context, work func(context.Context) error) error {
	working, endTerm := context.WithCancel(ctx)
	defer endTerm()
	beating, stopBeating := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBeating()
	go func() {
		for Pause(beating, t.group.kafka.timeouts.heartbeat) == nil {
			if t.heartbeat(beating) != nil {
				endTerm()
			}
		}
	}()
	return work(working)
}

// heartbeat is not kafka-go's, which goes to any broker and takes a refusal for a delay.
func (t *Term) heartbeat(ctx context.Context) error {
	k := t.group.kafka
	ctx, cancel := context.WithTimeout(ctx, k.timeouts.session)
	defer cancel()
	request := kmsg.HeartbeatRequest{Version: 1, Group: k.Name, Generation: int32(t.generation), MemberID: t.memberID}
	var response kmsg.HeartbeatResponse
	if err := k.exchangeWithCoordinator(ctx, &request, &response); err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// Commit shows a checkpoint's offsets to tools that watch a group's lag, and whose they are to
// other pipelines. Recovery does not read them.
func (t *Term) Commit(ctx context.Context, offsets []event.Position) error {
	k := t.group.kafka
	request := &kafka.OffsetCommitRequest{
		GroupID: k.Name, GenerationID: t.generation, MemberID: t.memberID,
		Topics: map[string][]kafka.OffsetCommit{},
	}
	owner := ownerPrefix + t.group.pipelineID
	for _, at := range offsets {
		if !slices.Contains(k.ownSides(), at.Side) {
			continue
		}
		commit := kafka.OffsetCommit{Partition: int(at.Partition), Offset: at.Offset, Metadata: owner}
		request.Topics[k.Topic(at.Side)] = append(request.Topics[k.Topic(at.Side)], commit)
	}
	_, err := k.client.OffsetCommit(ctx, request)
	return err
}

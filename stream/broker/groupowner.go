package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go"
)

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
	for _, side := range k.ownSides() {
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

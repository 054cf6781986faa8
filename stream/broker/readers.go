package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"
)

// maySkipKey marks, in its metadata, the consumer of a [Span] that may skip.
const maySkipKey = "tipstream.may-skip"

// ReadByAll returns the last sequence that every reader of the stream has passed: the consumers of any
// client, and our durable subscriptions, whether or not they are running.
func (n *NATS) ReadByAll(ctx context.Context) (uint64, error) {
	consumed, errConsumers := n.consumedByAll(ctx)
	bookmarked, errBookmarks := n.oldestBookmark(ctx)
	if err := errors.Join(errConsumers, errBookmarks); err != nil {
		return 0, fmt.Errorf("asking how far the stream has been read: %w", err)
	}
	return min(consumed, bookmarked), nil
}

func (n *NATS) consumedByAll(ctx context.Context) (uint64, error) {
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return 0, err
	}
	passed := uint64(math.MaxUint64)
	consumers := stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		switch {
		case consumer.Config.Metadata[maySkipKey] != "":
		case consumer.NumAckPending > 0:
			passed = min(passed, consumer.AckFloor.Stream)
		case consumer.NumPending > 0:
			passed = min(passed, consumer.Delivered.Stream)
		}
	}
	return passed, consumers.Err()
}

func (n *NATS) oldestBookmark(ctx context.Context) (uint64, error) {
	oldest := uint64(math.MaxUint64)
	bucket, keys, err := n.bookmarks(ctx)
	if err != nil {
		return 0, err
	}
	for _, key := range keys {
		entry, err := bucket.Get(ctx, key)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue
		} else if err != nil {
			return 0, err
		}
		var stored bookmark
		_ = json.Unmarshal(entry.Value(), &stored) // One that cannot be read holds everything.
		passed, err := n.Rewind(ctx, stored.Mark)
		if err != nil {
			return 0, err
		}
		oldest = min(oldest, passed)
	}
	return oldest, nil
}

package broker_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

func (r kafkaRig) publish(ctx context.Context, values ...string) error {
	publisher, err := r.kafka.Publisher(ctx)
	if err != nil {
		return err
	}
	records := make([]broker.Record, len(values))
	for i, value := range values {
		records[i] = broker.Record{Side: event.Trips, Medallion: "7A21", JSON: []byte(value)}
	}
	return publisher.Publish(ctx, records)
}

func (r kafkaRig) refuse(cause *kerr.Error, times int) *kfake.FaultHandle {
	return r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: cause, Count: times})
}

func TestPublishFitsATopicWithSmallMessages(t *testing.T) {
	r := newKafkaRig(t, "10000")
	var values []string
	for i := range 2100 { // over one batch of the largest size
		values = append(values, fmt.Sprint(i, strings.Repeat(" ", i*7%1000)))
	}
	values[1500] = strings.Repeat("x", 9900) // It fits only by itself.
	require.NoError(t, r.publish(t.Context(), values...))
	assert.Equal(t, values, r.values())
}

func TestPublishStopsAtARecordThatTheTopicCannotTake(t *testing.T) {
	r := newKafkaRig(t, "10000")
	err := r.publish(t.Context(), "first", strings.Repeat("x", 20_000), "last")
	require.ErrorIs(t, err, broker.ErrRecordTooLarge)
	assert.ErrorContains(t, err, "2 of 3 records")
	assert.ErrorContains(t, err, "taxi.trips")
	assert.ErrorContains(t, err, "max.message.bytes")
	assert.Equal(t, []string{"first"}, r.values())
}

func TestPublishTriesAgainOnlyAfterErrorsThatMayPass(t *testing.T) {
	r := newKafkaRig(t, "10000")
	r.refuse(kerr.NotLeaderForPartition, 2)
	require.NoError(t, r.publish(t.Context(), "stored"))
	r.refuse(kerr.TopicAuthorizationFailed, 1)
	require.ErrorContains(t, r.publish(t.Context(), "refused"), "Authorization")
	assert.Equal(t, []string{"stored"}, r.values())
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestPublishWaitsForSpaceAndSaysWhy(t *testing.T) {
	lines := make(logLines, 10)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, nil)))
	r := newKafkaRig(t, "10000")
	const hotLoop = 15 // tries, after which Kafka has space whether or not anything was said
	refusal := r.refuse(kerr.KafkaStorageError, hotLoop)
	result := make(chan error, 1)
	go func() { result <- r.publish(t.Context(), "a", "b") }()

	select {
	case line := <-lines:
		assert.Contains(t, line, "disk is full")
		assert.Contains(t, line, "taxi.trips")
	case err := <-result:
		t.Fatalf("it tried %d times in silence, and returned %v", hotLoop, err)
	}
	refusal.Remove()
	require.NoError(t, <-result)
	assert.Contains(t, <-lines, "stores records again")
	assert.Equal(t, []string{"a", "b"}, r.values())
}

package broker

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEventHubsIsKnownByItsAddress(t *testing.T) {
	const hub = "Fleet.servicebus.windows.net:9093"
	assert.Equal(t, eventHubTimeouts, Config{Kafka: []string{hub}}.kafkaTimeouts())
	assert.Equal(t, usualTimeouts, Config{Kafka: []string{hub}, KafkaTimeouts: UsualTimeouts}.kafkaTimeouts())
	assert.Equal(t, usualTimeouts, Config{Kafka: []string{DefaultKafka}}.kafkaTimeouts())
}

// The limits are those of Azure's "Recommended configurations for Apache Kafka clients".
func TestRequestsKeepToTheLimitsOfEventHubs(t *testing.T) {
	const mostRequestBytes, mostIdle = 1_046_528, 240 * time.Second
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "taxi.trips", "taxi.fares"))
	require.NoError(t, err)
	defer cluster.Close()
	var produces, joins atomic.Int64
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		assert.Less(t, len(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)), mostRequestBytes)
		switch request := request.(type) {
		case *kmsg.ProduceRequest:
			produces.Add(1)
			assert.Greater(t, request.TimeoutMillis, int32(20_000))
		case *kmsg.JoinGroupRequest:
			joins.Add(1)
			assert.EqualValues(t, 30_000, request.SessionTimeoutMillis)
			assert.Greater(t, request.RebalanceTimeoutMillis, request.SessionTimeoutMillis)
		}
		return nil, nil, false
	})
	kafka, err := DialKafka(t.Context(), Config{Kafka: cluster.ListenAddrs(), KafkaTimeouts: EventHubTimeouts})
	require.NoError(t, err)
	defer kafka.Close()
	assert.Less(t, kafka.transport.IdleTimeout, mostIdle)
	assert.Less(t, kafka.transport.MetadataTTL, mostIdle)
	assert.Equal(t, time.Minute, kafka.client.Timeout)
	assert.Equal(t, 3*time.Second, kafka.timeouts.heartbeat)

	publisher, err := kafka.Publisher(t.Context())
	require.NoError(t, err)
	small := Record{Medallion: "7A21", JSON: []byte("{}"), Row: ReplayRow{Replay: 1}}
	largest := Record{Medallion: "7A21", JSON: bytes.Repeat([]byte(" "), MaxPublishBytes)}
	require.NoError(t, publisher.Publish(t.Context(), append(slices.Repeat([]Record{small}, 50_000), largest)))
	_, err = kafka.NewGroup(1, "pipeline").NextTerm(t.Context())
	require.NoError(t, err)
	assert.Greater(t, produces.Load(), int64(3))
	assert.Positive(t, joins.Load())
}

package broker_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// kafkaRig is a Kafka whose settings and faults a test chooses. Each topic has one partition.
type kafkaRig struct {
	t       *testing.T
	cluster *kfake.Cluster
	kafka   *broker.Kafka
}

func newKafkaRig(t *testing.T, maxMessageBytes string) kafkaRig {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.SeedTopics(1, "taxi.trips", "taxi.fares"),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": maxMessageBytes}),
	)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	kafka, err := broker.DialKafka(t.Context(), broker.Config{Kafka: cluster.ListenAddrs()})
	require.NoError(t, err)
	t.Cleanup(kafka.Close)
	return kafkaRig{t, cluster, kafka}
}

const rigFetchBytes = 512 << 10

func (r kafkaRig) fetch(offset int64) (broker.Fetched, error) {
	from := event.Position{Lane: event.Lane{Side: event.Trips}, Offset: offset}
	return r.kafka.Fetch(r.t.Context(), from, rigFetchBytes, 0)
}

// eachFetch reads the trips from an offset to their end.
func (r kafkaRig) eachFetch(offset int64, visit func([]*kgo.Record)) {
	for {
		found, err := r.fetch(offset)
		require.NoError(r.t, err)
		visit(found.Records)
		if found.Next >= found.End {
			return
		}
		require.Greater(r.t, found.Next, offset, "it stalled")
		offset = found.Next
	}
}

func (r kafkaRig) values() (values []string) {
	r.eachFetch(0, func(records []*kgo.Record) {
		for _, record := range records {
			values = append(values, string(record.Value))
		}
	})
	return values
}

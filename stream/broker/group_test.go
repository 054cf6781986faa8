package broker_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tipstream/tipstream/stream/broker"
)

// dialCluster connects to three brokers, which make any topic that they are asked to.
func dialCluster(t *testing.T, options ...kfake.Opt) *broker.Kafka {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(3), kfake.AllowAutoTopicCreation())...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	kafka, err := broker.DialKafka(t.Context(), broker.Config{Kafka: cluster.ListenAddrs()})
	require.NoError(t, err)
	t.Cleanup(kafka.Close)
	return kafka
}

// serve runs a term for as long as it lasts, or for a limit, and reports whether it ended by itself.
func serve(t *testing.T, term *broker.Term, limit time.Duration) (ended bool) {
	require.NoError(t, term.Serve(t.Context(), func(ctx context.Context) error {
		ended = broker.Pause(ctx, limit) != nil
		return nil
	}))
	return ended
}

func TestATermLastsUntilAnotherWorkerComesOrGoes(t *testing.T) {
	kafka := dialCluster(t, kfake.SeedTopics(4, "taxi.trips", "taxi.fares"))
	shardsOf := func(group *broker.Group) (*broker.Term, []int) {
		term, err := group.NextTerm(t.Context())
		require.NoError(t, err)
		return term, slices.Sorted(maps.Keys(term.Shards))
	}
	elder := kafka.NewGroup(2, "pipeline")
	term, shards := shardsOf(elder)
	require.Equal(t, []int{0, 1}, shards)
	require.False(t, serve(t, term, 2*time.Second))

	_, err := kafka.NewGroup(2, "another").NextTerm(t.Context())
	require.ErrorContains(t, err, "workers of another pipeline")

	younger, joined := kafka.NewGroup(2, "pipeline"), make(chan error)
	go func() {
		_, err := younger.NextTerm(t.Context())
		joined <- err
	}()
	require.True(t, serve(t, term, time.Minute))
	term, shards = shardsOf(elder)
	require.NoError(t, <-joined)
	require.Equal(t, []int{0}, shards)

	younger.Leave()
	require.True(t, serve(t, term, time.Minute))
	_, shards = shardsOf(elder)
	require.Equal(t, []int{0, 1}, shards)
}

func TestJoiningTheGroupMakesNoTopics(t *testing.T) {
	kafka := dialCluster(t)
	term, err := kafka.NewGroup(1, "pipeline").NextTerm(t.Context())
	require.NoError(t, err)
	require.Empty(t, term.Shards)
	topics, err := kafka.DescribeTopics(t.Context())
	require.NoError(t, err)
	require.Zero(t, topics.Partitions)
}

package catalog_test

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/catalog"
)

// rig is a NATS, and a Kafka whose faults a test chooses.
type rig struct {
	t       *testing.T
	brokers broker.Config
	cluster *kfake.Cluster
	admin   *kadm.Client
	js      jetstream.JetStream
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	r := &rig{t: t, cluster: cluster, admin: kadm.NewClient(client)}
	r.brokers = broker.Config{Kafka: cluster.ListenAddrs(), NATS: testbed.NATSCluster(t, 1)}
	nats, err := broker.DialNATS(t.Context(), r.brokers)
	require.NoError(t, err)
	t.Cleanup(nats.Close)
	r.js = nats.JetStream
	return r
}

func (r *rig) named(name string) broker.Config {
	config := r.brokers
	config.Name = name
	return config
}

// make starts a worker, which makes its pipeline, and closes it.
func (r *rig) make(brokers broker.Config) error {
	config := stream.Defaults()
	config.Brokers, config.Log = brokers, slog.New(slog.DiscardHandler)
	worker, err := stream.NewWorker(r.t.Context(), config)
	if err == nil {
		worker.Close()
	}
	return err
}

func (r *rig) delete(options catalog.DeleteOptions) error {
	options.StateDir, options.Lakes.Dir = r.t.TempDir(), r.t.TempDir()
	deletion, err := catalog.PlanDeletion(r.t.Context(), options)
	if err != nil {
		return err
	}
	defer deletion.Close()
	return deletion.Apply(r.t.Context())
}

func (r *rig) deleteNamed(name string) error {
	return r.delete(catalog.DeleteOptions{Brokers: r.named(name)})
}

func (r *rig) streams() (names []string) {
	for name := range r.js.StreamNames(r.t.Context()).Name() {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (r *rig) topics() []string {
	var names []string
	request := kmsg.NewPtrMetadataRequest()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers.Kafka...)) // A new one has nothing cached.
	require.NoError(r.t, err)
	defer client.Close()
	response, err := request.RequestWith(r.t.Context(), client)
	require.NoError(r.t, err)
	for _, topic := range response.Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

func (r *rig) phases() map[string]catalog.Phase {
	pipelines, err := catalog.List(r.t.Context(), r.js)
	require.NoError(r.t, err)
	phases := map[string]catalog.Phase{}
	for _, p := range pipelines {
		phases[p.Name] = p.Phase
	}
	return phases
}

func (r *rig) commit(group, topic, metadata string) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, LeaderEpoch: -1, Metadata: metadata})
	require.NoError(r.t, r.admin.CommitAllOffsets(r.t.Context(), group, offsets))
}

func (r *rig) groups() []string {
	groups, err := r.admin.ListGroups(r.t.Context())
	require.NoError(r.t, err)
	return groups.Groups()
}

func TestSimilarNamesDoNotHarmEachOther(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"Taxi", "taxi_2", "taxi-b", "taxi_state", "bus_checkpoints", "kv_bus_replays"} {
		require.NoError(t, r.make(r.named(name)))
	}
	_, err := r.js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "ORDERS_STATE"})
	require.NoError(t, err)
	_, err = r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	require.NoError(t, err)
	streams, topics := r.streams(), r.topics()
	assert.Len(t, r.phases(), 6)

	for _, name := range []string{"taxi", "TAXI", "tax", "bus", "orders", "taxi_checkpoints"} {
		assert.ErrorIs(t, r.deleteNamed(name), state.ErrNoPipeline, name)
	}
	assert.ErrorContains(t, r.deleteNamed("taxi"), `did you mean "Taxi"?`)
	assert.Equal(t, streams, r.streams())

	require.NoError(t, r.deleteNamed("Taxi"))
	gone := []string{"KV_TAXI_MODELS", "KV_TAXI_REPLAYS", "KV_TAXI_STATE", "OBJ_TAXI_MODELS", "TAXI", "TAXI_CHECKPOINTS"}
	assert.ElementsMatch(t, streams, append(r.streams(), gone...))
	assert.ElementsMatch(t, topics, append(r.topics(), "Taxi.trips", "Taxi.fares"))
	assert.NoError(t, r.make(r.named("taxi")))
}

func TestOnlyTheTopicsThatItMadeAreDeleted(t *testing.T) {
	r := newRig(t)
	create := func(topic string) {
		_, err := r.admin.CreateTopic(t.Context(), 4, 1, nil, topic)
		require.NoError(t, err)
	}
	create("taxi.trips")
	require.NoError(t, r.make(r.brokers))
	for _, topic := range []string{"own", "remade", "shared", "read"} {
		_, err := broker.EnsureTopic(t.Context(), r.brokers, topic)
		require.NoError(t, err)
	}
	_, err := r.admin.DeleteTopic(t.Context(), "remade")
	require.NoError(t, err)
	create("remade")
	other := r.named("other")
	other.TripsTopic, other.FaresTopic = "shared", "shared"
	require.NoError(t, r.make(other))
	r.commit("elsewhere", "read", "tipstream:ID")

	require.NoError(t, r.deleteNamed("taxi"))
	assert.ElementsMatch(t, []string{"taxi.trips", "remade", "shared", "read"}, r.topics())
	require.NoError(t, r.deleteNamed("other"))
	assert.Len(t, r.topics(), 4)
	assert.Empty(t, r.streams())
}

func TestTheGroupOfANamesakeOnAnotherNATSIsKept(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.make(r.brokers))
	for _, topic := range r.topics() {
		r.commit("taxi", topic, "tipstream:ANOTHER")
	}
	require.NoError(t, r.deleteNamed("taxi"))
	assert.Equal(t, []string{"taxi"}, r.groups())
	assert.Len(t, r.topics(), 2)
}

func TestADeletionThatFailedHalfwayGoesOn(t *testing.T) {
	r := newRig(t)
	publisher, err := broker.NewPublisher(t.Context(), r.brokers)
	require.NoError(t, err)
	require.NoError(t, publisher.Close())
	require.NoError(t, r.make(r.brokers))

	refusal := kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1}
	fault := r.cluster.Fault(refusal)
	assert.ErrorContains(t, r.deleteNamed("taxi"), "--keep-topics")
	fault.Remove()
	assert.Equal(t, map[string]catalog.Phase{"taxi": catalog.Deleting}, r.phases())
	assert.ErrorContains(t, r.make(r.brokers), "deleted in part")

	// It may stop after any stream, too.
	for _, name := range []string{"TAXI", "TAXI_CHECKPOINTS", "OBJ_TAXI_MODELS"} {
		require.NoError(t, r.js.DeleteStream(t.Context(), name))
	}
	assert.ErrorIs(t, r.deleteNamed("TAXI"), state.ErrNoPipeline)
	require.NoError(t, r.deleteNamed("taxi"))
	assert.Empty(t, r.streams())
	assert.Empty(t, r.topics())
	assert.Empty(t, r.groups())
	assert.NoError(t, r.make(r.brokers))
}

func TestAnotherKafkaIsRefusedUnlessKafkaIsLeftAlone(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.make(r.brokers))
	another, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("another"))
	require.NoError(t, err)
	defer another.Close()
	options := catalog.DeleteOptions{Brokers: r.brokers}
	options.Brokers.Kafka = another.ListenAddrs()
	assert.ErrorContains(t, r.delete(options), "this Kafka is the cluster another")

	options.WithoutKafka = true
	require.NoError(t, r.delete(options))
	assert.Empty(t, r.streams())
}

func TestKeepTopics(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.make(r.brokers))
	require.NoError(t, r.delete(catalog.DeleteOptions{Brokers: r.brokers, KeepTopics: true}))
	assert.Len(t, r.topics(), 2)
	assert.Empty(t, r.streams())
}

func TestAPipelineThatACommandHasLockedIsRefused(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.make(r.brokers))
	store, err := state.Open(t.Context(), r.js, "taxi")
	require.NoError(t, err)
	lock, err := store.Lock(t.Context(), "reshard")
	require.NoError(t, err)
	assert.ErrorIs(t, r.deleteNamed("taxi"), state.ErrLocked)
	require.NoError(t, lock.Unlock(t.Context()))
	assert.NoError(t, r.deleteNamed("taxi"))
}

package kafka_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
	"github.com/tipstream/tipstream/stream/sink/kafka"
)

// rig plays a sink's follower, and reads its topic with another client.
type rig struct {
	t       *testing.T
	brokers broker.Config
	topic   string
	admin   *kadm.Client
	feed    sink.Feed
	logged  bytes.Buffer
}

func newRig(t *testing.T, brokers broker.Config) *rig {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers.Kafka...), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	r := &rig{t: t, brokers: brokers, topic: brokers.Name + ".out", admin: kadm.NewClient(client)}
	r.feed.Owned = func() error { return nil }
	r.feed.Rewind = func(mark broker.Mark) (uint64, error) { return mark.Sequence, nil }
	return r
}

// newFaultyRig has a Kafka that can be made to fail, with a topic of two partitions.
func newFaultyRig(t *testing.T) (*rig, *kfake.Cluster) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "taxi.out"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return newRig(t, broker.Config{Name: "taxi", Kafka: cluster.ListenAddrs(), ExistingTopics: true}), cluster
}

func (r *rig) open(options string) *kafka.Sink {
	topic, err := kafka.Parse("kafka:" + r.topic + options)
	require.NoError(r.t, err)
	s := topic.Open(r.brokers, slog.New(slog.NewTextHandler(&r.logged, nil)))
	r.t.Cleanup(s.Close)
	return s
}

type output struct {
	receipt event.Receipt
	ride    *event.Prediction
}

// outputs returns a prediction, a revision, a settlement and another revision of each of some rides.
func outputs(rides int) (all []output) {
	for step, kind := range []event.OutputKind{event.Predicted, event.Revised, event.Settled, event.Revised} {
		for number := range rides {
			ride := &event.Prediction{Settled: event.BoolOf(step >= 2), Revision: event.IntOf(int64(step+1) / 2)}
			ride.Trip.Medallion = strconv.Itoa(number)
			ride.ID = ride.Trip.ID()
			all = append(all, output{event.RideReceipt(kind, ride), ride})
		}
	}
	return all
}

func (r *rig) try(s *kafka.Sink, batch []output) error {
	defer s.End()
	if _, err := s.Begin(r.t.Context(), r.feed); err != nil {
		return err
	}
	for _, o := range batch {
		if !s.Takes(&o.receipt) {
			continue
		}
		if err := s.Put(r.t.Context(), &o.receipt, o.ride); err != nil {
			return err
		}
	}
	return s.Commit(r.t.Context(), broker.Mark{Sequence: 1, Stamp: 1})
}

// commit tries again, as a follower does while a new topic has no leader.
func (r *rig) commit(s *kafka.Sink, batch []output) {
	testbed.Eventually(r.t, "a commit", func() bool {
		err := r.try(s, batch)
		if err != nil {
			r.t.Log(err)
		}
		return err == nil
	})
}

func (r *rig) records() (all []*kgo.Record) {
	ends, err := r.admin.ListEndOffsets(r.t.Context(), r.topic)
	require.NoError(r.t, errors.Join(err, ends.Error()))
	count := 0
	ends.Each(func(end kadm.ListedOffset) { count += int(end.Offset) })
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers.Kafka...), kgo.ConsumeTopics(r.topic))
	require.NoError(r.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for len(all) < count {
		fetched := client.PollFetches(ctx)
		require.NoError(r.t, fetched.Err())
		all = append(all, fetched.Records()...)
	}
	return all
}

// histories returns the kinds of each key's records, by the first letters of their ids.
func (r *rig) histories() (keys map[string]int) {
	byKey := map[string]string{}
	for _, record := range r.records() {
		byKey[string(record.Key)] += string(record.Headers[1].Value[:1])
	}
	keys = map[string]int{}
	for _, history := range byKey {
		keys[history]++
	}
	return keys
}

func TestRecordsAreAsOnNATSAndWhereJavaWouldPutThem(t *testing.T) {
	r := newRig(t, testbed.Brokers(t))
	r.brokers.Partitions = 5
	sent := map[string]output{}
	batch := outputs(500) // which is more than may wait in memory
	for _, o := range batch {
		sent[o.receipt.MessageID()] = o
	}
	r.commit(r.open("?with=settled,revised"), batch)

	java := kgo.StickyKeyPartitioner(nil).ForTopic(r.topic)
	kinds := map[event.OutputKind]string{
		event.Predicted: "predictions", event.Settled: "settled", event.Revised: "revised",
	}
	for _, record := range r.records() {
		o := sent[string(record.Headers[1].Value)]
		require.Equal(t, o.ride.ID.String(), string(record.Key))
		require.Equal(t, string(o.ride.AppendJSON(nil)), string(record.Value))
		require.Equal(t, []kgo.RecordHeader{
			{Key: "Tipstream-Kind", Value: []byte(kinds[o.receipt.Kind])},
			{Key: "Tipstream-Id", Value: []byte(o.receipt.MessageID())},
		}, record.Headers)
		require.EqualValues(t, java.Partition(record, 5), record.Partition)
	}
	assert.Equal(t, map[string]int{"pvsv": 500}, r.histories())
}

func TestOnlyWhatIsAskedForIsSent(t *testing.T) {
	for options, want := range map[string]string{"": "p", "?with=settled": "ps", "?with=revised": "pvv"} {
		r, _ := newFaultyRig(t)
		r.commit(r.open(options), outputs(3))
		assert.Equal(t, map[string]int{want: 3}, r.histories())
	}
}

func TestItGoesOnFromTheRecordedMarkOrWhatTheStreamHasOfIt(t *testing.T) {
	r, _ := newFaultyRig(t)
	s := r.open("")
	r.feed.Recorded = broker.Mark{Sequence: 9, Stamp: 90}
	for held, want := range map[uint64]broker.Mark{9: r.feed.Recorded, 6: {Sequence: 6}, 12: {}} {
		r.feed.Rewind = func(broker.Mark) (uint64, error) { return held, nil }
		got, err := s.Begin(t.Context(), r.feed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		s.End()
	}
}

// failPartitionOne has that partition refuse records until the result is cleared.
func failPartitionOne(cluster *kfake.Cluster) *atomic.Bool {
	failing := new(atomic.Bool)
	failing.Store(true)
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		if !failing.Load() || produce.Topics[0].Partitions[0].Partition != 1 {
			return nil, nil, false
		}
		response := produce.ResponseKind().(*kmsg.ProduceResponse)
		refusal := kmsg.ProduceResponseTopicPartition{Partition: 1, ErrorCode: kerr.NotEnoughReplicas.Code}
		response.Topics = []kmsg.ProduceResponseTopic{
			{Topic: produce.Topics[0].Topic, Partitions: []kmsg.ProduceResponseTopicPartition{refusal}},
		}
		return response, nil, true
	})
	return failing
}

func TestAPartitionThatFailsLosesNothingAndMakesNoRepeats(t *testing.T) {
	r, cluster := newFaultyRig(t)
	failing := failPartitionOne(cluster)
	s, batch := r.open("?with=settled,revised"), outputs(20)
	for _, size := range []int{30, 50, 40} {
		require.ErrorContains(t, r.try(s, batch[:size]), "partition 1")
	}
	failing.Store(false)
	require.NoError(t, r.try(s, batch[:10])) // A batch may end before one that failed did.
	require.NoError(t, r.try(s, batch[10:]))
	assert.Equal(t, map[string]int{"pvsv": 20}, r.histories())
}

func TestAfterACrashRepeatsComeInOrderAndEndWithTheLastOutput(t *testing.T) {
	r, _ := newFaultyRig(t)
	batch := outputs(5)
	r.commit(r.open("?with=settled,revised"), batch[:15]) // Its mark is never recorded.
	r.commit(r.open("?with=settled,revised"), batch)
	assert.Equal(t, map[string]int{"pvspvsv": 5}, r.histories())
}

func TestADeposedOwnerSendsNothing(t *testing.T) {
	r, _ := newFaultyRig(t)
	batch := outputs(5)
	r.commit(r.open("?with=settled,revised"), batch)
	deposed := errors.New("another worker has the shard")
	r.feed.Owned = func() error { return deposed }
	require.ErrorIs(t, r.try(r.open("?with=settled,revised"), batch[:10]), deposed)
	assert.Equal(t, map[string]int{"pvsv": 5}, r.histories())
}

func TestAnOwnerThatHasBeenAwaySendsItsUncommittedRecordsAgain(t *testing.T) {
	r, cluster := newFaultyRig(t)
	failing := failPartitionOne(cluster)
	returning, batch := r.open("?with=settled,revised"), outputs(20)
	require.ErrorContains(t, r.try(returning, batch), "partition 1")
	failing.Store(false)
	r.commit(r.open("?with=settled,revised"), batch[:20]) // The next owner gets no further.

	time.Sleep(time.Second) // for which the word that a shard is ours is trusted
	r.feed.Owned = func() error { return errors.New("another worker has the shard") }
	require.Error(t, r.try(returning, batch))
	r.feed.Owned = func() error { return nil }
	r.commit(returning, batch)
	histories := slices.Collect(maps.Keys(r.histories()))
	assert.ElementsMatch(t, []string{"pvsvppvsv", "ppvsv"}, histories, "those of partitions 0 and 1")
}

func TestBatchesShrinkToWhatTheTopicTakes(t *testing.T) {
	for limit, want := range map[int]error{10_000: nil, 1000: broker.ErrRecordTooLarge} {
		r := newRig(t, testbed.Brokers(t))
		config := map[string]*string{"max.message.bytes": new(fmt.Sprint(limit))}
		_, err := r.admin.CreateTopic(t.Context(), 1, 1, config, r.topic)
		require.NoError(t, err)
		s := r.open("?with=settled,revised")
		testbed.Eventually(t, "the outcome", func() bool { return errors.Is(r.try(s, outputs(10)), want) })
		if want == nil {
			assert.Equal(t, map[string]int{"pvsv": 10}, r.histories())
		}
	}
}

func TestWithExistingTopicsItWaitsForTheTopic(t *testing.T) {
	r := newRig(t, testbed.Brokers(t))
	r.brokers.ExistingTopics = true
	s := r.open("")
	require.ErrorIs(t, r.try(s, outputs(3)), broker.ErrNoTopic)
	_, err := r.admin.CreateTopic(t.Context(), 2, 1, nil, r.topic)
	require.NoError(t, err, "the sink has not made it")
	r.commit(s, outputs(3))
	assert.Equal(t, map[string]int{"p": 3}, r.histories())
}

func TestATopicThatWasDeletedIsMadeAgainWithAWarning(t *testing.T) {
	r := newRig(t, testbed.Brokers(t))
	s := r.open("")
	r.commit(s, outputs(3))
	assert.Empty(t, r.logged.String())
	r.feed.Recorded = broker.Mark{Sequence: 1, Stamp: 1}
	_, err := r.admin.DeleteTopic(t.Context(), r.topic)
	require.NoError(t, err)
	testbed.Eventually(t, "the warning", func() bool { return r.try(s, nil) == nil && r.logged.Len() > 0 })
	assert.Contains(t, r.logged.String(), "the topic had been deleted")
	r.commit(s, outputs(2))
	assert.Equal(t, map[string]int{"p": 2}, r.histories())
}

func TestItLogsInAsThePipelineDoes(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "taxi.out"),
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "fleet", "hunter2"))
	require.NoError(t, err)
	defer cluster.Close()
	r := newRig(t, broker.Config{Name: "taxi", Kafka: cluster.ListenAddrs()})
	require.Error(t, r.try(r.open(""), outputs(1)))
	r.brokers.KafkaSecurity = broker.KafkaSecurity{SASL: broker.Plain, User: "fleet", Password: "hunter2"}
	require.NoError(t, r.try(r.open(""), outputs(1)))
}

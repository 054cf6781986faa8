package stream_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	trips = event.Trips
	fares = event.Fares
)

func TestALoneRideIsScoredAndThenSettled(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.send(r.half(fares, 3, 1, ""), r.half(trips, 1, 1, ""))
	r.drained(w, 2)
	predicted := stored[event.Prediction](r, broker.Predictions)
	require.Len(t, predicted, 1)
	assert.False(t, predicted[0].Settled.Value || predicted[0].Replay.Value)

	r.send(r.half(fares, 0, 1, `,"tip_amount":2.5,"payment_type":1`))
	status := r.drained(w, 3)
	settled := stored[event.Prediction](r, broker.Settled)
	require.Len(t, settled, 1)
	assert.Equal(t, predicted[0].ID, settled[0].ID)
	assert.Equal(t, event.Cents(250), settled[0].Fare.Tip)
	assert.Equal(t, operators.Account{Read: 2, Joined: 1, Settling: 1}, status.Fares)
	assert.EqualValues(t, 1, status.Accuracy[0].Rides)
}

func TestTheClockEndsWindowsOnAnIdlePipeline(t *testing.T) {
	r := newRig(t)
	r.config.Join.Window, r.config.Join.TipWait = 2*time.Second, 100*time.Millisecond
	w := r.start()
	r.rides(0, 1)
	r.send(r.half(trips, 0, 1, ""), r.half(trips, 0, 2, ""), r.half(fares, 0, 2, ""))
	r.await(w, func(s *stream.Status) bool { return s.Trips.Unmatched == 1 && s.Settled == 2 })

	rejects := stored[event.Reject](r, broker.Rejects)
	require.Len(t, rejects, 1)
	r.send(r.raw(trips, 0, rejects[0].Record), r.half(fares, 0, 1, ""))
	r.await(w, func(s *stream.Status) bool { return s.Predictions == 3 })
}

// Our topics take the broker's time, and a user's own the producer's.
func TestStampsOfProducersDoNotEndWindows(t *testing.T) {
	for _, ownTopics := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			r := newRig(t)
			if ownTopics {
				r.makeTopics(1, 3)
			}
			w := r.start()
			old, future := r.half(trips, 0, 1, ""), r.half(trips, 0, 2, "")
			old.Timestamp, future.Timestamp = time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC), time.Now().Add(30*time.Minute)
			r.send(old)
			r.drained(w, 1)
			r.send(future)
			r.drained(w, 2)
			r.send(r.half(fares, 2, 1, ""), r.half(fares, 1, 2, ""))
			assert.EqualValues(t, 2, r.drained(w, 4).Predictions)
		})
	}
}

func TestGarbageAndTransactions(t *testing.T) {
	r := newRig(t)
	r.makeTopics(1, 1)
	w := r.start()
	r.send(r.raw(trips, 0, "\xff\xfe"), &kgo.Record{Topic: r.config.Brokers.TripsTopic}, r.half(trips, 0, 1, ""), r.half(trips, 0, 2, ""), r.raw(trips, 0, strings.Repeat("<", 2<<20)))
	producer := r.client(kgo.TransactionalID(r.config.Brokers.Name), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for _, transaction := range []struct {
		ride int
		end  kgo.TransactionEndTry
	}{{1, kgo.TryAbort}, {2, kgo.TryCommit}, {1, kgo.TryAbort}} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), r.half(fares, 0, transaction.ride, "")).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), transaction.end))
	}
	testbed.Eventually(t, "the last marker", func() bool {
		ends, err := w.Kafka.StableEnds(t.Context())
		return err == nil && ends[1].Offset == 6
	})

	status := r.drained(w, 6)
	assert.Equal(t, operators.Account{Read: 5, Joined: 1, Malformed: 3, Waiting: 1}, status.Trips)
	assert.Equal(t, operators.Account{Read: 1, Joined: 1}, status.Fares)
	rejects := stored[event.Reject](r, broker.Rejects)
	require.Len(t, rejects, 3)
	assert.Equal(t, event.Reject{Reason: event.Malformed, Detail: `not a JSON object: "\xff\xfe"`, Topic: r.config.Brokers.TripsTopic, RecordBase64: []byte("\xff\xfe")}, rejects[0])
	assert.Equal(t, "empty record", rejects[1].Detail)
	assert.True(t, rejects[2].Truncated && rejects[2].Offset == 4)
}

func TestShardsMoveBetweenWorkers(t *testing.T) {
	r := newRig(t)
	r.config.Shards = 4
	first := r.start()
	r.rides(0, 2000)
	r.config.Shards = 0
	second := r.start()
	r.rides(2000, 4000)
	r.await(first, func(s *stream.Status) bool {
		return s.Shards[0].Worker != "" && s.Shards[1].Worker != "" && s.Shards[0].Worker != s.Shards[1].Worker
	})
	r.rides(4000, 6000)
	require.NoError(t, first.stop())
	r.rides(6000, 8000)
	status := r.drained(second, 16_000)
	assert.Equal(t, operators.Account{Read: 8000, Joined: 8000}, status.Trips)
	r.requireOnce(8000)

	r.send(r.half(trips, (broker.Partitioner(4)("cab9000")+1)%4, 9000, ""))
	assert.EqualValues(t, 1, r.drained(second, 16_001).Trips.Misplaced)
}

func TestLayoutsThatWouldPartRidesAreRefused(t *testing.T) {
	r := newRig(t)
	r.makeTopics(4, 6)
	r.config.Shards = 2
	_, err := stream.NewWorker(t.Context(), r.config)
	require.ErrorContains(t, err, "has 4 partitions and "+r.config.Brokers.FaresTopic+" has 6")

	r.config.Shards = 1
	r.start()
	r.config.Shards = 2
	_, err = stream.NewWorker(t.Context(), r.config)
	require.ErrorContains(t, err, "has --shards 1")
}

func TestAddedPartitionsAreRead(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.send(r.half(trips, 0, 1, ""))
	r.drained(w, 1)
	_, err := r.admin.UpdatePartitions(t.Context(), 6, r.config.Brokers.FaresTopic)
	require.NoError(t, err)
	testbed.Eventually(t, "the new partition", func() bool {
		return r.client().ProduceSync(t.Context(), r.half(fares, 5, 1, "")).FirstErr() == nil
	})
	r.await(w, func(s *stream.Status) bool { return s.Predictions == 1 })
}

func TestDeletedOffsetsStopTheWorkerUntilAccepted(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.send(r.half(trips, 0, 1, ""))
	r.drained(w, 1)
	require.NoError(t, w.stop())
	r.send(r.half(trips, 0, 2, ""), r.half(trips, 0, 3, ""), r.half(trips, 0, 4, ""))
	var upTo kadm.Offsets
	upTo.AddOffset(r.config.Brokers.TripsTopic, 0, 3, -1)
	_, err := r.admin.DeleteRecords(t.Context(), upTo)
	require.NoError(t, err)

	w = r.start()
	<-w.done
	require.ErrorContains(t, w.stop(), "retention deleted offsets 1 to 2 of "+r.config.Brokers.TripsTopic+" partition 0 before they were read: run with --skip-deleted")
	r.config.SkipDeleted = true
	assert.EqualValues(t, 2, r.drained(r.start(), 2).Trips.Waiting)
}

func TestALostCheckpointFallsBackToTheOneBefore(t *testing.T) {
	r := newRig(t)
	for round := range 3 {
		w := r.start()
		r.rides(round*500, round*500+500)
		r.drained(w, int64(round+1)*1000)
		require.NoError(t, w.stop())
	}
	store, err := state.Open(t.Context(), r.output.JetStream, r.config.Brokers.Name)
	require.NoError(t, err)
	shard, err := store.Shard(t.Context(), 0)
	require.NoError(t, err)
	blobs, err := r.output.JetStream.Stream(t.Context(), r.output.Stream()+"_CHECKPOINTS")
	require.NoError(t, err)
	require.Less(t, len(shard.Checkpoints), 4)
	require.NoError(t, blobs.Purge(t.Context(),
		jetstream.WithPurgeSubject(shard.Checkpoints[0].Parts[operators.JoinPart].Subject)))

	w := r.start()
	r.rides(1500, 2000)
	assert.Equal(t, operators.Account{Read: 2000, Joined: 2000}, r.drained(w, 4000).Fares)
	r.requireOnce(2000)
}

func TestOutputThatIsRefusedIsPublishedLater(t *testing.T) {
	r := newRig(t)
	limit := func(messages int64) {
		out, err := r.output.JetStream.Stream(t.Context(), r.output.Stream())
		require.NoError(t, err)
		config := out.CachedInfo().Config
		config.MaxMsgs, config.Discard = messages, jetstream.DiscardNew
		_, err = r.output.JetStream.UpdateStream(t.Context(), config)
		require.NoError(t, err)
	}
	r.config.CheckpointEvery = 5 * time.Millisecond
	w := r.start()
	limit(700)
	r.rides(0, 3000)
	testbed.Eventually(t, "the stream to fill", func() bool {
		last, err := r.output.LastSequence(t.Context())
		return err == nil && last == 700
	})
	limit(-1)
	assert.EqualValues(t, 3000, r.drained(w, 6000).Predictions)
	r.requireOnce(3000)
}

func TestSubscriptions(t *testing.T) {
	r := newRig(t)
	w := r.start()
	names := []string{"a.b *>", "_", "导簿", "a"}
	for _, name := range names {
		for _, side := range event.Sides {
			r.send(r.raw(side, 0, `{"medallion":"`+name+`","hack_license":"L","pickup_datetime":"2013-01-01 10:00:00","fare_amount":1}`))
		}
	}
	r.drained(w, 8)
	take := func(sub broker.Subscription, n int) (medallions []string) {
		for p, err := range r.output.Subscriber().Predictions(t.Context(), sub) {
			require.NoError(t, err)
			if medallions = append(medallions, p.Trip.Medallion); len(medallions) == n {
				break
			}
		}
		return medallions
	}
	for _, name := range names {
		assert.Equal(t, []string{name}, take(broker.Subscription{Medallion: name}, 1))
	}
	assert.Equal(t, names[:1], take(broker.Subscription{Durable: "audit"}, 1))
	assert.Equal(t, names[1:], take(broker.Subscription{Durable: "audit", FromNow: true}, 3))
}

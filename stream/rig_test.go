package stream_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// rig is a pipeline's brokers, with a Kafka client that is not ours.
type rig struct {
	t      *testing.T
	config stream.Config
	kafka  *kgo.Client
	admin  *kadm.Client
	output *broker.NATS
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newRigOn(t, testbed.Brokers(t))
}

func newRigOn(t *testing.T, brokers broker.Config) *rig {
	r := &rig{t: t, config: stream.Defaults()}
	r.config.Brokers = brokers
	r.config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	r.kafka = r.client()
	r.admin = kadm.NewClient(r.kafka)
	var err error
	r.output, err = broker.DialNATS(t.Context(), r.config.Brokers)
	require.NoError(t, err)
	t.Cleanup(r.output.Close)
	return r
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.config.Brokers.Kafka...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.ProducerBatchMaxBytes(4<<20))...)
	require.NoError(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// makeTopics makes them as a user might: stamped by producers, and kept for ever.
func (r *rig) makeTopics(trips, fares int32) {
	for side, partitions := range []int32{trips, fares} {
		_, err := r.admin.CreateTopic(r.t.Context(), partitions, 1,
			map[string]*string{"retention.ms": new("-1"), "max.message.bytes": new("5000000")}, r.config.Brokers.Topic(event.Side(side)))
		require.NoError(r.t, err)
	}
}

type worker struct {
	*stream.Worker
	stop func() error
	done chan struct{}
}

func (r *rig) start() *worker {
	r.t.Helper()
	inner, err := stream.NewWorker(r.t.Context(), r.config)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{Worker: inner, done: make(chan struct{})}
	var result error
	go func() { defer close(w.done); result = w.Run(ctx) }()
	w.stop = sync.OnceValue(func() error { cancel(); <-w.done; return result })
	r.t.Cleanup(func() { _ = w.stop(); w.Close() })
	return w
}

// half returns a record of ride n. More is JSON to follow its key.
func (r *rig) half(side event.Side, partition int32, n int, more string) *kgo.Record {
	return r.raw(side, partition, fmt.Sprintf(`{"medallion":"cab%d","hack_license":"L","pickup_datetime":%d,"fare_amount":10%s}`, n, 1357016400000+n*1000, more))
}

func (r *rig) halves(side event.Side, rides int) (records []*kgo.Record) {
	for n := range rides {
		records = append(records, r.half(side, int32(n%4), n, `,"tip_amount":1`))
	}
	return records
}

func (r *rig) raw(side event.Side, partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: r.config.Brokers.Topic(side), Partition: partition, Value: []byte(value)}
}

func (r *rig) send(records ...*kgo.Record) {
	r.t.Helper()
	require.NoError(r.t, r.kafka.ProduceSync(r.t.Context(), records...).FirstErr())
}

// rides sends both halves of some settled rides, through our own publisher.
func (r *rig) rides(from, to int) { r.ridesWith(`,"tip_amount":2`, from, to) }

func (r *rig) ridesWith(more string, from, to int) {
	r.t.Helper()
	publisher, err := broker.NewPublisher(r.t.Context(), r.config.Brokers)
	require.NoError(r.t, err)
	defer publisher.Close()
	var records []broker.Record
	for n := from; n < to; n++ {
		for _, side := range event.Sides {
			record, err := broker.NewRecord(side, r.half(side, 0, n, more).Value)
			require.NoError(r.t, err)
			records = append(records, record)
		}
	}
	require.NoError(r.t, publisher.Publish(r.t.Context(), records))
}

// await returns the status once it holds.
func (r *rig) await(w *worker, holds func(*stream.Status) bool) (status *stream.Status) {
	r.t.Helper()
	testbed.Eventually(r.t, "the status", func() bool {
		var err error
		status, err = w.Status(r.t.Context())
		return err == nil && holds(status)
	})
	return status
}

func (r *rig) drained(w *worker, read int64) *stream.Status {
	r.t.Helper()
	return r.await(w, func(s *stream.Status) bool { return s.Read() >= read && s.Lag == 0 })
}

// stored returns what a feed holds now.
func stored[T any](r *rig, feed broker.Feed) (all []T) {
	r.t.Helper()
	for message, err := range r.output.Read(r.t.Context(), broker.Span{Subject: r.output.Subject(feed)}) {
		require.NoError(r.t, err)
		all = append(all, *new(T))
		require.NoError(r.t, json.Unmarshal(message.Data, &all[len(all)-1]))
	}
	return all
}

// requireOnce checks that the stream holds n predictions with n ids.
func (r *rig) requireOnce(n int) {
	r.t.Helper()
	predictions, ids := stored[event.Prediction](r, broker.Predictions), map[event.ID]bool{}
	for _, p := range predictions {
		ids[p.ID] = true
	}
	require.Equal(r.t, [2]int{n, n}, [2]int{len(predictions), len(ids)}, "predictions and ids")
}

// refused returns why a worker does not start, or stops by itself.
func (r *rig) refused(change stream.Change) string {
	r.t.Helper()
	w, err := stream.NewWorker(r.t.Context(), r.config)
	if err == nil {
		defer w.Close()
		ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
		defer cancel()
		err = w.Run(ctx)
	}
	return r.requireMismatch(err, change)
}

// stopped waits for a worker to stop by itself, and returns why.
func (r *rig) stopped(w *worker, change stream.Change) string {
	r.t.Helper()
	select {
	case <-w.done:
	case <-time.After(2 * time.Minute):
	}
	return r.requireMismatch(w.stop(), change)
}

func (r *rig) requireMismatch(err error, change stream.Change) string {
	r.t.Helper()
	var mismatch *stream.MismatchError
	require.ErrorAs(r.t, err, &mismatch)
	require.Equal(r.t, change, mismatch.Change, err)
	require.ErrorContains(r.t, err, "--accept "+string(change))
	return mismatch.What
}

// accepting starts one worker with --accept.
func (r *rig) accepting(changes ...stream.Change) *worker {
	r.t.Helper()
	r.config.Accept = changes
	defer func() { r.config.Accept = nil }()
	return r.start()
}

// work sends some rides to a worker, and stops it once it has predicted up to them.
func (r *rig) work(w *worker, from, to int) *stream.Status {
	r.t.Helper()
	r.rides(from, to)
	status := r.await(w, func(s *stream.Status) bool { return s.Predictions >= int64(to) && s.Lag == 0 })
	require.NoError(r.t, w.stop())
	require.EqualValues(r.t, to, status.Predictions)
	return status
}

// requireLake checks that the lake holds n rides with n ids.
func (r *rig) requireLake(n int) {
	r.t.Helper()
	rides, ids := r.lakeRides(), map[event.ID]bool{}
	for _, ride := range rides {
		ids[ride.ID] = true
	}
	require.Equal(r.t, [2]int{n, n}, [2]int{len(rides), len(ids)}, "rides and ids in the lake")
}

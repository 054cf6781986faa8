package stream_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/forget"
	"github.com/tipstream/tipstream/stream/rejects"
)

// releasedInput is a Kafka that is always too large, and notes what it may drop.
type releasedInput struct {
	mu      sync.Mutex
	records int64
}

func (*releasedInput) Oversize() bool { return true }

func (i *releasedInput) Release(before []event.Position) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.records = offsetsBefore(before)
}

func (i *releasedInput) released() int64 {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.records
}

func offsetsBefore(positions []event.Position) (count int64) {
	for _, at := range positions {
		count += max(0, at.Offset)
	}
	return count
}

// newTrimmedRig keeps some 40 messages. Only the trimmer brings about checkpoints and commits.
func newTrimmedRig(t *testing.T) (*rig, *releasedInput) {
	r, input := newRig(t), &releasedInput{}
	r.config.Lake, r.config.LakeEvery, r.config.CheckpointEvery = t.TempDir(), time.Hour, time.Hour
	r.config.Trimming = stream.Trimming{StreamBytes: 100 << 10, Input: input, SyncNATS: func() error { return nil }}
	return r, input
}

func (r *rig) settled(w *worker, read int64) *stream.Status {
	r.t.Helper()
	r.drained(w, read)
	w.Settle(r.t.Context())
	return r.drained(w, read)
}

func TestTrimmingKeepsEveryRideAndRejectAndForgetReachesThem(t *testing.T) {
	r, _ := newTrimmedRig(t)
	w := r.start()
	for round := range 2 {
		first := 1000 * round
		r.rides(first, first+10)
		r.rides(first, first+1000)
		status := r.settled(w, int64(round+1)*2020)
		assert.Greater(t, status.Dropped, uint64(first+900))
	}
	r.rides(1999, 2000)
	r.drained(w, 4042)
	require.NoError(t, w.stop())
	r.requireLake(2000)

	listed := func(filter rejects.Filter) (places []string, times []time.Time) {
		for entry, err := range rejects.FromStream(t.Context(), r.output, filter) {
			require.NoError(t, err)
			places, times = append(places, entry.Place()), append(times, entry.Time)
		}
		return slices.Compact(slices.Sorted(slices.Values(places))), times
	}
	places, times := listed(rejects.Filter{})
	require.Equal(t, [2]int{42, 42}, [2]int{len(places), len(times)})
	assert.Less(t, len(stored[event.Reject](r, broker.Rejects)), 22)
	assert.True(t, slices.IsSortedFunc(times, time.Time.Compare))
	places, _ = listed(rejects.Filter{Since: times[20]})
	assert.Len(t, places, 22)

	job := forget.Job{
		Driver: event.Driver{Medallion: "cab3"}, Remove: true, Pipeline: w.Pipeline, Lake: r.config.Lake,
		Progress: func(string, int64, int64) {},
	}
	_, err := job.Run(t.Context())
	require.NoError(t, err)
	places, _ = listed(rejects.Filter{})
	assert.Len(t, places, 40)
}

func TestTrimmingSparesTheCheckpointBeforeTheNewestAndAnInterruptedReplay(t *testing.T) {
	r, input := newTrimmedRig(t)
	w := r.start()
	r.rides(0, 1000)
	r.settled(w, 2000)
	r.work(w, 1000, 1020)
	store, err := state.Open(t.Context(), r.output.JetStream, r.output.Name)
	require.NoError(t, err)
	record, err := store.Shard(t.Context(), 0)
	require.NoError(t, err)
	before := record.Checkpoints[1]
	assert.Equal(t, offsetsBefore(before.Offsets.Positions()), input.released())
	assert.EqualValues(t, 2000, input.released())

	register, err := r.output.Replays(t.Context())
	require.NoError(t, err)
	replay := &broker.Replay{ID: 1, Started: time.Now(), Offsets: record.Checkpoints[0].Offsets.Positions()}
	require.NoError(t, register.Put(t.Context(), replay))
	w = r.start()
	r.rides(1020, 2000)
	r.settled(w, 4000)
	assert.EqualValues(t, 2040, input.released())
}

func TestTrimmingWaitsForADurableSubscriberThatIsAway(t *testing.T) {
	r, _ := newTrimmedRig(t)
	w := r.start()
	read := func(count int) {
		for _, err := range r.output.Subscriber().Predictions(t.Context(), broker.Subscription{Durable: "away"}) {
			require.NoError(t, err)
			if count--; count == 0 {
				return
			}
		}
	}
	r.rides(0, 10)
	read(10)
	r.rides(10, 1000)
	assert.Less(t, r.settled(w, 2000).Dropped, uint64(20))
	read(990)
	testbed.Eventually(t, "the stream to be trimmed", func() bool { return r.settled(w, 2000).Dropped > 900 })
}

func TestAStreamWithNoLakeIsNotTrimmed(t *testing.T) {
	r, _ := newTrimmedRig(t)
	r.config.Lake = ""
	w := r.start()
	r.rides(0, 1000)
	assert.Zero(t, r.settled(w, 2000).Dropped)
	r.requireOnce(1000)
}

func TestTrimmingSparesWhatAnotherConsumerGroupHasNotRead(t *testing.T) {
	r, input := newTrimmedRig(t)
	w := r.start()
	r.rides(0, 10)
	r.drained(w, 20)
	other := w.Kafka.Name + "-other"
	client := &kafka.Client{Addr: kafka.TCP(r.config.Brokers.Kafka...)}
	_, err := client.OffsetCommit(t.Context(), &kafka.OffsetCommitRequest{
		GroupID: other, GenerationID: -1,
		Topics: map[string][]kafka.OffsetCommit{w.Kafka.TripsTopic: {{Partition: 0, Offset: 1}}},
	})
	require.NoError(t, err)
	r.rides(10, 1000)
	r.settled(w, 2000)
	r.work(w, 1000, 1020)
	assert.EqualValues(t, 1000+1, input.released(), "all the fares, and the one trip that it has read")
}

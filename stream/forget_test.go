package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/forget"
)

func (r *rig) forget(medallion string) []forget.Place {
	r.t.Helper()
	job := forget.Job{
		Driver: event.Driver{Medallion: medallion}, Remove: true, Pipeline: r.open(), StateDir: r.t.TempDir(),
		Progress: func(string, int64, int64) {},
	}
	places, err := job.Run(r.t.Context())
	require.NoError(r.t, err)
	return places
}

// next returns the medallion of the next prediction of a durable subscription.
func (r *rig) next(sub broker.Subscription) string {
	r.t.Helper()
	for ride, err := range r.output.Subscriber().Predictions(r.t.Context(), sub) {
		require.NoError(r.t, err)
		return ride.Trip.Medallion
	}
	return ""
}

func TestReadersGoOnAcrossErasedMessages(t *testing.T) {
	r := newRig(t)
	w := r.start()
	for n := range 9 {
		r.rides(n, n+1)
		r.drained(w, int64(2*n+2))
	}
	require.NoError(t, w.stop())
	all := broker.Subscription{Durable: "all"}
	require.Equal(t, "cab0", r.next(all))
	for _, cab := range []string{"cab0", "cab8"} {
		r.next(broker.Subscription{Durable: "one", Medallion: cab})
	}

	for _, cab := range []string{"cab0", "cab1", "cab3", "cab4", "cab5", "cab6"} {
		r.forget(cab)
	}
	assert.Equal(t, "cab2", r.next(all), "its bookmark is of a message that has gone")
	for cab, want := range map[string]int{"cab0": 0, "cab8": 1} {
		bookmarks, err := r.output.CabBookmarks(t.Context(), cab)
		require.NoError(t, err)
		assert.Len(t, bookmarks, want)
	}
	var before uint64
	for message, err := range r.output.Read(t.Context(), broker.Span{}) {
		require.NoError(t, err)
		found, err := r.output.LastBefore(t.Context(), time.Unix(0, message.Stamp))
		require.NoError(t, err)
		assert.True(t, before <= found && found < message.Sequence, "%d, before message %d", found, message.Sequence)
		before = message.Sequence
	}
}

func TestForgottenRidesAreNeverMadeAgainFromKafka(t *testing.T) {
	r := newRig(t)
	r.work(r.start(), 0, 4)
	r.forget("cab1")
	require.NoError(t, r.output.JetStream.DeleteStream(t.Context(), r.output.Stream()))
	r.work(r.start(), 4, 6)
	r.requireOnce(2)

	r.forget("cab4")
	require.NoError(t, r.output.JetStream.DeleteStream(t.Context(), r.output.Stream()+"_CHECKPOINTS"))
	w := r.start()
	<-w.done
	require.ErrorContains(t, w.stop(), "no checkpoint of shard 0 can be used")
	r.requireOnce(1)
}

func TestForgettingAfterAKillNamesTheBytesThatMayBeLeft(t *testing.T) {
	r := newRig(t)
	r.work(r.start(), 0, 4)
	records, err := r.output.Bucket(t.Context(), "STATE")
	require.NoError(t, err)
	_, err = records.PutString(t.Context(), "lock", `{"format":2,"command":"tipstream forget"}`)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(r.forget("cab1")), "the last forget was killed")
	assert.NotContains(t, fmt.Sprint(r.forget("cab1")), "the last forget was killed")
}

func TestRewritingOnAClusterOfNATS(t *testing.T) {
	t.Parallel()
	brokers := testbed.Embedded(t)
	brokers.NATS = testbed.NATSCluster(t, 3)
	r := newRigOn(t, brokers)
	r.work(r.start(), 0, 8)
	_, err := r.reshard(2)
	require.NoError(t, err)
	var notes []string
	for _, place := range r.forget("cab3") {
		notes = append(notes, place.Note)
	}
	assert.Contains(t, strings.Join(notes, "\n"), "a cluster's log")
	w := r.start()
	r.rides(0, 3)
	r.rides(8, 10)
	status := r.await(w, func(s *stream.Status) bool { return s.Read() == 26 })
	assert.Equal(t, [2]int64{3, 1}, [2]int64{status.Trips.Duplicate, status.Incidents.Count})
	r.requireOnce(9)
}

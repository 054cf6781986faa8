package stream_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// tally is a store that counts how often it was given each prediction, and keeps each shard's mark.
type tally struct {
	mu     sync.Mutex
	rides  map[event.ID]int
	marks  map[int]broker.Mark
	broken bool
}

func newTally() *tally { return &tally{rides: map[event.ID]int{}, marks: map[int]broker.Mark{}} }

func (t *tally) target(name string) sink.Target {
	open := func(*broker.Kafka) sink.Sink { return &tallySink{tally: t} }
	return sink.Target{Name: name, Every: 50 * time.Millisecond, Open: open}
}

func (t *tally) setBroken(broken bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.broken = broken
}

func (t *tally) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.rides)
}

func (t *tally) requireOnce(test *testing.T, rides int) {
	test.Helper()
	t.mu.Lock()
	defer t.mu.Unlock()
	require.Len(test, t.rides, rides)
	for times := range maps.Values(t.rides) {
		require.Equal(test, 1, times)
	}
}

type tallySink struct {
	tally *tally
	shard int
	after broker.Mark
	batch []event.ID
}

func (s *tallySink) Takes(receipt *event.Receipt) bool { return receipt.Kind == event.Predicted }

func (s *tallySink) Begin(_ context.Context, feed sink.Feed) (broker.Mark, error) {
	s.tally.mu.Lock()
	defer s.tally.mu.Unlock()
	if s.tally.broken {
		return broker.Mark{}, errors.New("the server is down")
	}
	s.shard, s.after = feed.Shard, s.tally.marks[feed.Shard]
	return s.after, nil
}

func (s *tallySink) Put(_ context.Context, receipt *event.Receipt, _ *event.Prediction) error {
	s.batch = append(s.batch, receipt.ID)
	return nil
}

func (s *tallySink) SetAside(context.Context, uint64, []byte) error { return errors.ErrUnsupported }

func (s *tallySink) Commit(_ context.Context, through broker.Mark) error {
	s.tally.mu.Lock()
	defer s.tally.mu.Unlock()
	if s.tally.marks[s.shard] != s.after {
		return sink.ErrConflict
	}
	for _, id := range s.batch {
		s.tally.rides[id]++
	}
	s.tally.marks[s.shard] = through
	return nil
}

func (s *tallySink) End()   { s.batch = nil }
func (s *tallySink) Close() {}

func sinkNamed(status *stream.Status, name string) stream.Sink {
	for _, s := range status.Sinks {
		if s.Name == name {
			return s
		}
	}
	return stream.Sink{}
}

func TestEachShardsOwnerWritesEverySinkAndOneThatFailsPausesAlone(t *testing.T) {
	r := newRig(t)
	healthy, failing := newTally(), newTally()
	failing.setBroken(true)
	r.config.Shards, r.config.Lake, r.config.LakeEvery = 4, t.TempDir(), 200*time.Millisecond
	r.config.Sinks = []sink.Target{healthy.target("healthy"), failing.target("failing")}
	first, second := r.start(), r.start()
	r.rides(0, 2000)
	status := r.await(first, func(s *stream.Status) bool {
		return s.Predictions == 2000 && s.Lake.Rides == 2000 && sinkNamed(s, "healthy").Lag == 0
	})
	healthy.requireOnce(t, 2000)
	assert.Equal(t, "the server is down", sinkNamed(status, "failing").Paused)
	assert.GreaterOrEqual(t, sinkNamed(status, "failing").Lag, uint64(2000))
	behind, err := first.SinksBehind(t.Context())
	require.NoError(t, err)
	assert.Contains(t, behind, "the sink failing")

	failing.setBroken(false)
	r.rides(2000, 3000)
	require.NoError(t, second.stop())
	status = r.work(first, 3000, 4000)
	assert.Zero(t, status.Incidents.Count)
	r.requireLake(4000)
	healthy.requireOnce(t, 4000)
	failing.requireOnce(t, 4000)
	status, err = first.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []stream.Sink{{Name: state.LakeSink}, {Name: "failing"}, {Name: "healthy"}}, status.Sinks)
}

func TestAllWorkersOfAPipelineHaveTheSameSinks(t *testing.T) {
	r := newRig(t)
	added := newTally()
	running := r.start()
	r.rides(0, 100)
	r.drained(running, 200)
	r.config.Sinks = []sink.Target{added.target("added")}
	assert.Contains(t, r.refused(stream.ChangedSinks), "the pipeline's other workers do not")
	require.NoError(t, running.stop())

	status := r.work(r.start(), 100, 200)
	assert.Zero(t, status.Incidents.Count, "a stopped pipeline gains a sink unasked")
	added.requireOnce(t, 200)

	r.config.Sinks = nil
	assert.Contains(t, r.refused(stream.ChangedSinks), "writes the sink added, but this worker does not")
	status = r.work(r.accepting(stream.ChangedSinks), 200, 300)
	assert.Empty(t, status.Sinks)
	added.requireOnce(t, 200)
}

func TestAFullStreamWaitsForASinkAndALaterOneStartsWithWhatIsLeft(t *testing.T) {
	r := newRig(t)
	slow, late := newTally(), newTally()
	slow.setBroken(true)
	r.config.MaxStreamBytes, r.config.Shards = 3<<20, 2
	r.config.Sinks = []sink.Target{slow.target("slow")}
	w := r.start()
	r.rides(0, 4000)
	r.await(w, func(s *stream.Status) bool {
		return s.Shards[0].Paused == "the stream has reached --max-stream-size (3.0 MiB), "+
			"and cannot drop what is not yet in the sink slow: the server is down"
	})
	slow.setBroken(false)
	r.work(w, 4000, 5000)
	slow.requireOnce(t, 5000)

	r.config.MaxStreamBytes = 0
	left := len(stored[event.Prediction](r, broker.Predictions))
	r.config.Sinks = append(r.config.Sinks, late.target("late"))
	status := r.work(r.start(), 5000, 5100)
	late.requireOnce(t, left+100)
	require.EqualValues(t, 1, status.Incidents.Count)
	assert.Contains(t, status.Incidents.Latest[0].What, "the sink late starts after")

	clear(slow.marks) // as if its table had been dropped
	w = r.start()
	status = r.await(w, func(s *stream.Status) bool { return sinkNamed(s, "slow").Paused != "" })
	assert.Contains(t, sinkNamed(status, "slow").Paused, "--accept sinks")
	r.requireMismatch(w.stop(), stream.ChangedSinks)
	clear(slow.rides)
	r.work(r.accepting(stream.ChangedSinks), 5100, 5200)
	slow.requireOnce(t, left+200)
}

func TestASinkThatIsEmptiedAfterAReshardIsFilledAgain(t *testing.T) {
	r := newRig(t)
	table := newTally()
	r.config.Sinks = []sink.Target{table.target("table")}
	r.work(r.start(), 0, 100)
	// It is emptied before the new shards have written it, and then after they have.
	for round, shards := range []int{4, 2} {
		_, err := r.reshard(shards)
		require.NoError(t, err)
		rides := 100 + 200*round
		if round == 1 {
			r.work(r.start(), rides-100, rides)
		}
		clear(table.marks)
		clear(table.rides)
		w := r.start()
		r.await(w, func(*stream.Status) bool { return w.Ready() && table.count() == rides })
		status := r.work(w, rides, rides+100)
		assert.Zero(t, status.Incidents.Count)
		table.requireOnce(t, rides+100)
	}
}

func TestASinkThatComesBackAfterAReshardDoesNotTrustItsOldMarks(t *testing.T) {
	r := newRig(t)
	table := newTally()
	r.config.Shards, r.config.Sinks = 2, []sink.Target{table.target("table")}
	r.work(r.start(), 0, 100)
	clear(table.rides) // as if shard 1 had been paused all along, and shard 0 had had no rides
	delete(table.marks, 1)

	r.config.Shards, r.config.Sinks = 0, nil
	r.work(r.accepting(stream.ChangedSinks), 100, 110)
	_, err := r.reshard(1)
	require.NoError(t, err)
	r.config.Sinks = []sink.Target{table.target("table")}
	r.work(r.start(), 110, 120)
	table.requireOnce(t, 120)
}

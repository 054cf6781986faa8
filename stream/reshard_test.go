package stream_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

func (r *rig) open() *stream.Pipeline {
	r.t.Helper()
	pipeline, err := stream.Open(r.t.Context(), r.config.Brokers)
	require.NoError(r.t, err)
	r.t.Cleanup(pipeline.Close)
	return pipeline
}

func (r *rig) reshard(shards int) (result stream.Resharded, err error) {
	err = r.open().Maintain(r.t.Context(), "reshard", r.t.TempDir(), func(s *stream.Stopped) (err error) {
		result, err = s.Reshard(r.t.Context(), shards, false)
		return err
	})
	return result, err
}

// keyed sends one record of each of some rides to the partition of its medallion.
func (r *rig) keyed(side event.Side, from, to int, more string) {
	r.t.Helper()
	for n := from; n < to; n++ {
		r.send(r.half(side, broker.Partitioner(4)(fmt.Sprint("cab", n)), n, more))
	}
}

// hourlyTrips adds up the hourly feed as a subscriber does, by the last row of each shard.
func (r *rig) hourlyTrips() (sum int) {
	type row struct {
		Hour         string
		Shard, Trips int
	}
	last := map[row]int{}
	for _, row := range stored[row](r, broker.Hourly) {
		trips := row.Trips
		row.Trips = 0
		last[row] = trips
	}
	for _, trips := range last {
		sum += trips
	}
	return sum
}

func TestReshardingLosesNothing(t *testing.T) {
	const each = 6 // rides of each kind in each round
	r := newRig(t)
	r.config.Lake = filepath.Join(t.TempDir(), "lake")
	var want operators.Ledger
	w := r.start()
	for round, shards := range []int{4, 3, 1, 2} {
		settled, open, waiting, end := 3*each*round, each*(3*round+1), each*(3*round+2), each*(3*round+3)
		r.rides(settled, open)
		r.ridesWith(`,"payment_type":"CRD"`, open, waiting)
		r.keyed(event.Trips, waiting, end, "")
		r.drained(w, want.Read()+5*each)
		require.NoError(t, w.stop())

		result, err := r.reshard(shards)
		require.NoError(t, err)
		assert.Equal(t, [3]int64{each, each, int64(end - 2*each)},
			[3]int64{result.WaitingHalves, result.OpenRides, result.Remembered.Rides})
		assert.Equal(t, end-each, r.hourlyTrips())

		w = r.start()
		r.keyed(event.Trips, settled, open, "")
		r.keyed(event.Fares, settled, open, `,"tip_amount":3`)
		r.keyed(event.Fares, open, end, `,"tip_amount":2`)
		want.Add(operators.Ledger{
			Trips:       operators.Account{Read: 4 * each, Joined: 3 * each, Duplicate: each},
			Fares:       operators.Account{Read: 5 * each, Joined: 3 * each, Settling: each, Revising: each},
			Predictions: 3 * each, Settled: 3 * each,
		})
		status := r.drained(w, want.Read())
		require.Equal(t, want, status.Ledger, "with %d shards", shards)
		require.Len(t, status.Shards, shards)
		require.Zero(t, status.Incidents.Count, "%+v", status.Incidents)
		require.EqualValues(t, each*(round+1), status.Recent.Rides)
	}
	require.NoError(t, w.stop())
	r.requireOnce(12 * each)
	r.requireLake(12 * each)
	assert.Equal(t, 12*each, r.hourlyTrips())
	busy, err := report.Find("busy-medallions")
	require.NoError(t, err)
	cabs, err := w.Report(t.Context(), busy, 1)
	require.NoError(t, err)
	assert.Len(t, cabs.Rows, 12*each)

	// A lake that is added later takes the rides of every earlier shard, each at its last revision.
	r.config.Lake = filepath.Join(t.TempDir(), "later")
	w = r.accepting(stream.ChangedLake)
	r.await(w, func(*stream.Status) bool { return w.Ready() })
	require.NoError(t, w.stop())
	r.requireLake(12 * each)
	revisions := int64(0)
	for _, ride := range r.lakeRides() {
		revisions += ride.Revision.Value
	}
	assert.EqualValues(t, 4*each, revisions)

	// A lost stream is made again from the new shards' checkpoints.
	_, err = r.reshard(4)
	require.NoError(t, err)
	require.NoError(t, r.output.JetStream.DeleteStream(t.Context(), r.output.Stream()))
	r.work(r.start(), 12*each, 13*each)
	r.requireOnce(each)
	r.requireLake(13 * each)
}

func TestOnlyAPipelineAtRestIsResharded(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.rides(0, 4)
	r.drained(w, 8)
	_, err := r.reshard(2)
	require.ErrorIs(t, err, state.ErrNotStopped)
	require.ErrorContains(t, err, w.Name())
	r.work(w, 4, 8)

	_, err = r.reshard(5)
	require.ErrorContains(t, err, "5 shards need as many partitions")

	early, err := stream.NewWorker(t.Context(), r.config)
	require.NoError(t, err)
	defer early.Close()
	errStop := errors.New("that is all")
	err = r.open().Maintain(t.Context(), "this test", t.TempDir(), func(s *stream.Stopped) error {
		_, err := stream.NewWorker(t.Context(), r.config)
		require.ErrorContains(t, err, `locked by "this test"`)
		_, err = r.reshard(3)
		require.ErrorContains(t, err, "still running")
		_, err = s.Reshard(t.Context(), 2, false)
		require.NoError(t, err)
		return errStop
	})
	require.ErrorIs(t, err, errStop)
	require.ErrorIs(t, early.Run(t.Context()), state.ErrLocked, "it has the old layout")
	assert.Len(t, r.work(r.start(), 8, 12).Shards, 2)
	r.requireOnce(12)
}

func TestRidesOfAnotherPartitionerAreNotPartedFromTheirTips(t *testing.T) {
	r := newRig(t)
	r.config.Shards = 2
	w := r.start()
	r.send(append(r.halves(event.Trips, 12), r.halves(event.Fares, 12)...)...)
	r.drained(w, 24)
	require.NoError(t, w.stop())
	_, err := r.reshard(4)
	require.ErrorContains(t, err, "--force")
	result, err := r.reshard(1)
	require.NoError(t, err)
	assert.EqualValues(t, 12, result.Remembered.Rides)
}

// interruptedAfter ends at its nth use, which is at most one for each request to NATS.
type interruptedAfter struct {
	context.Context
	uses   chan struct{}
	cancel context.CancelFunc
}

func (c interruptedAfter) Deadline() (deadline time.Time, ok bool) {
	select {
	case c.uses <- struct{}{}:
	default:
		c.cancel()
	}
	return c.Context.Deadline()
}

func TestAReshardThatIsInterruptedLeavesOneLayoutOrTheOther(t *testing.T) {
	r := newRig(t)
	r.config.Shards = 3
	r.work(r.start(), 0, 20)
	r.config.Shards = 0
	pipeline, committed := r.open(), false
	for steps := 0; !committed; steps += 3 {
		ctx, cancel := context.WithCancel(t.Context())
		ctx = interruptedAfter{ctx, make(chan struct{}, steps), cancel}
		err := pipeline.Maintain(ctx, "reshard", t.TempDir(), func(s *stream.Stopped) error {
			_, err := s.Reshard(ctx, 2, false)
			return err
		})
		cancel()
		require.Error(t, err, "the steps are too coarse to end it between its commit and its end")
		err = r.open().Inspect(t.Context(), t.TempDir(), func(*stream.Stopped) error { return nil })
		if committed = errors.Is(err, state.ErrLocked); !committed {
			require.NoError(t, err)
		}
	}
	_, err := stream.NewWorker(t.Context(), r.config)
	require.ErrorContains(t, err, "run it again")

	result, err := r.reshard(2)
	require.NoError(t, err)
	assert.EqualValues(t, 20, result.Remembered.Rides)
	assert.Equal(t, 20, r.hourlyTrips())
	assert.Len(t, r.work(r.start(), 20, 30).Shards, 2)
	r.requireOnce(30)
}

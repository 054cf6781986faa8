package sink_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/sink"
)

// task publishes the runs of shard 0, and knows what a task would know of them.
type task struct {
	*rig
	rides      []int
	lastOutput uint64
	lastRide   int
}

// publish stores a run of rides, with one of another shard before each of them if others says so.
func (k *task) publish(count int, others func() bool) sink.Run {
	span := sink.Span{StreamID: k.source.ID, Connection: k.t.Context(), After: k.lastOutput}
	var numbers []int
	for i := range count {
		if others() {
			k.publishOther()
		}
		k.lastRide++
		k.shard = 0
		span.Last = k.settle(k.lastRide, k.lastRide)
		if i == 0 {
			span.First = span.Last
		}
		numbers = append(numbers, k.lastRide)
	}
	k.rides, k.lastOutput = append(k.rides, numbers...), span.Last
	return sink.Run{Span: span, Count: count, Output: func(i int) (*event.Receipt, *event.Prediction) {
		ride := settledRide(numbers[i], handedOver)
		return new(event.RideReceipt(event.Settled, ride)), ride
	}}
}

func (k *task) publishOther() (sequence uint64) {
	k.lastRide++
	k.shard = 1
	return k.settle(k.lastRide, k.lastRide)
}

func (k *task) silenceThrough(sequence uint64) sink.Run {
	return sink.Run{Span: sink.Span{
		StreamID: k.source.ID, Connection: k.t.Context(), After: k.lastOutput, First: sequence + 1, Last: sequence,
	}}
}

func TestAShardsRunsNeedNoReadThoughOthersCameBetween(t *testing.T) {
	k := &task{rig: newRig(t)}
	k.follower.Shards = 2
	always := func() bool { return true }
	k.follower.Handover.Offer(k.publish(3, always))
	k.follower.Handover.Offer(k.silenceThrough(k.publishOther()))
	require.NoError(t, k.catchUp())
	k.follower.Handover.Offer(k.publish(2, always))
	last := k.publishOther()
	k.follower.Handover.Offer(k.silenceThrough(last))
	require.NoError(t, k.catchUp())

	got := k.sink.contents()
	assert.Equal(t, k.rides, got.rides)
	assert.NotContains(t, got.routes, readBack)
	assert.Equal(t, last, got.mark.Sequence, "an idle shard holds none of the others' output up")
}

func TestWhatAnEndedTaskNeverOfferedIsRead(t *testing.T) {
	k := &task{rig: newRig(t)}
	never := func() bool { return false }
	k.follower.Handover.Offer(k.publish(2, never))
	k.start()
	k.awaitCommit(k.lastOutput)
	k.publish(2, never)
	k.follower.Handover.Withdraw()
	k.awaitCommit(k.lastOutput)
	assert.Equal(t, k.rides, k.sink.contents().rides)
}

func TestTheRidesOfShardsThatAreNoMoreHaveOneFollower(t *testing.T) {
	r := newRig(t)
	r.follower.Shard, r.follower.Shards = 1, 2
	for r.shard = range 4 {
		r.settle(r.shard, r.shard)
	}
	require.NoError(t, r.catchUp())
	assert.Equal(t, []int{1, 3}, r.sink.contents().rides)
}

func TestAShardsRidesArriveOnceAndInOrderWhateverIsMissed(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			oneIn := func(n int) bool { return random.IntN(n) == 0 }
			k := &task{rig: newRig(t)}
			k.follower.Shards, k.follower.Every = 2, 3*time.Millisecond
			stop := k.start()
			for range 150 {
				run := k.publish(1+random.IntN(5), func() bool { return oneIn(2) })
				switch {
				case oneIn(6):
				case oneIn(10):
					k.follower.Handover.Withdraw()
				default:
					k.follower.Handover.Offer(run)
				}
				if oneIn(5) {
					k.follower.Handover.Offer(k.silenceThrough(k.publishOther()))
				}
				if oneIn(20) {
					k.sink.failAt([]string{"Put", "Commit", "Committed"}[random.IntN(3)], 1, errDiskFull)
				}
			}
			k.sink.failAt("", 0, nil)
			require.NoError(t, stop())
			assert.Equal(t, k.rides, k.sink.contents().rides)
		})
	}
}

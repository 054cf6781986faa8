package retention_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/retention"
)

const (
	messageBytes = 1024
	everything   = math.MaxUint64
)

// fakeStream holds the messages from first to last, all of one size.
type fakeStream struct {
	first, last uint64
	drops       []uint64
	// measured, if set, is called between taking the stream's size and returning it.
	measured                 func()
	describeError, dropError error
}

func (s *fakeStream) messages() int { return int(s.last + 1 - s.first) }

func (s *fakeStream) Describe(context.Context) (broker.Extent, error) {
	extent := broker.Extent{ID: "one", First: s.first, Last: s.last, Bytes: int64(s.messages()) * messageBytes}
	if s.measured != nil {
		s.measured()
	}
	return extent, s.describeError
}

func (s *fakeStream) Drop(_ context.Context, through uint64) error {
	if s.dropError == nil {
		s.first, s.drops = through+1, append(s.drops, through)
	}
	return s.dropError
}

// fakeInput is one partition, which has room once it is trimmed to the offset roomAt.
type fakeInput struct {
	near   bool
	full   string
	roomAt int64
	trims  []int64
}

func (i *fakeInput) Crowded() (bool, string) { return i.near, i.full }

func (i *fakeInput) Trim(before []event.Position) bool {
	i.trims = append(i.trims, before[0].Offset)
	return before[0].Offset >= i.roomAt
}

// rig is the keeper that drops, of a stream that is capped at 1,000 messages.
type rig struct {
	t          *testing.T
	keeper     *retention.Keeper
	stream     *fakeStream
	needs      retention.Needs
	needsError error
}

func newRig(t *testing.T, messages uint64) *rig {
	r := &rig{t: t, stream: &fakeStream{first: 1, last: messages}}
	r.needs.Input, r.needs.LeastInput = []event.Position{{Offset: 10}}, []event.Position{{Offset: 20}}
	r.release(everything, everything)
	r.keeper = &retention.Keeper{
		Stream: r.stream, MaxBytes: 1000 * messageBytes,
		Drops: func() bool { return true },
		Needs: func(_ context.Context, streamID string) (retention.Needs, error) {
			assert.Equal(t, "one", streamID)
			return r.needs, r.needsError
		},
	}
	return r
}

func (r *rig) release(lake, shard uint64) {
	r.needs.Holders = []retention.Holder{
		{Name: "is not yet in the lake", Released: lake},
		{Name: "shard 0 has not yet checkpointed", Released: shard},
	}
}

func (r *rig) check() {
	r.t.Helper()
	require.NoError(r.t, r.keeper.Check(r.t.Context()))
}

func TestDroppingStartsAtTheHighWatermarkAndAimsAtTheLowOne(t *testing.T) {
	r := newRig(t, 900)
	r.check()
	assert.Empty(t, r.stream.drops)
	assert.Zero(t, r.keeper.Wanted())

	r.stream.last++
	r.check()
	assert.InDelta(t, 750, r.stream.messages(), 1)
	assert.Equal(t, []uint64{r.keeper.Wanted()}, r.stream.drops)
	assert.False(t, r.keeper.Urgent(), "no holder was in the way")

	r.check()
	assert.Len(t, r.stream.drops, 1)
	assert.Zero(t, r.keeper.Wanted())
}

func TestOnlyWhatEveryHolderHasReleasedIsDropped(t *testing.T) {
	for name, c := range map[string]struct {
		lake, shard uint64
		drops       []uint64
		urgent      bool
	}{
		"the lake is behind":       {lake: 5040, shard: 5100, drops: []uint64{5040}, urgent: true},
		"the shard is behind":      {lake: everything, shard: 5100, drops: []uint64{5100}, urgent: true},
		"one message is released":  {lake: 5001, shard: everything, drops: []uint64{5001}, urgent: true},
		"the first is needed":      {lake: 5000, shard: everything, urgent: true},
		"a holder has not begun":   {lake: everything, shard: 0, urgent: true},
		"just enough is released":  {lake: 5250, shard: 5250, drops: []uint64{5250}},
		"more than enough is free": {lake: 5900, shard: 6000, drops: []uint64{5250}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 6000)
			r.stream.first = 5001
			r.release(c.lake, c.shard)
			r.check()
			assert.Equal(t, c.drops, r.stream.drops)
			assert.Equal(t, c.urgent, r.keeper.Urgent())
			assert.EqualValues(t, 5250, r.keeper.Wanted())
		})
	}
}

func TestALargeExcessIsDroppedInSteps(t *testing.T) {
	r := newRig(t, 100_000)
	r.check()
	assert.InDelta(t, 75_000, r.stream.messages(), 1)
	for range 3 {
		r.check()
	}
	assert.InDelta(t, 750, r.stream.messages(), 1)
}

func TestAPauseNamesTheSlowestHolderAndEndsWhenItReleases(t *testing.T) {
	const full = "the stream has reached --max-stream-size (1000 KiB), and cannot drop what "
	r := newRig(t, 950)
	r.release(0, 10)
	r.check()
	assert.True(t, r.keeper.Urgent(), "holders are hurried before anyone has to wait")
	assert.Empty(t, r.keeper.Paused())

	r.stream.last = 1000
	r.check()
	assert.Equal(t, full+"is not yet in the lake", r.keeper.Paused())
	r.release(10, 0)
	r.check()
	assert.Equal(t, full+"shard 0 has not yet checkpointed", r.keeper.Paused())

	r.release(1000, 1000)
	r.check() // This one drops, and the next finds the room.
	r.check()
	assert.Empty(t, r.keeper.Paused())
	assert.False(t, r.keeper.Full())
	assert.False(t, r.keeper.Urgent())
}

func TestAWorkerMaySendOnlyWhatFits(t *testing.T) {
	r := newRig(t, 800)
	r.release(0, 0)
	assert.True(t, r.keeper.Full(), "the stream has not been measured yet")
	r.check()
	r.keeper.Sent(150 * messageBytes)
	r.check()

	// Of the 150, the stream has 100. They must count once, and so must the 50 on their way.
	r.stream.last += 100
	r.keeper.Answered(100 * messageBytes)
	r.check()
	r.keeper.Sent(50*messageBytes - 1)
	assert.False(t, r.keeper.Full())
	r.keeper.Sent(1)
	assert.True(t, r.keeper.Full(), "back pressure does not wait for a check")
	r.check()
	assert.True(t, r.keeper.Full())

	r.keeper.Answered(100 * messageBytes) // The stream refused them.
	r.check()
	assert.False(t, r.keeper.Full())
}

func TestBytesThatAreStoredDuringACheckStillCount(t *testing.T) {
	r := newRig(t, 800)
	r.keeper.Sent(200 * messageBytes)
	r.stream.measured = func() {
		r.stream.last += 200
		r.keeper.Answered(200 * messageBytes)
	}
	r.check()
	assert.True(t, r.keeper.Full())
}

func TestAStreamWithNoCapIsLeftAlone(t *testing.T) {
	r := newRig(t, 1_000_000)
	r.keeper.MaxBytes = 0
	r.keeper.Sent(1 << 40)
	r.check()
	assert.Empty(t, r.stream.drops)
	assert.False(t, r.keeper.Full())
}

func TestEveryWorkerPausesButOnlyOneDrops(t *testing.T) {
	r := newRig(t, 1000)
	r.release(100, everything)
	r.keeper.Drops = func() bool { return false }
	r.check()
	assert.Empty(t, r.stream.drops)
	assert.Contains(t, r.keeper.Paused(), "is not yet in the lake")
	assert.True(t, r.keeper.Urgent())
	assert.EqualValues(t, 250, r.keeper.Wanted())

	r.keeper.Drops = func() bool { return true }
	r.check()
	assert.Equal(t, []uint64{100}, r.stream.drops)
}

func TestAFailedCheckDropsNothingAndGivesNoRoom(t *testing.T) {
	failure := errors.New("NATS is down")
	for name, fail := range map[string]func(*rig){
		"describing": func(r *rig) { r.stream.first, r.stream.describeError = 901, failure },
		"asking":     func(r *rig) { r.needsError = failure },
		"dropping":   func(r *rig) { r.stream.dropError = failure },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1000)
			fail(r)
			require.ErrorIs(t, r.keeper.Check(t.Context()), failure)
			assert.Empty(t, r.stream.drops)
			assert.True(t, r.keeper.Full())
		})
	}
}

func TestTheInputIsTrimmedNoFurtherThanItMustBe(t *testing.T) {
	for name, c := range map[string]struct {
		input  fakeInput
		trims  []int64
		urgent bool
	}{
		"it has room":              {input: fakeInput{}},
		"old checkpoints are kept": {input: fakeInput{near: true, roomAt: 10}, trims: []int64{10}},
		"only the newest is kept":  {input: fakeInput{near: true, roomAt: 20}, trims: []int64{10, 20}},
		"it needs a checkpoint":    {input: fakeInput{near: true, roomAt: 21}, trims: []int64{10, 20}, urgent: true},
	} {
		for streamSize, messages := range map[string]uint64{"small": 100, "large": 1000} {
			t.Run(name+"/"+streamSize, func(t *testing.T) {
				r, input := newRig(t, messages), c.input
				r.keeper.Input = &input
				r.check()
				assert.Equal(t, c.trims, input.trims)
				assert.Equal(t, c.urgent, r.keeper.Urgent())
				assert.Equal(t, messages > 900, len(r.stream.drops) > 0, "only its own size drops the stream")
			})
		}
	}
}

func TestAFullInputPausesProducersButNotTasks(t *testing.T) {
	r := newRig(t, 100)
	input := &fakeInput{near: true, full: "Kafka has reached --max-kafka-size", roomAt: 21}
	r.keeper.Input = input
	r.check()
	assert.Equal(t, input.full, r.keeper.Paused())
	assert.False(t, r.keeper.Full(), "only the tasks can make room in Kafka")

	*input = fakeInput{}
	r.check()
	assert.Empty(t, r.keeper.Paused())
	assert.False(t, r.keeper.Urgent())
}

package sink_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
	"github.com/tipstream/tipstream/stream/sink"
)

// The test's rides are told apart by their numbers, and say in their model's name how they came.
const (
	readBack   = "read back"
	handedOver = "handed over"
	replacing  = ", replacing"
)

var errDiskFull = errors.New("the disk is full")

func settledRide(number int, route string) *event.Prediction {
	ride := &event.Prediction{ID: event.ID{1, byte(number), byte(number >> 8)}, Model: route}
	ride.Trip.Medallion = strconv.Itoa(number)
	ride.Fare.Amount, ride.Fare.Tip = event.Cents(1000), event.Cents(200)
	ride.Settled = event.Bool{Value: true, Valid: true}
	return ride
}

// numbers returns those from 1 to last.
func numbers(last int) (all []int) {
	for number := range last {
		all = append(all, number+1)
	}
	return all
}

// contents is what a memorySink has committed, and what its follower has said of it.
type contents struct {
	rides    []int
	routes   []string
	mark     broker.Mark
	setAside map[uint64]string
	advances []uint64
	pauses   []error
}

// memorySink stores a batch and its mark together, as a sink must.
type memorySink struct {
	// fail, if set, may give the error of a step: Begin, Put, SetAside, Commit, or Committed, which
	// comes after a commit has been stored. It is called with the lock held.
	fail func(step string) error

	mu     sync.Mutex
	stored contents
	batch  []event.Prediction
	open   bool
}

func (s *memorySink) failure(step string) error {
	if s.fail == nil {
		return nil
	}
	return s.fail(step)
}

// failAt makes a step fail the next few times.
func (s *memorySink) failAt(failing string, times int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail = func(step string) error {
		if step != failing || times == 0 {
			return nil
		}
		times--
		return err
	}
}

func (s *memorySink) Takes(receipt *event.Receipt) bool {
	return receipt.Settles() || receipt.Replaces()
}

func (s *memorySink) Close() {}

func (s *memorySink) Begin(_ context.Context, feed sink.Feed) (broker.Mark, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		return broker.Mark{}, errors.New("the last batch was not ended")
	}
	s.open = true
	if held, err := feed.Rewind(s.stored.mark); err != nil || held != s.stored.mark.Sequence {
		return broker.Mark{}, errors.Join(errors.New("the mark is not one of the stream's"), err)
	}
	return s.stored.mark, s.failure("Begin")
}

// Put keeps a revision as one more ride, with a route that says so.
func (s *memorySink) Put(_ context.Context, receipt *event.Receipt, ride *event.Prediction) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.failure("Put"); err != nil {
		return err
	}
	kept := *ride
	if receipt.Replaces() {
		kept.Model += replacing
	}
	s.batch = append(s.batch, kept)
	return nil
}

func (s *memorySink) SetAside(_ context.Context, sequence uint64, message []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.failure("SetAside"); err != nil {
		return err
	}
	s.stored.setAside[sequence] = string(message)
	return nil
}

func (s *memorySink) Commit(_ context.Context, through broker.Mark) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.failure("Commit"); err != nil {
		return err
	}
	for _, ride := range s.batch {
		number, err := strconv.Atoi(ride.Trip.Medallion)
		if err != nil {
			return err
		}
		s.stored.rides, s.stored.routes = append(s.stored.rides, number), append(s.stored.routes, ride.Model)
	}
	s.stored.mark = through
	return s.failure("Committed")
}

func (s *memorySink) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch, s.open = nil, false
}

// A memorySink is also the pipeline's record of it.

func (s *memorySink) Mark(context.Context, string) (broker.Mark, error) { return broker.Mark{}, nil }

func (s *memorySink) Owned(context.Context) error { return nil }

func (s *memorySink) Begun(_ context.Context, _ string, has broker.Mark) (broker.Mark, error) {
	return has, nil
}

func (s *memorySink) Advanced(_ context.Context, _ string, through broker.Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored.advances = append(s.stored.advances, through.Sequence)
}

func (s *memorySink) Paused(_ context.Context, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored.pauses = append(s.stored.pauses, cause)
}

func (s *memorySink) contents() contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

func (s *memorySink) batched() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.batch)
}

// rig is an output stream, a sink, and a follower that has yet to be run.
type rig struct {
	t        *testing.T
	nats     *broker.NATS
	source   sink.Source
	sink     *memorySink
	follower sink.Follower
	shard    int // that publishes
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, nats: testbed.Output(t), sink: &memorySink{stored: contents{setAside: map[uint64]string{}}}}
	extent, err := r.nats.Describe(t.Context())
	require.NoError(t, err)
	r.source.ID = extent.ID
	r.follower = sink.Follower{
		Name: "the memory", Sink: r.sink, NATS: r.nats, Log: slog.New(slog.DiscardHandler),
		Every: 50 * time.Millisecond, Urgent: func() bool { return false },
		Source: func() sink.Source { return r.source },
		Shards: 1, Handover: sink.NewHandover(r.sink), Record: r.sink,
	}
	return r
}

// start runs the follower until the function that it returns is called.
func (r *rig) start() (stop func() error) {
	ctx, cancel := context.WithCancel(r.t.Context())
	result := make(chan error, 1)
	go func() { result <- r.follower.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

// catchUp runs a follower that has been told to stop, so that it only commits what is left.
func (r *rig) catchUp() error {
	ctx, cancel := context.WithCancel(r.t.Context())
	cancel()
	return r.follower.Run(ctx)
}

func (r *rig) await(what string, holds func(contents) bool) {
	r.t.Helper()
	testbed.Eventually(r.t, what, func() bool { return holds(r.sink.contents()) })
}

func (r *rig) awaitCommit(sequence uint64) {
	r.t.Helper()
	r.await("a commit", func(c contents) bool { return c.mark.Sequence >= sequence })
}

// publish stores a message as a task would or, with no receipt, as anyone else would.
func (r *rig) publish(subject string, receipt *event.Receipt, data []byte) (sequence uint64) {
	r.t.Helper()
	message := &nats.Msg{Subject: subject, Data: data}
	if receipt != nil {
		(&broker.Origin{Shard: r.shard, Receipt: *receipt}).SetIn(message)
	}
	stored, err := r.nats.JetStream.PublishMsg(r.t.Context(), message)
	require.NoError(r.t, err)
	return stored.Sequence
}

func (r *rig) publishRide(kind event.OutputKind, ride *event.Prediction) (sequence uint64) {
	r.t.Helper()
	feeds := map[event.OutputKind]broker.Feed{
		event.Predicted: broker.Predictions, event.Settled: broker.Settled, event.Revised: broker.Revised,
	}
	data := event.PredictionColumns.AppendJSON(nil, ride)
	return r.publish(r.nats.RideSubject(feeds[kind], ride.Trip.Medallion), new(event.RideReceipt(kind, ride)), data)
}

// settle publishes the rides from first to last, a message for each.
func (r *rig) settle(first, last int) (sequence uint64) {
	r.t.Helper()
	for number := first; number <= last; number++ {
		sequence = r.publishRide(event.Settled, settledRide(number, readBack))
	}
	return sequence
}

// offer hands over the rides from first to last, whose numbers are their sequences.
func (r *rig) offer(connection context.Context, streamID string, first, last int) {
	span := sink.Span{
		StreamID: streamID, Connection: connection, After: uint64(first - 1), First: uint64(first), Last: uint64(last),
	}
	r.follower.Handover.Offer(sink.Run{
		Span: span, Count: last - first + 1,
		Output: func(i int) (*event.Receipt, *event.Prediction) {
			ride := settledRide(first+i, handedOver)
			return new(event.RideReceipt(event.Settled, ride)), ride
		},
	})
}

func TestOnlyTheLastWordOnARideIsAdded(t *testing.T) {
	r := newRig(t)
	open, untipped := settledRide(2, readBack), settledRide(3, readBack)
	open.Fare.Tip, open.Settled.Value, untipped.Fare.Tip = event.Money{}, false, event.Money{}
	reject := event.Receipt{Kind: event.Rejected, Outcome: event.RecordMalformed}

	r.publishRide(event.Predicted, open)
	r.publishRide(event.Predicted, settledRide(1, readBack)) // Its tip came with its fare.
	r.publish(r.nats.Subject(broker.Rejects), &reject, []byte(`{}`))
	r.settle(2, 2)
	r.publish(r.nats.RideSubject(broker.Settled, "9"), nil, event.PredictionColumns.AppendJSON(nil, settledRide(9, "")))
	r.publishRide(event.Settled, untipped)
	last := r.publish(r.nats.Subject(broker.Hourly), nil, []byte(`{}`))
	require.NoError(t, r.catchUp())

	got := r.sink.contents()
	assert.Equal(t, numbers(3), got.rides)
	assert.Empty(t, got.setAside)
	assert.Equal(t, last, got.mark.Sequence, "the stream may drop the messages that are not rides, too")
	assert.Equal(t, []uint64{last}, got.advances)
}

func TestEachRideArrivesOnceAcrossAStopAndARestart(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	r.awaitCommit(r.settle(1, 10))
	r.settle(11, 20)
	require.NoError(t, stop())
	assert.Equal(t, numbers(20), r.sink.contents().rides, "a stop commits what is left")

	r.settle(21, 30)
	stop = r.start()
	r.awaitCommit(r.settle(31, 40))
	require.NoError(t, stop())
	assert.Equal(t, numbers(40), r.sink.contents().rides)
	assert.Empty(t, r.sink.contents().pauses)
}

func TestUrgencyBringsACommitForward(t *testing.T) {
	r := newRig(t)
	r.follower.Every, r.follower.Urgent = time.Hour, func() bool { return true }
	r.start()
	r.awaitCommit(r.settle(1, 3))
	assert.Equal(t, numbers(3), r.sink.contents().rides)
}

func TestAFailingSinkPausesAndThenGetsEachRideOnce(t *testing.T) {
	for _, step := range []string{"Begin", "Put", "Commit", "Committed"} {
		t.Run(step, func(t *testing.T) {
			r := newRig(t)
			r.settle(1, 5)
			require.NoError(t, r.catchUp())
			r.sink.failAt(step, 1, errDiskFull)
			r.settle(6, 10)
			stop := r.start()
			r.await("the pause", func(c contents) bool { return len(c.pauses) > 0 })
			r.awaitCommit(r.settle(11, 15))
			require.NoError(t, stop())
			assert.Equal(t, numbers(15), r.sink.contents().rides)
			assert.Equal(t, []error{errDiskFull}, r.sink.contents().pauses)
		})
	}
}

func TestASinkThatFailsToTheEndReleasesNothing(t *testing.T) {
	r := newRig(t)
	r.settle(1, 5)
	r.sink.failAt("Commit", 1_000_000, errDiskFull)
	stop := r.start()
	r.await("a second try", func(c contents) bool { return len(c.pauses) > 1 })
	err := stop()
	require.ErrorIs(t, err, errDiskFull)
	require.ErrorContains(t, err, "the memory is behind, and catches up in the next run that can write it")
	for _, sequence := range r.sink.contents().advances {
		assert.Zero(t, sequence)
	}

	r.sink.failAt("Commit", 0, nil)
	require.NoError(t, r.catchUp())
	assert.Equal(t, numbers(5), r.sink.contents().rides)
}

func TestAfterAConflictTheFollowerGoesOnFromTheOtherWritersMark(t *testing.T) {
	r := newRig(t)
	theirs, err := r.nats.MarkAt(t.Context(), r.settle(1, 4))
	require.NoError(t, err)
	r.settle(5, 10)
	r.sink.fail = func(step string) error {
		if step != "Commit" || r.sink.stored.mark.Sequence > 0 {
			return nil
		}
		r.sink.stored.rides, r.sink.stored.mark = numbers(4), theirs
		return sink.ErrConflict
	}
	require.NoError(t, r.catchUp())
	assert.Equal(t, numbers(10), r.sink.contents().rides)
	assert.Empty(t, r.sink.contents().pauses, "one conflict is no failure")

	r.settle(11, 12)
	r.sink.failAt("Commit", 3, sink.ErrConflict)
	require.ErrorIs(t, r.catchUp(), sink.ErrConflict)
	assert.Equal(t, []error{sink.ErrConflict}, r.sink.contents().pauses, "three in a row are")
}

func TestAnUnreadableMessageIsSetAsideAndTheRestGoOn(t *testing.T) {
	const unreadable = `{"medallion":"9","fare_amount":"a lot"}`
	r := newRig(t)
	r.settle(1, 2)
	receipt := event.RideReceipt(event.Settled, settledRide(9, readBack))
	sequence := r.publish(r.nats.RideSubject(broker.Settled, "9"), &receipt, []byte(unreadable))
	r.settle(3, 4)

	r.sink.failAt("SetAside", 1, errDiskFull)
	require.ErrorIs(t, r.catchUp(), errDiskFull)
	assert.Less(t, r.sink.contents().mark.Sequence, sequence, "a message that could not be kept is not passed")

	require.NoError(t, r.catchUp())
	assert.Equal(t, numbers(4), r.sink.contents().rides)
	assert.Equal(t, map[uint64]string{sequence: unreadable}, r.sink.contents().setAside)
}

func TestLostMessagesAreAGap(t *testing.T) {
	for name, c := range map[string]struct {
		dropped, deleted uint64
		gap              string
	}{
		"dropped from the start":  {dropped: 5, gap: "4 to 5"},
		"deleted from the middle": {deleted: 6, gap: "6 to 6"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.settle(1, 3)
			require.NoError(t, r.catchUp())
			r.settle(4, 8)
			if c.dropped > 0 {
				require.NoError(t, outlog.Log{NATS: r.nats}.Drop(t.Context(), c.dropped))
			} else {
				stream, err := r.nats.JetStream.Stream(t.Context(), r.nats.Stream())
				require.NoError(t, err)
				require.NoError(t, stream.DeleteMsg(t.Context(), c.deleted))
			}
			err := r.catchUp()
			require.ErrorIs(t, err, sink.ErrGap)
			require.ErrorContains(t, err, c.gap)
			got := r.sink.contents()
			assert.Equal(t, numbers(3), got.rides)
			require.Len(t, got.pauses, 1)
			assert.ErrorIs(t, got.pauses[0], sink.ErrGap)
		})
	}
}

func TestASinkDoesNotPassAPurgeOfTheWholeStream(t *testing.T) {
	r := newRig(t)
	r.settle(1, 3)
	require.NoError(t, r.catchUp())
	require.NoError(t, outlog.Log{NATS: r.nats}.Drop(t.Context(), r.settle(4, 8)))
	_ = r.catchUp() // No message shows the gap yet. The worker finds it from the sink's progress.
	for _, sequence := range r.sink.contents().advances {
		assert.LessOrEqual(t, sequence, uint64(3))
	}

	r.settle(9, 9)
	err := r.catchUp()
	require.ErrorIs(t, err, sink.ErrGap)
	assert.ErrorContains(t, err, "4 to 8")
}

func TestMessagesThatAreKnownToBeGoneAreNoGap(t *testing.T) {
	r := newRig(t)
	r.settle(1, 8)
	require.NoError(t, outlog.Log{NATS: r.nats}.Drop(t.Context(), 5))
	r.source.Intact = 4
	require.ErrorIs(t, r.catchUp(), sink.ErrGap)
	r.source.Intact = 5
	require.NoError(t, r.catchUp())
	assert.Equal(t, []int{6, 7, 8}, r.sink.contents().rides)
}

func TestAnotherStreamIsNotRead(t *testing.T) {
	r := newRig(t)
	r.settle(1, 3)
	r.source.ID = "an earlier stream"
	require.ErrorContains(t, r.catchUp(), "the stream has been replaced")
	assert.Empty(t, r.sink.contents().rides)
}

func TestHandedOverAndReadBackRidesMixWithNoGapOrRepeat(t *testing.T) {
	r := newRig(t)
	r.follower.Every = time.Hour
	disconnected, disconnect := context.WithCancel(t.Context())
	disconnect()
	r.settle(1, 12)
	r.offer(t.Context(), r.source.ID, 1, 2)
	r.offer(t.Context(), r.source.ID, 5, 6)         // 3 and 4 were missed.
	r.offer(t.Context(), r.source.ID, 4, 7)         // Only 7 is new, and a run is taken whole or not at all.
	r.offer(disconnected, r.source.ID, 8, 8)        // NATS may have lost it.
	r.offer(t.Context(), "an earlier stream", 9, 9) // Its sequence means nothing here.
	r.offer(t.Context(), r.source.ID, 10, 12)
	stop := r.start()
	testbed.Eventually(t, "the rides", func() bool { return r.sink.batched() >= 12 })
	require.NoError(t, stop())

	got := r.sink.contents()
	require.Equal(t, numbers(12), got.rides)
	for _, number := range []int{3, 4, 7, 8, 9} {
		assert.Equal(t, readBack, got.routes[number-1], "ride %d", number)
	}
	assert.Contains(t, got.routes, handedOver) // On a slow machine, any of the others may have been read first.
	last, err := r.nats.LastMark(t.Context())
	require.NoError(t, err)
	assert.Equal(t, last, got.mark, "the mark has its stamp, though its message was handed over")
}

func TestHandedOverRidesOutliveAFailedCommit(t *testing.T) {
	r := newRig(t)
	r.follower.Every = 200 * time.Millisecond
	r.sink.failAt("Commit", 1, errDiskFull)
	r.settle(1, 5)
	r.offer(t.Context(), r.source.ID, 1, 5)
	stop := r.start()
	r.awaitCommit(5) // Nothing more is handed over, so the follower has to look at the stream by itself.
	require.NoError(t, stop())
	got := r.sink.contents()
	assert.Equal(t, numbers(5), got.rides)
	assert.Equal(t, []error{errDiskFull}, got.pauses)
	assert.Contains(t, got.routes, readBack)
}

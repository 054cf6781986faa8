package sink_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/sink"
)

const asColumns = " as columns"

// columnSink says in a ride's route that it came as columns.
type columnSink struct{ *memorySink }

func (s columnSink) NewColumns() *sink.Columns { return table.NewBatch(event.PredictionColumns) }

func (s columnSink) PutSettled(ctx context.Context, rides *sink.Columns) error {
	for ride := range rides.Rows() {
		ride.Model += asColumns
		if err := s.Put(ctx, new(event.RideReceipt(event.Settled, ride)), ride); err != nil {
			return err
		}
	}
	return nil
}

func TestLongRunsReachAColumnSinkAsColumns(t *testing.T) {
	const long, middling, short = table.BatchRows + 10, 100, 3
	r := newRig(t)
	r.follower.Sink, r.follower.Every = columnSink{r.sink}, time.Hour
	r.follower.Handover = sink.NewHandover(r.follower.Sink)
	r.settle(1, long+middling+short)
	stop := r.start()
	offered := 0
	for _, rides := range []int{long, middling, short} { // Each may reuse the columns of the last.
		r.offer(t.Context(), r.source.ID, offered+1, offered+rides)
		offered += rides
		testbed.Eventually(t, "the run", func() bool { return r.sink.batched() >= offered })
	}
	require.NoError(t, stop())

	routes := slices.Concat(
		slices.Repeat([]string{handedOver + asColumns}, long+middling), slices.Repeat([]string{handedOver}, short))
	assert.Equal(t, numbers(offered), r.sink.contents().rides)
	assert.Equal(t, routes, r.sink.contents().routes)
}

func TestARevisionFollowsTheColumnsThatHaveItsRide(t *testing.T) {
	const outputs, revision = 100, 50
	r := newRig(t)
	r.follower.Sink, r.follower.Every = columnSink{r.sink}, time.Hour
	r.follower.Handover = sink.NewHandover(r.follower.Sink)
	r.settle(1, outputs)
	r.follower.Handover.Offer(sink.Run{
		Span: sink.Span{StreamID: r.source.ID, Connection: t.Context(), First: 1, Last: outputs}, Count: outputs,
		Output: func(i int) (*event.Receipt, *event.Prediction) {
			kind, ride := event.Settled, settledRide(i+1, handedOver)
			if i == revision {
				kind, ride = event.Revised, settledRide(1, handedOver)
			}
			return new(event.RideReceipt(kind, ride)), ride
		},
	})
	require.NoError(t, r.catchUp())

	stored := r.sink.contents()
	assert.Equal(t, append(slices.Delete(numbers(outputs), revision, revision+1), 1), stored.rides)
	assert.Equal(t, []string{handedOver + asColumns, handedOver + replacing}, slices.Compact(stored.routes))
}

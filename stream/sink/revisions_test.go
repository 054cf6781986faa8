package sink_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/sink"
)

func TestOnlyARevisionOfASettledRideReplacesIt(t *testing.T) {
	for _, route := range []string{readBack, handedOver} {
		t.Run(route, func(t *testing.T) {
			r := newRig(t)
			// A ride is revised while it is open, settles, and is revised again.
			kinds := []event.OutputKind{event.Revised, event.Settled, event.Revised}
			output := func(i int, route string) (*event.Receipt, *event.Prediction) {
				ride := settledRide(1, route)
				ride.Revision = event.IntOf(int64(max(i, 1)))
				if i == 0 {
					ride.Fare.Tip, ride.Settled.Value = event.Money{}, false
				}
				return new(event.RideReceipt(kinds[i], ride)), ride
			}
			for i, kind := range kinds {
				_, ride := output(i, readBack)
				r.publishRide(kind, ride)
			}
			r.follower.Every = time.Hour
			if route == handedOver {
				r.follower.Handover.Offer(sink.Run{
					Span: sink.Span{StreamID: r.source.ID, Connection: t.Context(), First: 1, Last: 3}, Count: 3,
					Output: func(i int) (*event.Receipt, *event.Prediction) { return output(i, route) },
				})
			}
			stop := r.start()
			testbed.Eventually(t, "the batch", func() bool { return r.sink.batched() == 2 })
			require.NoError(t, stop())
			assert.Equal(t, []string{route, route + replacing}, r.sink.contents().routes)
		})
	}
}

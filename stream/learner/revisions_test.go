package learner_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/learner"
)

// publish stores a settled card ride. Its tip is in cents, or null if that is 0.
func publish(t *testing.T, output *broker.NATS, number byte, revision, tip int64) {
	ride := event.Prediction{ID: event.ID{number}, Settled: event.BoolOf(true)}
	ride.Fare.Payment, ride.Fare.Amount = event.Card, event.Cents(1000)
	if tip > 0 {
		ride.Fare.Tip = event.Cents(tip)
	}
	kind, feed := event.Settled, broker.Settled
	if revision > 0 {
		kind, feed, ride.Revision = event.Revised, broker.Revised, event.IntOf(revision)
	}
	message := &nats.Msg{Subject: output.RideSubject(feed, "M"), Data: event.PredictionColumns.AppendJSON(nil, &ride)}
	(&broker.Origin{Receipt: event.RideReceipt(kind, &ride)}).SetIn(message)
	_, err := output.JetStream.PublishMsg(t.Context(), message)
	require.NoError(t, err)
}

func TestRecentRidesAreEachAtTheirLastRevision(t *testing.T) {
	output := testbed.Output(t)
	tips := func() (cents []int64) {
		require.NoError(t, learner.RecentRides(t.Context(), output)(func(ride *event.Prediction) error {
			cents = append(cents, ride.Fare.Tip.Cents)
			return nil
		}))
		return cents
	}
	publish(t, output, 1, 0, 100)
	publish(t, output, 2, 0, 200)
	publish(t, output, 3, 0, 0)
	assert.Equal(t, []int64{100, 200, 0}, tips())

	publish(t, output, 1, 1, 110)
	publish(t, output, 3, 1, 300)
	publish(t, output, 1, 2, 120)
	assert.Equal(t, []int64{200, 300, 120}, tips())
}

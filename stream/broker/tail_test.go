package broker_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestTailFindsTheLastMessagesHoweverFarApart(t *testing.T) {
	output := testbed.Output(t)
	for sequence := 1; sequence <= 500; sequence++ {
		subject := output.RideSubject(broker.Predictions, "cab")
		if sequence%200 == 1 {
			subject = output.Subject(broker.Rejects)
		} else if sequence == 499 {
			subject = output.RideSubject(broker.Settled, "a.*")
		}
		_, err := output.JetStream.Publish(t.Context(), subject, nil)
		require.NoError(t, err)
	}
	for subject, want := range map[string][]uint64{
		output.Subject(broker.Rejects):            {401, 201, 1},
		output.Subject(broker.AnyRide):            {500, 499, 498, 497},
		output.RideSubject(broker.AnyRide, "a.*"): {499},
		output.RideSubject(broker.AnyRide, "*"):   nil,
	} {
		tail, err := output.Tail(t.Context(), subject, 4)
		require.NoError(t, err)
		var got []uint64
		for _, message := range tail {
			got = append(got, message.Sequence)
		}
		require.Equal(t, want, got, subject)
	}
}

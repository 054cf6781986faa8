package broker_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

func TestASubscriberWaitsForAnOlderStreamToGainRevisions(t *testing.T) {
	t.Parallel()
	ctx, output := t.Context(), testbed.Output(t)
	stream, err := output.JetStream.Stream(ctx, output.Stream())
	require.NoError(t, err)
	older := stream.CachedInfo().Config
	older.Subjects = slices.DeleteFunc(older.Subjects, func(s string) bool { return s == output.Subject(broker.Revised) })
	_, err = output.JetStream.UpdateStream(ctx, older)
	require.NoError(t, err)
	publish := func(feed broker.Feed, medallion string, revision int64) error {
		ride := event.Prediction{ID: event.ID{1}, Revision: event.IntOf(revision)}
		data := event.PredictionColumns.AppendJSON(nil, &ride)
		_, err := output.JetStream.Publish(ctx, output.RideSubject(feed, medallion), data)
		return err
	}
	require.NoError(t, publish(broker.Predictions, "7A21", 0))
	require.Error(t, publish(broker.Revised, "7A21", 1))

	type answer struct {
		revision int64
		err      error
	}
	answers := make(chan answer, 1)
	receiveOne := func() {
		var first answer
		for ride, err := range output.Subscriber().Revised(ctx, broker.Subscription{Medallion: "7A21", Durable: "d"}) {
			first = answer{ride.Revision.Value, err}
			break
		}
		answers <- first
	}
	go receiveOne()
	testbed.Eventually(t, "the subscriber", func() bool {
		info, err := stream.Info(ctx)
		return len(answers) > 0 || err == nil && info.State.Consumers > 0
	})

	_, err = outlog.Log{NATS: output}.Ensure(ctx) // as a worker does at its start
	require.NoError(t, err)
	require.NoError(t, publish(broker.Revised, "other", 7))
	require.NoError(t, publish(broker.Revised, "7A21", 1))
	require.NoError(t, publish(broker.Revised, "7A21", 2))
	require.Equal(t, answer{revision: 1}, <-answers)
	receiveOne()
	require.Equal(t, answer{revision: 2}, <-answers)
}

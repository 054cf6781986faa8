package stream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// generous is a tip of 40%, which the built-in model does not expect.
const generous = `,"payment_type":"CRD","tip_amount":4`

func (r *rig) registry() *registry.Registry {
	models, err := registry.Open(r.t.Context(), r.output.JetStream, r.config.Brokers.Name)
	require.NoError(r.t, err)
	return models
}

// awaitVersion returns the model once all the workers serve that of a round of learning.
func (r *rig) awaitVersion(round int, workers ...*worker) (version *model.Model) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprint("version ", round), func() bool {
		version = workers[0].Model()
		return strings.HasPrefix(version.Name, fmt.Sprintf("learned-%d-", round)) &&
			workers[len(workers)-1].Model().Name == version.Name
	})
	return version
}

func TestWorkersLearnTogetherAndThroughATakeover(t *testing.T) {
	r := newRig(t)
	r.config.Shards = 2
	first := r.start()
	r.await(first, func(s *stream.Status) bool { return s.Shards[0].Worker != "" })
	second := r.start()
	r.ridesWith(generous, 0, 3500)
	r.awaitVersion(3, first, second)

	owner, other := first, second
	if r.drained(first, 7000).Shards[0].Worker == second.Name() {
		owner, other = second, first
	}
	require.NoError(t, owner.stop())
	r.ridesWith(generous, 3500, 5500)
	version := r.awaitVersion(5, other)
	assert.Equal(t, 5000, version.Card.Rides)
	r.await(other, func(s *stream.Status) bool { return s.Learner != nil && s.Learner.Rides == 5500 })

	require.NoError(t, other.stop())
	again := r.start()
	assert.Equal(t, version.Name, again.Model().Name, "a new worker serves it from its first ride")
	r.ridesWith(generous, 5500, 5501)
	status := r.drained(again, 11_002)
	last := stored[event.Prediction](r, broker.Predictions)[5500]
	assert.Equal(t, [2]string{version.Name, "4.00"}, [2]string{last.Model, last.PredictedTip.String()})
	assert.Equal(t, [2]string{"builtin", "learned-*"}, [2]string{status.Accuracy[0].Model, status.Accuracy[1].Model})
	assert.EqualValues(t, 5501, status.Recent.Rides)
}

func TestTheLearnerNeverReplacesAPromotedModel(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.ridesWith(generous, 0, 2000)
	promoted := r.awaitVersion(2, w).Name
	require.NoError(t, r.registry().Promote(t.Context(), promoted))
	r.ridesWith(generous, 2000, 4000)
	r.await(w, func(s *stream.Status) bool {
		return s.Predictions == 4000 && s.Learner != nil && strings.Contains(s.Learner.Paused, "a promoted model serves")
	})
	assert.Equal(t, promoted, w.Model().Name)

	require.NoError(t, r.registry().Promote(t.Context(), model.BuiltinName))
	r.awaitVersion(4, w)
}

// Every ride but one is the same in both pipelines, and all that comes before it is too.
func TestNoPredictionDependsOnItsOwnTip(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector, and the other tests of the learner run the same goroutines")
	}
	t.Parallel()
	predict := func(tip string) (own, next string) {
		r := newRigOn(t, testbed.Brokers(t))
		w := r.start()
		for _, batch := range [][2]int{{0, 1000}, {1000, 2000}, {2000, 2999}} {
			r.ridesWith(generous, batch[0], batch[1])
			r.drained(w, int64(2*batch[1]))
		}
		r.awaitVersion(2, w)
		r.ridesWith(`,"payment_type":"CRD","tip_amount":`+tip, 2999, 3000) // It ends a round.
		r.awaitVersion(3, w)
		r.ridesWith(generous, 3000, 3001)
		r.drained(w, 6002)
		score := func(p event.Prediction) string {
			p.Model = p.Model[:len("learned-2")]
			return string(event.ScoreColumns.AppendJSON(nil, &p))
		}
		predictions := stored[event.Prediction](r, broker.Predictions)
		return score(predictions[2999]), score(predictions[3000])
	}
	own, next := predict("0")
	ownIfLarge, nextIfLarge := predict("90")
	assert.Equal(t, own, ownIfLarge)
	assert.NotEqual(t, next, nextIfLarge, "the tip was learned, after its ride was scored")
}

func TestASettlementKeepsItsPredictionWhenTheModelChangesBeforeACrash(t *testing.T) {
	r := newRig(t)
	r.config.CheckpointEvery = 1 << 60
	w := r.start()
	r.send(r.half(trips, 0, 1, ""), r.half(fares, 0, 1, ""))
	r.drained(w, 2)
	w.NATS.Close() // so that it can store no last checkpoint
	require.NoError(t, w.stop())

	other := *model.Builtin()
	other.Name, other.FlatRate = "other", 0.5
	require.NoError(t, r.registry().Add(t.Context(), &other))
	require.NoError(t, r.registry().Promote(t.Context(), other.Name))
	r.config.Lake = t.TempDir()
	w = r.accepting(stream.ChangedLake)
	r.send(r.half(fares, 0, 1, generous))
	status := r.drained(w, 3)
	assert.Equal(t, [2]string{"other", "builtin"}, [2]string{status.Model, status.Accuracy[0].Model})
	predicted, settled := stored[event.Prediction](r, broker.Predictions), stored[event.Prediction](r, broker.Settled)
	require.Equal(t, [2]int{1, 1}, [2]int{len(predicted), len(settled)})
	want := event.ScoreColumns.AppendJSON(nil, &predicted[0])
	assert.JSONEq(t, string(want), string(event.ScoreColumns.AppendJSON(nil, &settled[0])))

	require.NoError(t, w.stop())
	landed := r.lakeRides()
	require.Len(t, landed, 1)
	assert.JSONEq(t, string(want), string(event.ScoreColumns.AppendJSON(nil, &landed[0])))
}

package batch_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

const untidyRides = 5000

var firstPickup = time.Date(2013, 1, 15, 0, 0, 0, 0, time.UTC)

// untidyPair writes shuffled card rides. Of each fifty, one lacks its fare and one has its trip twice.
// One fare is repeated for several batches.
func untidyPair(t *testing.T) (folder string) {
	random := rand.New(rand.NewPCG(1, 1))
	var trips, fares strings.Builder
	trips.WriteString(tripHeader)
	fares.WriteString("medallion,hack_license,pickup_datetime,payment_type,fare_amount,tip_amount\n")
	for _, i := range random.Perm(untidyRides) {
		key := "M,L," + firstPickup.Add(time.Duration(i)*time.Minute).Format(time.DateTime)
		tripCopies, fareCopies := 1, 1
		switch {
		case i%50 == 7:
			fareCopies = 0
		case i%50 == 9:
			tripCopies = 2
		case i == 2000:
			fareCopies = 2501
		}
		trips.WriteString(strings.Repeat(key+",1\n", tripCopies))
		fares.WriteString(strings.Repeat(fmt.Sprintf("%s,CRD,10,%d\n", key, random.IntN(5)), fareCopies))
	}
	folder = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "trips.csv"), []byte(trips.String()), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "fares.csv"), []byte(fares.String()), 0o600))
	return folder
}

// scoring is all that a caller sees of a run.
type scoring struct {
	result    *batch.Result
	rides     []event.Prediction
	bad       []string // each with the number of rides before it
	noWeather []event.Time
}

func score(t *testing.T, folder string, policy model.Policy) (seen scoring) {
	inputs, err := ingest.Open(t.Context(), []string{folder}, ingest.Options{BadRow: func(row *ingest.BadRow) error {
		seen.bad = append(seen.bad, fmt.Sprint(len(seen.rides), row))
		return nil
	}})
	require.NoError(t, err)
	defer inputs.Close()
	scorer := batch.Scorer{
		Inputs:      inputs,
		Atlas:       &atlas.Atlas{NoWeather: func(pickup event.Time) { seen.noWeather = append(seen.noWeather, pickup) }},
		Policy:      policy,
		Scored:      func(*event.Prediction) {},
		KeepBadRows: func() error { return nil },
		Notef:       t.Logf,
	}
	seen.result, err = scorer.Score(t.Context(), func(ride *event.Prediction) error {
		seen.rides = append(seen.rides, *ride)
		return nil
	})
	require.NoError(t, err)
	seen.result.Elapsed = 0
	return seen
}

func TestNothingDependsOnTheNumberOfCores(t *testing.T) {
	folder := untidyPair(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onOne := score(t, folder, model.Policy{})
	runtime.GOMAXPROCS(6)
	onSix := score(t, folder, model.Policy{})
	assert.True(t, assert.ObjectsAreEqual(onOne, onSix))

	assert.Equal(t, operators.Ledger{
		Trips:       operators.Account{Read: 5100, Joined: 4900, Duplicate: 100, Unmatched: 100},
		Fares:       operators.Account{Read: 7400, Joined: 4900, Duplicate: 2500},
		Predictions: 4900, Settled: 4900,
	}, onSix.result.Ledger)
	assert.EqualValues(t, 4900, onSix.result.Accuracy[0].Rides)
	assert.Len(t, onSix.rides, 4900)
	assert.Len(t, onSix.bad, 2700)
	assert.Equal(t, event.Wall(firstPickup), onSix.noWeather[0])
}

func TestEachRideHasTheModelThatTheRidesBeforeItTaught(t *testing.T) {
	policy := model.Policy{Teaching: model.TeachAll}
	seen := score(t, untidyPair(t), policy)

	tutor := operators.Tutor{Learner: model.NewLearner(model.Builtin()), Policy: policy}
	served := map[string]bool{}
	for i, ride := range seen.rides {
		want := ride
		tutor.Learner.Model().Score(&want)
		require.Equal(t, want, ride, "ride %d", i)
		served[ride.Model] = true
		_, err := tutor.Scored(&ride)
		require.NoError(t, err)
	}
	assert.Greater(t, len(served), 1)
	assert.Equal(t, tutor.Learner.Model().Name, seen.result.Model)
}

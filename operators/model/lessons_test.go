package model

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// lessonOf returns a revision of a numbered card ride, with a rate of tip or, if that is negative, no tip.
func lessonOf(number int, revision int64, rate float64) Lesson {
	ride := randomRide(rand.New(rand.NewPCG(uint64(number), 1)), false)
	ride.Fare.Tip = event.Money{}
	if rate >= 0 {
		ride.Fare.Tip = event.Dollars(rate * ride.BeforeTip().Dollars())
	}
	lesson := Lesson{ID: event.ID{1}, Revision: revision, Example: ExampleOf(ride), Revises: revision > 0}
	binary.BigEndian.PutUint32(lesson.ID[1:], uint32(number))
	return lesson
}

const noTip = -1

func take(t *testing.T, l *Learner, lessons ...Lesson) {
	t.Helper()
	for _, lesson := range lessons {
		require.NoError(t, l.Take(lesson))
	}
}

func ratesHeld(l *Learner) (rates []float32) {
	for _, ride := range l.window.observations() {
		rates = append(rates, ride.rate)
	}
	return rates
}

func TestRevisionsWithinARoundGiveTheVersionOfTheLastOnes(t *testing.T) {
	t.Parallel()
	direct, revised := NewLearner(Builtin()), NewLearner(Builtin())
	for n := range 4 * roundRides {
		take(t, direct, lessonOf(n, 0, 0.3))
		switch n % 10 {
		case 0:
			take(t, revised, lessonOf(n, 0, 0), lessonOf(n, 1, 0.1), lessonOf(n, 2, 0.3), lessonOf(n, 1, 0.1))
		case 1:
			take(t, revised, lessonOf(n, 0, noTip), lessonOf(n, 1, 0.3), lessonOf(n, 1, 0.3))
		default:
			take(t, revised, lessonOf(n, 0, 0.3))
		}
	}
	require.True(t, IsLearned(direct.Model().Name))
	assert.Equal(t, direct.Model().Name, revised.Model().Name)
	assert.Equal(t, 4*roundRides, revised.Rides())
}

func TestALaterRevisionMovesTheCountsAndLeavesTheContest(t *testing.T) {
	t.Parallel()
	const rides = 3 * roundRides
	taught := func(rate float64) *Learner {
		l := NewLearner(Builtin())
		for n := range rides {
			take(t, l, lessonOf(n, 0, rate))
		}
		return l
	}
	contest := func(l *Learner) (all []evidence) {
		for _, c := range l.contestants {
			all = append(all, c.round, c.lead)
		}
		return all
	}
	l := taught(0)
	planted := l.contestants[len(l.contestants)-1].rates.counts
	before, weight := contest(l), planted.total()
	for n := range rides {
		take(t, l, lessonOf(n, 1, 0.3))
	}
	assert.Equal(t, before, contest(l))
	assert.Equal(t, rides, l.Rides())
	assert.Equal(t, ratesHeld(taught(0.3)), ratesHeld(l))

	assert.InEpsilon(t, weight, planted.total(), 0.01, "no ride counts twice")
	var tips float32
	for _, sum := range planted.tips {
		tips += sum / float32(len(planted.trees.Trees))
	}
	assert.InDelta(t, 0.3, tips/planted.total(), 0.03)
}

func TestWithdrawnRidesLeaveCountsThatAreStillAModel(t *testing.T) {
	t.Parallel()
	l := NewLearner(Builtin())
	for n := range 3*roundRides + 10 {
		take(t, l, lessonOf(n, 0, 0.4))
	}
	for n := range 3*roundRides + 10 {
		take(t, l, lessonOf(n, 1, noTip))
	}
	assert.Empty(t, ratesHeld(l))
	assert.Equal(t, 3*roundRides, l.Rides(), "the ten that were pending never teach")
	for _, c := range l.contestants[1:] {
		assert.Positive(t, slices.Min(c.rates.counts.weights))
		assert.Positive(t, slices.Min(c.recorded.counts.weights))
	}
	for n := range roundRides {
		take(t, l, lessonOf(n+1e6, 0, 0.4))
	}
	file, err := l.Model().Encode()
	require.NoError(t, err)
	_, err = Load(file)
	require.NoError(t, err)
}

func TestALateTipTeachesOnceAlsoAfterARestart(t *testing.T) {
	recall := func(lesson Lesson) Lesson {
		lesson.Recalled = true
		return lesson
	}
	l := NewLearner(Builtin())
	take(t, l, recall(lessonOf(1, 0, noTip)), recall(lessonOf(1, 1, 0.1)), recall(lessonOf(2, 0, noTip)))
	assert.Zero(t, l.Rides())

	take(t, l, lessonOf(1, 2, 0.2), lessonOf(2, 1, 0.1), lessonOf(2, 2, 0.3), lessonOf(3, 1, 0.5))
	assert.Equal(t, 1, l.Rides(), "the first has taught already, and the third may have")
	assert.InDeltaSlice(t, []float32{0.2, 0.3}, ratesHeld(l), 0.01)
}

func TestHeldRidesAreBounded(t *testing.T) {
	l, tipped, untipped := NewLearner(Builtin()), lessonOf(0, 0, 0.2), lessonOf(0, 0, noTip)
	tipped.Example.Vector[paymentType] = cardCode + 1 // so that no round ends
	for n := range uint32(windowRides + 10) {
		binary.BigEndian.PutUint32(tipped.ID[1:], 2*n)
		binary.BigEndian.PutUint32(untipped.ID[1:], 2*n+1)
		take(t, l, tipped, untipped)
	}
	assert.Equal(t, [2]int{windowRides, windowRides}, [2]int{len(l.window.byID), len(l.untaught.byID)})
	assert.Less(t, len(l.pending), mostPending)
}

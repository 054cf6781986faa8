package model

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// city makes card rides whose riders have some habit.
type city struct {
	t      *testing.T
	random *rand.Rand
}

// habit gives the usual rate of tip of a ride.
type habit func(*event.Prediction) float64

func everyoneTips(rate float64) habit { return func(*event.Prediction) float64 { return rate } }

func newCity(t *testing.T) *city {
	t.Parallel()
	return &city{t, rand.New(rand.NewPCG(1, 1))}
}

func (c *city) ride(usual habit) *Example {
	p := randomRide(c.random, false)
	p.Fare.Tip = event.Dollars(p.BeforeTip().Dollars() * max(0, usual(p)*(1+0.15*c.random.NormFloat64())))
	return ExampleOf(p)
}

func (c *city) train(usual habit) *Model {
	options := DefaultOptions()
	options.TestShare, options.Name = 0, "start"
	trainer, err := NewTrainer(options)
	require.NoError(c.t, err)
	for range 8000 {
		trainer.Add(c.ride(usual))
	}
	training, err := trainer.Train(c.t.Context())
	require.NoError(c.t, err)
	return training.Model
}

func (c *city) teach(l *Learner, rides int, usual habit) {
	for range rides {
		require.NoError(c.t, l.Learn(c.ride(usual)))
	}
}

func (c *city) standing(m *Model, usual habit) Standing {
	var rides []*Example
	for range 2000 {
		rides = append(rides, c.ride(usual))
	}
	return standingOf(m, rides)
}

func TestTheLearnerFollowsAChangeOfHabit(t *testing.T) {
	c := newCity(t)
	start, now := c.train(everyoneTips(0.2)), everyoneTips(0.3)
	l := NewLearner(start)
	c.teach(l, roundRides, now)
	require.Same(t, start, l.Model(), "no version has yet met rides that it had not seen")

	c.teach(l, 5*roundRides, now)
	learned := c.standing(l.Model(), now)
	assert.Less(t, learned.MAE, c.standing(start, now).MAE/2)
	assert.InDelta(t, 1, *learned.ExpectedOverReal, 0.03)
	assert.True(t, IsLearned(learned.Name), learned.Name)
	assert.InDelta(t, start.FlatRate, l.Model().FlatRate, 0)
}

func TestRidesWithFewFieldsGainFromLearningToo(t *testing.T) {
	c := newCity(t)
	l := NewLearner(c.train(byVendor))
	c.teach(l, 12*roundRides, func(p *event.Prediction) float64 { return 2 * byVendor(p) })
	sparse := &event.Prediction{}
	sparse.Trip.CabType, sparse.Fare.Amount = "yellow", event.Dollars(20)
	l.Model().Score(sparse)
	assert.InDelta(t, 8, sparse.ExpectedTip.Dollars(), 2)
}

func TestNewTreesFindWhatTheOldOnesCannot(t *testing.T) {
	c := newCity(t)
	linear, _ := trained(t, func(o *Options) { o.Kind = Linear })
	byPassengers := func(p *event.Prediction) float64 { return 0.1 * float64(p.Trip.Passengers.Value) }
	l := NewLearner(linear)
	c.teach(l, 2*roundRides, byPassengers)
	require.Same(t, linear, l.Model(), "the new trees have not been tried yet")
	c.teach(l, roundRides, byPassengers)
	assert.Less(t, c.standing(l.Model(), byPassengers).MAE, c.standing(linear, byPassengers).MAE/3)
}

func TestAChallengerThatLosesNeverServes(t *testing.T) {
	c := newCity(t)
	// The rule is exact, so trees of a few thousand rides can only blur it.
	byZone := func(p *event.Prediction) float64 { return 0.1 + 0.002*float64(p.Trip.PickupLocationID.Value%100) }
	oracle := Tree{Leaves: []float64{0}, Categories: map[int][]int{}}
	for zone := range 264 {
		oracle.Feature, oracle.Threshold = append(oracle.Feature, 0), append(oracle.Threshold, float64(zone))
		oracle.Missing, oracle.Left, oracle.Right = append(oracle.Missing, 0), append(oracle.Left,
			^(zone+1)), append(oracle.Right, zone+1)
		oracle.Leaves = append(oracle.Leaves, 0.1+0.002*float64(zone%100))
	}
	oracle.Right[263] = ^0
	names := []string{"pickup_location_id"}
	start := &Model{
		Tipped: &Predictor{Features: names, Forest: &Forest{Trees: []Tree{{Leaves: []float64{5}}}}},
		Amount: &Predictor{Features: names, Forest: &Forest{Trees: []Tree{oracle}}},
	}
	require.NoError(t, start.finish("oracle"))
	l := NewLearner(start)
	for range 8 {
		c.teach(l, roundRides, byZone)
		require.Same(t, start, l.Model())
	}
	assert.Len(t, l.contestants, 2, "only the newest challenger is kept")
}

func TestABurstOfBadTipsIsRecoveredFrom(t *testing.T) {
	for name, bad := range map[string]habit{"zeros": everyoneTips(0), "cents for dollars": everyoneTips(25)} {
		t.Run(name, func(t *testing.T) {
			c := newCity(t)
			usual := everyoneTips(0.25)
			l := NewLearner(c.train(everyoneTips(0.15)))
			c.teach(l, 6*roundRides, usual)
			before := c.standing(l.Model(), usual)
			c.teach(l, 5*roundRides, bad)
			c.teach(l, 12*roundRides, usual)
			after := c.standing(l.Model(), usual)
			assert.Less(t, after.MAE, 1.1*before.MAE)
			assert.InDelta(t, 1, *after.ExpectedOverReal, 0.05)
		})
	}
}

func TestVersionsAreRepeatableAndCanBeResumed(t *testing.T) {
	usual := everyoneTips(0.3)
	learn := func() (*city, *Learner) {
		c, l := &city{t, rand.New(rand.NewPCG(2, 2))}, NewLearner(Builtin())
		c.teach(l, 4*roundRides, usual)
		return c, l
	}
	c, l := learn()
	_, again := learn()
	version := l.Model()
	require.True(t, IsLearned(version.Name))
	assert.Equal(t, version.Name, again.Model().Name)

	file, err := version.Encode()
	require.NoError(t, err)
	c.teach(l, roundRides, usual)
	assert.NotEqual(t, version.Name, l.Model().Name)
	later, err := version.Encode()
	require.NoError(t, err)
	assert.Equal(t, file, later, "a version never changes")

	loaded, err := Load(file)
	require.NoError(t, err)
	for range 500 {
		here := randomRide(c.random, true)
		there := *here
		version.Score(here)
		loaded.Score(&there)
		require.Equal(t, *here, there)
	}
	resumed := NewLearner(Builtin())
	resumed.Resume(loaded)
	c.teach(resumed, roundRides, usual)
	assert.Equal(t, 5*roundRides, resumed.Model().Card.Rides)
	assert.Less(t, math.Abs(c.standing(resumed.Model(), usual).MAE/c.standing(l.Model(), usual).MAE-1), 0.15)
}

func TestWhichRidesTeach(t *testing.T) {
	teaches := func(p Policy, replay, synthetic bool) bool {
		ride := randomRide(rand.New(rand.NewPCG(1, 1)), false)
		ride.Fare.Tip, ride.Replay, ride.Synthetic = event.Cents(100), event.BoolOf(replay), event.BoolOf(synthetic)
		return p.Example(ride) != nil
	}
	for policy, want := range map[Policy][3]bool{ // a live ride, history, a synthetic live ride
		{Teaching: TeachLive}:                  {true, false, false},
		{Teaching: TeachAll}:                   {true, true, false},
		{Teaching: TeachNone}:                  {false, false, false},
		{Teaching: TeachLive, Synthetic: true}: {true, false, true},
	} {
		assert.Equal(t, want, [3]bool{teaches(policy, false, false), teaches(policy, true, false),
			teaches(policy, false, true)}, policy)
	}
	for name, want := range map[string]string{"learned-12-0123abcd": "learned-*", "learned-v2": "learned-v2",
		"learned--0123abcd": "learned--0123abcd"} {
		assert.Equal(t, want, Family(name))
	}
}

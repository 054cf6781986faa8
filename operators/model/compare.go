package model

import (
	"fmt"
	"math"
)

// Standing is how one model did on some card rides.
type Standing struct {
	Name string  `json:"name"`
	MAE  float64 `json:"mae"`
	// BaselineMAE is that of its flat rate.
	BaselineMAE float64 `json:"baseline_mae"`
	Fit
	// Seen counts the rides that are from the time that it was trained on, and may flatter it.
	Seen int `json:"rides_in_training_period"`
}

// Fit says how well a model's distribution held. Both are null if it gives none.
type Fit struct {
	// ExpectedOverReal is the sum of expected_tip over that of the tips.
	ExpectedOverReal *float64 `json:"expected_over_real"`
	// InRange is the share of tips from tip_low to tip_high.
	InRange *float64 `json:"in_range"`
}

// record adds up how a model does.
type record struct {
	model                *Model
	rides, inRange, seen int
	miss, baselineMiss   float64
	expected, tips       float64
}

// add returns the model's error on the ride, in dollars.
func (r *record) add(e *Example) (miss float64) {
	g, tip := r.model.try(e, nil), e.Tip.Dollars()
	miss = math.Abs(g.tip.Dollars() - tip)
	r.rides++
	r.miss += miss
	r.baselineMiss += math.Abs(r.model.baseline(e.Vector[amountBeforeTip]).Dollars() - tip)
	r.expected += g.mean.Dollars()
	r.tips += tip
	if g.low.Cents <= e.Tip.Cents && e.Tip.Cents <= g.high.Cents {
		r.inRange++
	}
	if r.model.mayHaveSeen(e) {
		r.seen++
	}
	return miss
}

func (r *record) standing() Standing {
	rides := float64(r.rides)
	s := Standing{Name: r.model.Name, MAE: r.miss / rides, BaselineMAE: r.baselineMiss / rides, Seen: r.seen}
	if r.model.givesDistribution() {
		s.InRange = new(float64(r.inRange) / rides)
		if r.tips > 0 {
			s.ExpectedOverReal = new(r.expected / r.tips)
		}
	}
	return s
}

func standingOf(m *Model, examples []*Example) Standing {
	r := record{model: m}
	for _, e := range examples {
		r.add(e)
	}
	return r.standing()
}

// Comparer scores two models on the same card rides.
type Comparer struct {
	a, b       record
	difference evidence
}

// NewComparer returns a comparer that has seen no ride.
func NewComparer(a, b *Model) *Comparer { return &Comparer{a: record{model: a}, b: record{model: b}} }

// Add scores a ride, if it was paid by card.
func (c *Comparer) Add(e *Example) {
	if e.ByCard() {
		c.difference.add(c.a.add(e) - c.b.add(e))
	}
}

// Comparison is how two models did on the same rides.
type Comparison struct {
	Rides int      `json:"rides"`
	A     Standing `json:"a"`
	B     Standing `json:"b"`
	// Difference is A's mean absolute error less B's. Low and High bound its 95% interval,
	// which takes the rides to be independent.
	Difference float64 `json:"difference"`
	Low        float64 `json:"difference_low"`
	High       float64 `json:"difference_high"`
	// Better names the better model, or is empty if the interval holds zero.
	Better string `json:"better"`
}

// Result compares the models on the rides so far.
func (c *Comparer) Result() (*Comparison, error) {
	const fewest = 30 // for the interval to mean anything
	if c.difference.count < fewest {
		return nil, fmt.Errorf("%d card rides have a recorded tip, and a comparison needs at least %d",
			c.difference.count, fewest)
	}
	mean, margin := c.difference.mean(), 1.96*c.difference.standardError()
	result := &Comparison{
		Rides: c.difference.count, A: c.a.standing(), B: c.b.standing(),
		Difference: mean, Low: mean - margin, High: mean + margin,
	}
	if result.High < 0 {
		result.Better = result.A.Name
	} else if result.Low > 0 {
		result.Better = result.B.Name
	}
	return result, nil
}

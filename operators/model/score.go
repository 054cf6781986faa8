package model

import (
	"math"

	"github.com/tipstream/tipstream/event"
)

// Score fills in the prediction of a ride that has been enriched. It allocates nothing.
func (m *Model) Score(p *event.Prediction) {
	var v Vector
	v.Fill(p)
	p.Model, p.BaselineTip = m.Name, m.baseline(v[amountBeforeTip])
	m.adapt(&v)

	paid := v[paymentType]
	v[paymentType] = cardCode
	var g guess
	var ride point
	if m.givesDistribution() {
		ride = v.point()
		g = m.guessByCounts(&ride, v[amountBeforeTip])
	} else {
		g = m.guessByPredictors(&v, v[amountBeforeTip])
	}
	p.TipIfCard, p.TipLow, p.TipHigh = g.tip, g.low, g.high

	switch {
	case paid == cardCode:
	case p.Fare.RecordsNoTip():
		g = untipped
	case m.givesDistribution():
		var room [mostTrees]int32
		g.mean = boundedTip(v[amountBeforeTip] * m.Recorded.mean(m.Recorded.router.route(&ride, &room)))
	case m.reads(paymentType) && !math.IsNaN(paid):
		v[paymentType] = paid
		g = m.guessByPredictors(&v, v[amountBeforeTip])
	}
	p.PredictedTip, p.ExpectedTip = g.tip, g.mean
	p.PredictedClass = event.IntOf(int64(event.TipClass(g.tip)))
	// It is rounded down, so that it stays on its side of a half.
	p.TipProbability = event.FloatOf(math.Floor(g.probability*1e7) / 1e7)
}

// guess is what a model says of one ride. Its outputs agree: the tip lies in the predicted
// class, and is 0 exactly if a tip is less likely than not.
type guess struct {
	probability     float64
	tip             event.Money // the median
	mean, low, high event.Money // null if the model gives no distribution
}

var untipped = guess{tip: event.Cents(0), mean: event.Cents(0), low: event.Cents(0), high: event.Cents(0)}

// guess takes the bill apart from the features, so that they can be varied without it.
func (m *Model) guess(v *Vector, bill float64) guess {
	switch {
	case !m.givesDistribution():
		return m.guessByPredictors(v, bill)
	case recordsNoTip(v[paymentType]):
		return untipped
	}
	return m.guessByCounts(new(v.point()), bill)
}

// The range of a tip runs between these quantiles.
const lowQuantile, highQuantile = 0.1, 0.9

func (m *Model) guessByCounts(ride *point, bill float64) guess {
	if bill <= 0 { // Refunds and free rides are not tipped.
		return untipped
	}
	var room [mostTrees]int32
	leaves := m.Rates.router.route(ride, &room)
	rates := m.Rates.spread(leaves)
	g := guess{
		probability: rates.chanceOfTip(),
		tip:         event.Cents(0),
		mean:        boundedTip(bill * m.Rates.mean(leaves)),
		// The range is rounded outwards, so that it holds all of its bins.
		low:  boundedTip(math.Floor(100*bill*lowestIn(rates.quantile(lowQuantile))) / 100),
		high: boundedTip(math.Ceil(100*bill*highestIn(rates.quantile(highQuantile))) / 100),
	}
	if g.probability >= 0.5 {
		g.tip = someTip(bill * rates.median())
	}
	return g
}

func (m *Model) guessByPredictors(v *Vector, bill float64) guess {
	var rates spread
	if m.Rates != nil {
		var room [mostTrees]int32
		rates = m.Rates.spread(m.Rates.router.route(new(v.point()), &room))
	}
	var out [event.TipClasses]float64
	g := guess{tip: event.Cents(0)}
	if m.Tipped == nil {
		g.probability = rates.chanceOfTip()
	} else {
		m.Tipped.predict(v, out[:1])
		g.probability = sigmoid(out[0])
	}
	if bill <= 0 || math.IsNaN(g.probability) {
		g.probability = 0
	}
	if g.probability < 0.5 {
		return g
	}

	if m.Amount == nil {
		g.tip = someTip(bill * rates.medianIfTipped())
	} else if m.Amount.predict(v, out[:1]); m.Amount.Dollars {
		g.tip = someTip(out[0])
	} else {
		g.tip = someTip(bill * out[0])
	}
	if m.Class != nil {
		m.Class.predict(v, out[:])
		g.tip = withinClass(g.tip, max(1, medianClass(out[:])))
	}
	return g
}

func withinClass(tip event.Money, class int) event.Money {
	tip.Cents = max(tip.Cents, event.TipClassLimits[class-1]+1)
	if class < len(event.TipClassLimits) {
		tip.Cents = min(tip.Cents, event.TipClassLimits[class])
	}
	return tip
}

func (m *Model) baseline(bill float64) event.Money { return boundedTip(m.FlatRate * bill) }

// boundedTip returns an amount that is not negative, and that any reader of events takes.
func boundedTip(dollars float64) event.Money {
	switch {
	case dollars > event.MaxNumber-1:
		dollars = event.MaxNumber - 1
	case dollars < 0:
		dollars = 0
	}
	return event.Cents(int64(100*dollars + 0.5))
}

// someTip returns an amount of at least a cent.
func someTip(dollars float64) event.Money {
	if dollars > 0.01 {
		return boundedTip(dollars)
	}
	return event.Cents(1) // also for NaN
}

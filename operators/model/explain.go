package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Reason is what one feature did to a ride's prediction.
type Reason struct {
	Feature string `json:"feature"`
	// Value is the ride's: a number, or the label of a category that has one.
	Value any `json:"value"`
	// Effect is the dollars by which it raised the tip, or lowered it.
	Effect float64 `json:"effect"`
}

// Explain returns the few features that moved the prediction of an enriched ride most, with
// the largest effect first. The bill always scales the tip, and counts here only as it
// changes the rate.
func (m *Model) Explain(p *event.Prediction) []Reason {
	const few = 5
	var v Vector
	v.Fill(p)
	m.adapt(&v)
	asCard := v
	asCard[paymentType] = cardCode

	var effects Vector
	switch bill := v[amountBeforeTip]; {
	case bill <= 0:
	case p.Fare.RecordsNoTip():
		effects[paymentType] = -m.guess(&asCard, bill).tip.Dollars()
	case m.givesDistribution():
		effects = m.Rates.contributions(&asCard, bill)
	default:
		effects = m.omissions(&asCard, bill)
	}

	reasons := []Reason{}
	for place, effect := range effects {
		f, effect := &Features[place], event.Dollars(effect)
		if effect.Cents == 0 || math.IsNaN(v[place]) {
			continue
		}
		reason := Reason{Feature: f.Name, Value: significant(v[place], 6), Effect: effect.Dollars()}
		if f.Labels != nil {
			reason.Value = f.Label(v[place])
		}
		reasons = append(reasons, reason)
	}
	slices.SortStableFunc(reasons, func(a, b Reason) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) })
	return reasons[:min(few, len(reasons))]
}

// contributions follows a ride down each tree, and credits each step in the mean tip to the
// feature of that split. They add up to the ride's mean tip, less an average ride's at that bill.
func (f *CountingForest) contributions(v *Vector, bill float64) (effects Vector) {
	weights := f.Weights
	for i := range f.Trees {
		tree := &f.Trees[i]
		meanAt := tree.nodeMeans(weights)
		for node := tree.root(); node >= 0; {
			place, next := f.places[tree.Feature[node]], tree.Right[node]
			if tree.goesLeft(node, v[place]) {
				next = tree.Left[node]
			}
			effects[place] += bill * (meanAt(next) - meanAt(node)) / float64(len(f.Trees))
			node = next
		}
		weights = weights[len(tree.Leaves):]
	}
	return effects
}

// nodeMeans returns the weighted mean of the leaves under each split, or the value of a leaf.
func (t *Tree) nodeMeans(leafWeights []float32) func(node int) float64 {
	splits := make([]weighted, len(t.Feature))
	at := func(node int) weighted {
		if node < 0 {
			return weighted{t.Leaves[^node], float64(leafWeights[^node])}
		}
		return splits[node]
	}
	for split := range slices.Backward(splits) { // Children come after their parents.
		left, right := at(t.Left[split]), at(t.Right[split])
		weight := left.weight + right.weight
		splits[split] = weighted{(left.value*left.weight + right.value*right.weight) / weight, weight}
	}
	return func(node int) float64 { return at(node).value }
}

// omissions serves the kinds of model that keep no counts. It gives how far the median tip
// is from what it would be, were each feature not known.
func (m *Model) omissions(v *Vector, bill float64) (effects Vector) {
	tip := m.guess(v, bill).tip.Dollars()
	for _, place := range m.places {
		if place != paymentType {
			without := *v
			without[place] = math.NaN()
			effects[place] = tip - m.guess(&without, bill).tip.Dollars()
		}
	}
	return effects
}

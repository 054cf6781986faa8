package model

import "math"

// upgradeFormat1 mends what a model of format 1 would get wrong today.
func (m *Model) upgradeFormat1() {
	m.PlainSum = true
	if m.Card.AllPayments { // Its median took in the zeros of cash rides.
		m.FlatRate = Builtin().FlatRate
	}
}

// adapt changes a ride's features into those that the model was trained on.
func (m *Model) adapt(v *Vector) {
	if !m.PlainSum {
		return
	}
	cents := func(place int) float64 {
		if math.IsNaN(v[place]) {
			return 0
		}
		return math.Round(100 * v[place])
	}
	sum := 0.0
	for place := fareAmount; place <= cbdCongestionFee; place++ {
		sum += cents(place)
	}
	v[amountBeforeTip] = sum / 100
	if !math.IsNaN(v[fareShare]) {
		v[fareShare], v[surchargeShare] = cents(fareAmount)/sum, cents(surcharge)/sum
	}
}

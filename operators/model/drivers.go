package model

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Driver says how much a model leans on a feature, and to what effect.
type Driver struct {
	Feature string `json:"feature"`
	// MAE and AUC are how much worse each gets when the feature is shuffled.
	MAE float64 `json:"mae_gain"`
	AUC float64 `json:"auc_loss"`
	// Effect gives the predicted tip over the amount before tip, were every ride to
	// have a value. Categories have labels.
	Effect []Point `json:"effect"`
}

func drivers(m *Model, test []*Example, random *rand.Rand) (all []Driver) {
	const shuffled, varied = 20_000, 1000
	sample := slices.Clone(test)
	random.Shuffle(len(sample), func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
	sample = sample[:min(len(sample), shuffled)]
	measure := func(o outcomes) (mae, auc float64) {
		area, _ := roc(o.probabilities, o.tipped)
		return errorsOf(o.guesses, o.tips).MAE, *cmp.Or(area, new(0.5))
	}
	mae, auc := measure(m.tryAll(sample, nil))
	for _, place := range m.places {
		effect := typicalValues(sample, place)
		if len(effect) < 2 {
			continue
		}
		worseMAE, worseAUC := measure(m.tryAll(sample, func(i int, v *Vector) {
			v[place] = sample[(i+1)%len(sample)].Vector[place]
		}))
		few, amounts := sample[:min(len(sample), varied)], 0.0
		for _, e := range few {
			amounts += e.Vector[amountBeforeTip]
		}
		for i := range effect {
			effect[i].Y = floats.Sum(m.tryAll(few, func(_ int, v *Vector) { v[place] = effect[i].X }).guesses) / amounts
		}
		all = append(all, Driver{Features[place].Name, worseMAE - mae, auc - worseAUC, effect})
	}
	importance := func(d Driver) float64 { return d.MAE/max(mae, 0.01) + d.AUC }
	slices.SortStableFunc(all, func(a, b Driver) int { return cmp.Compare(importance(b), importance(a)) })
	return all
}

// typicalValues returns a feature's commonest categories, or some of its quantiles.
func typicalValues(examples []*Example, place int) (points []Point) {
	var values []float64
	counts := map[float64]int{}
	for _, e := range examples {
		if value := e.Vector[place]; !math.IsNaN(value) {
			values = append(values, value)
			counts[value]++
		}
	}
	if f := &Features[place]; f.Categorical {
		common := slices.SortedFunc(maps.Keys(counts), func(a, b float64) int {
			return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
		})
		for _, value := range common[:min(len(common), 8)] {
			points = append(points, Point{X: value, Label: f.Label(value)})
		}
		return points
	}
	slices.Sort(values)
	for step := 0; step <= 24 && len(values) > 0; step++ {
		points = append(points, Point{X: values[int(float64(len(values)-1)*(0.01+0.98*float64(step)/24))]})
	}
	return slices.Compact(points)
}

// Coefficient is the weight of one term of a linear model.
type Coefficient struct {
	// Term is a category, or a step of one standard deviation.
	Term    string  `json:"term"`
	LogOdds float64 `json:"log_odds_of_a_tip"`
	Rate    float64 `json:"tip_rate"`
}

func coefficients(m *Model) (all []Coefficient) {
	if m.Card.Kind != Linear {
		return nil
	}
	for i, term := range m.Tipped.Regression.Terms {
		f := &Features[m.Tipped.places[term.Feature]]
		name := f.Name + " = " + f.Label(term.Category)
		if term.Deviation > 0 {
			name = f.Name + " + " + f.Label(significant(term.Deviation, 2))
		}
		all = append(all, Coefficient{name, m.Tipped.Regression.Weights[0][i], m.Amount.Regression.Weights[0][i]})
	}
	slices.SortStableFunc(all, func(a, b Coefficient) int { return cmp.Compare(math.Abs(b.LogOdds), math.Abs(a.LogOdds)) })
	return all
}

package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Predictor computes one of a model's outputs. It is boosted trees or a regression.
type Predictor struct {
	Features   []string    `json:"features"`
	Forest     *Forest     `json:"forest,omitempty"`
	Regression *Regression `json:"regression,omitempty"`
	// Dollars is set if an amount is in dollars, not a share of the amount before tip.
	Dollars bool `json:"dollars,omitempty"`

	places []int // of its features in a Vector
}

// predict fills out with the predictor's raw outputs.
func (p *Predictor) predict(v *Vector, out []float64) {
	var own Vector
	x := own[:len(p.places)]
	for i, place := range p.places {
		x[i] = v[place]
	}
	if p.Forest != nil {
		p.Forest.predict(x, out)
	} else {
		p.Regression.Predict(x, out)
	}
}

// prepare checks a predictor, if there is one, and builds its tables.
func (p *Predictor) prepare(outputs int) (err error) {
	if p == nil || p.places != nil {
		return nil
	}
	if p.places, err = placesOf(p.Features); err != nil {
		return err
	}
	switch {
	case len(p.places) > len(Features) || (p.Forest == nil) == (p.Regression == nil):
		err = errors.New("it is neither a forest nor a regression")
	case p.Forest != nil:
		err = p.Forest.prepare(p.places, outputs)
	default:
		err = p.Regression.check(len(p.places), outputs)
	}
	if err != nil {
		return fmt.Errorf("the model is damaged: %w", err)
	}
	return nil
}

func sigmoid(logOdds float64) float64 { return 1 / (1 + math.Exp(-logOdds)) }

// medianClass returns the class at which the probabilities reach one half.
func medianClass(logOdds []float64) int {
	softmax(logOdds)
	sum := 0.0
	for class, p := range logOdds {
		if sum += p; sum >= 0.5 {
			return class
		}
	}
	return len(logOdds) - 1
}

func softmax(values []float64) {
	largest, sum := slices.Max(values), 0.0
	for i, value := range values {
		values[i] = math.Exp(value - largest)
		sum += values[i]
	}
	for i := range values {
		values[i] /= sum
	}
}

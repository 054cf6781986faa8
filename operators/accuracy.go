package operators

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
)

// Accuracy compares one model's predictions with the tips of settled card rides.
// Cash tips are not recorded, so other rides say nothing of a model.
type Accuracy struct {
	Model         string `json:"model,omitempty"` // see [model.Family]
	Rides         int64  `json:"rides"`
	Synthetic     int64  `json:"synthetic"`            // of Rides
	ErrorCents    int64  `json:"error_cents"`          // the sum of absolute errors
	BaselineCents int64  `json:"baseline_error_cents"` // the same, for a flat rate
	RightClass    int64  `json:"right_class"`
}

// Errors returns the mean absolute errors of the model and the flat rate, in dollars.
func (a Accuracy) Errors() (model, baseline float64) {
	mean := func(cents int64) float64 { return math.Round(100*float64(cents)/float64(max(a.Rides, 1))) / 1e4 }
	return mean(a.ErrorCents), mean(a.BaselineCents)
}

// MarshalJSON adds the means to the sums.
func (a Accuracy) MarshalJSON() ([]byte, error) {
	type sums Accuracy
	model, baseline := a.Errors()
	return json.Marshal(struct {
		sums
		MAE         float64 `json:"mae"`
		BaselineMAE float64 `json:"baseline_mae"`
	}{sums(a), model, baseline})
}

// Add adds the sums of more rides.
func (a *Accuracy) Add(more Accuracy) {
	a.Rides += more.Rides
	a.Synthetic += more.Synthetic
	a.ErrorCents += more.ErrorCents
	a.BaselineCents += more.BaselineCents
	a.RightClass += more.RightClass
}

// Accuracies holds the accuracy of each model that has served, by name.
type Accuracies []Accuracy

// Add adds to the sums of a model.
func (all *Accuracies) Add(more Accuracy) {
	i, found := slices.BinarySearchFunc(*all, more.Model, func(a Accuracy, name string) int { return strings.Compare(a.Model, name) })
	if !found {
		*all = slices.Insert(*all, i, Accuracy{Model: strings.Clone(more.Model)})
	}
	(*all)[i].Add(more)
	if (*all)[i].Rides == 0 { // Its only ride is being revised.
		*all = slices.Delete(*all, i, i+1)
	}
}

// judge brings the accuracy up to date with a ride, which was counted as before unless that is nil.
func (p *Pipeline) judge(before, ride *event.Prediction) {
	recent := true
	if errors, counts := errorsOf(before); counts {
		p.countErrors(before.Model, errors.times(-1))
		recent = p.recent.remove(errors.ride)
	}
	if errors, counts := errorsOf(ride); counts {
		p.countErrors(ride.Model, errors.times(1))
		if recent {
			p.recent.add(errors)
		}
	}
}

func (p *Pipeline) countErrors(modelName string, sums Accuracy) {
	sums.Model = model.Family(modelName)
	p.accuracy.Add(sums)
}

// errorsOf reports whether a ride counts, which only a card ride with a tip does.
func errorsOf(ride *event.Prediction) (errors rideErrors, counts bool) {
	if ride == nil || !ride.Fare.Tip.Valid || ride.Fare.Payment != event.Card {
		return rideErrors{}, false
	}
	tip := ride.Fare.Tip
	off := func(guess event.Money) int64 { return max(guess.Cents-tip.Cents, tip.Cents-guess.Cents) }
	return rideErrors{
		ride:  binary.LittleEndian.Uint32(ride.ID[:]),
		cents: off(ride.TipIfCard), baselineCents: off(ride.BaselineTip),
		rightClass: event.TipClass(ride.TipIfCard) == event.TipClass(tip), synthetic: ride.Synthetic.Value,
	}, true
}

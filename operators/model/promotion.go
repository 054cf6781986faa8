package model

import (
	"context"
	"fmt"
	"slices"
)

// LossError means that a model should not serve.
type LossError struct {
	Rival         string
	Rides         int
	MAE, RivalMAE float64
	// RivalSaw is set if the rival may have been trained on those rides.
	RivalSaw bool
}

func (e *LossError) Error() string {
	text := fmt.Sprintf("it loses to %s: on %d card rides it is off by $%.3f, against $%.3f",
		e.Rival, e.Rides, e.MAE, e.RivalMAE)
	if e.RivalSaw {
		text += " (the serving model may have been trained on them)"
	}
	return text
}

const flatRival = "the flat rate"

// CheckPromotion returns a *[LossError] if a candidate loses to the flat rate or to the serving
// model on some rides. Without any, it goes by the candidate's own test, if it has one.
func CheckPromotion(candidate, serving *Model, examples []*Example) error {
	if len(cardRides(examples)) == 0 {
		if test := candidate.Card.Test; test != nil && test.Model.MAE > test.Baseline.MAE {
			return &LossError{Rival: flatRival, Rides: test.Rides, MAE: test.Model.MAE, RivalMAE: test.Baseline.MAE}
		}
		return nil
	}
	if err := beatsFlatRate(candidate, cardRides(examples)); err != nil {
		return err
	}
	return beatsServing(candidate, serving, cardRides(examples))
}

func beatsFlatRate(candidate *Model, byCard []*Example) error {
	if own := standingOf(candidate, byCard); own.MAE > own.BaselineMAE {
		return &LossError{Rival: flatRival, Rides: len(byCard), MAE: own.MAE, RivalMAE: own.BaselineMAE}
	}
	return nil
}

func beatsServing(candidate, serving *Model, byCard []*Example) error {
	own, rival := standingOf(candidate, byCard), standingOf(serving, byCard)
	if own.MAE <= rival.MAE {
		return nil
	}
	return &LossError{
		Rival: "the serving model " + serving.Name, Rides: len(byCard),
		MAE: own.MAE, RivalMAE: rival.MAE, RivalSaw: rival.Seen > 0,
	}
}

// CheckPromotion returns a *[LossError] if the training loses to the flat rate or to the serving
// model. It is judged on the rides of its test or, with no test, on those that it was fitted to.
//
// A serving model that was trained on some of the test's rides would have an unfair lead.
// If there are enough rides from outside its time, the two meet on the latest of those.
func (t *Training) CheckPromotion(ctx context.Context, serving *Model) error {
	test := cardRides(t.test)
	if err := beatsFlatRate(t.tested, test); err != nil {
		return err
	}
	const enough, heldOutShare = 1000, 0.4
	all := t.trainer.examples.kept
	unseen := slices.DeleteFunc(cardRides(all), serving.mayHaveSeen)
	if len(unseen) < enough || !slices.ContainsFunc(test, serving.mayHaveSeen) {
		return beatsServing(t.tested, serving, test)
	}

	test = unseen[len(unseen)-int(heldOutShare*float64(len(unseen))):]
	heldOut := map[*Example]bool{}
	for _, e := range test {
		heldOut[e] = true
	}
	fitted := slices.DeleteFunc(slices.Clone(all), func(e *Example) bool { return heldOut[e] })
	candidate, err := t.trainer.fit(ctx, fitted, fitted)
	if err != nil {
		return err
	}
	return beatsServing(candidate, serving, test)
}

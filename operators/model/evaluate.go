package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"

	"github.com/tipstream/tipstream/event"
)

// Scores sum up how a model did on a test, beside a flat rate.
type Scores struct {
	Rides int `json:"rides"`
	// CardRides is how many of them the errors are of. Other rides' tips are not recorded.
	CardRides int `json:"card_rides,omitempty"`
	// AUC is for whether there is a tip. A flat rate's is 0.5. It is null if the
	// test has only one kind of ride.
	AUC      *float64 `json:"auc"`
	Model    Errors   `json:"model"`
	Baseline Errors   `json:"baseline"`
	Fit
}

// Errors measure predicted amounts, in dollars.
type Errors struct {
	MAE        float64 `json:"mae"`
	RMSE       float64 `json:"rmse"`
	R2         float64 `json:"r2"`
	RightClass float64 `json:"right_class"` // a share
}

// Evaluation is all that a test shows of a model.
type Evaluation struct {
	Scores
	// Fitted is how many rides the model was fitted to for the test.
	Fitted int `json:"fitted_rides"`
	// Notes say what would mislead in the scores.
	Notes []string `json:"notes"`
	// The confusion matrices count rides by what happened, then by what was predicted.
	TippedConfusion [2][2]int                               `json:"tipped_confusion"`
	ClassConfusion  [event.TipClasses][event.TipClasses]int `json:"class_confusion"`
	// ROC gives true against false positives, and Calibration the share of rides
	// with a tip against the predicted chance, for each tenth of them.
	ROC         []Point `json:"roc"`
	Calibration []Point `json:"calibration"`

	Drivers      []Driver      `json:"drivers"` // most important first
	Coefficients []Coefficient `json:"coefficients,omitempty"`
}

// Point is a point of a plot.
type Point struct {
	X     float64 `json:"x"`
	Y     float64 `json:"y"`
	Label string  `json:"label,omitempty"`
}

// outcomes are a model's guesses beside what happened.
type outcomes struct {
	probabilities, guesses, tips []float64
	tipped                       []bool
}

// try scores an example, after change, if there is one, has altered its features.
func (m *Model) try(e *Example, change func(*Vector)) guess {
	v := e.Vector
	m.adapt(&v)
	bill := v[amountBeforeTip]
	if change != nil {
		change(&v)
	}
	return m.guess(&v, bill)
}

// tryAll is [Model.try] for many examples, of which change is told the number.
func (m *Model) tryAll(examples []*Example, change func(i int, v *Vector)) (o outcomes) {
	for i, e := range examples {
		g := m.try(e, func(v *Vector) {
			if change != nil {
				change(i, v)
			}
		})
		o.probabilities, o.guesses = append(o.probabilities, g.probability), append(o.guesses, g.tip.Dollars())
		o.tips, o.tipped = append(o.tips, e.Tip.Dollars()), append(o.tipped, e.Tip.Cents > 0)
	}
	return o
}

func evaluate(m *Model, test []*Example, random *rand.Rand) *Evaluation {
	e := &Evaluation{Scores: amountScores(m, cardRides(test)), Fitted: m.Card.Rides, Notes: []string{}}
	e.Rides = len(test)
	o := m.tryAll(test, nil)
	for i, example := range test {
		actual, predicted := event.TipClass(example.Tip), event.TipClass(event.Dollars(o.guesses[i]))
		e.ClassConfusion[actual][predicted]++
		e.TippedConfusion[min(actual, 1)][min(predicted, 1)]++
	}
	e.AUC, e.ROC = roc(o.probabilities, o.tipped)
	e.Calibration = calibration(o)
	e.Drivers, e.Coefficients = drivers(m, test, random), coefficients(m)
	e.addNotes(m, test, o)
	return e
}

// amountScores judges a model and its flat rate on the same card rides.
func amountScores(m *Model, byCard []*Example) Scores {
	o := m.tryAll(byCard, nil)
	flat := make([]float64, len(byCard))
	for i, e := range byCard {
		flat[i] = m.baseline(e.Vector[amountBeforeTip]).Dollars()
	}
	return Scores{
		CardRides: len(byCard), Model: errorsOf(o.guesses, o.tips), Baseline: errorsOf(flat, o.tips),
		Fit: standingOf(m, byCard).Fit,
	}
}

func errorsOf(guesses, tips []float64) (e Errors) {
	n := float64(len(tips))
	for i, tip := range tips {
		e.MAE += math.Abs(guesses[i]-tip) / n
		e.RMSE += (guesses[i] - tip) * (guesses[i] - tip) / n
		if event.TipClass(event.Dollars(guesses[i])) == event.TipClass(event.Dollars(tip)) {
			e.RightClass += 1 / n
		}
	}
	if e.RMSE = math.Sqrt(e.RMSE); slices.Min(tips) < slices.Max(tips) {
		e.R2 = stat.RSquaredFrom(guesses, tips, nil)
	}
	return e
}

// roc returns the area under the curve, and up to about 200 of its points.
func roc(scores []float64, positive []bool) (area *float64, curve []Point) {
	if !slices.Contains(positive, true) || !slices.Contains(positive, false) {
		return nil, nil
	}
	scores, positive = slices.Clone(scores), slices.Clone(positive)
	stat.SortWeightedLabeled(scores, positive, nil)
	truePositives, falsePositives, _ := stat.ROC(nil, scores, positive, nil)
	for i := range truePositives {
		if p := (Point{X: falsePositives[i], Y: truePositives[i]}); i == 0 || i == len(truePositives)-1 || p.X+p.Y > curve[len(curve)-1].X+curve[len(curve)-1].Y+0.01 {
			curve = append(curve, p)
		}
	}
	return new(integrate.Trapezoidal(falsePositives, truePositives)), curve
}

func calibration(o outcomes) (points []Point) {
	probabilities, tipped := slices.Clone(o.probabilities), slices.Clone(o.tipped)
	stat.SortWeightedLabeled(probabilities, tipped, nil)
	for tenth := range 10 {
		from, to := tenth*len(tipped)/10, (tenth+1)*len(tipped)/10
		if from == to {
			continue
		}
		p := Point{X: stat.Mean(probabilities[from:to], nil)}
		for _, yes := range tipped[from:to] {
			if yes {
				p.Y += 1 / float64(to-from)
			}
		}
		points = append(points, p)
	}
	return points
}

func (e *Evaluation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

func (e *Evaluation) addNotes(m *Model, test []*Example, o outcomes) {
	if m.Card.Synthetic {
		e.note("These rides are synthetic, and say nothing of real tips.")
	}
	var card outcomes
	byCard := make([]float64, len(test))
	for i, example := range test {
		if example.ByCard() {
			byCard[i], card.probabilities, card.tipped = 1, append(card.probabilities, o.probabilities[i]), append(card.tipped, o.tipped[i])
		}
	}
	alone, _ := roc(byCard, o.tipped)
	if within, _ := roc(card.probabilities, card.tipped); len(card.tipped) < len(test) && alone != nil && within != nil {
		e.note("Cash tips are not recorded, so this mostly tells cards from cash. "+
			"\"Paid by card\" alone has an AUC of %.3f; among card rides the model has %.3f.", *alone, *within)
	}
	if e.CardRides < e.Rides {
		e.note("The errors in dollars are those of the %d card rides.", e.CardRides)
	}
	if e.AUC == nil {
		e.note("The rides of the test all have a tip, or all have none, so there is no AUC.")
	}
	if e.Model.MAE > 1.01*e.Baseline.MAE {
		e.note("The model's amounts are worse than a flat rate's: off by $%.2f on average, against $%.2f.",
			e.Model.MAE, e.Baseline.MAE)
	} else if e.Model.MAE > 0.99*e.Baseline.MAE {
		e.note("The model's amounts are within 1%% of the error of a flat rate.")
	}
}

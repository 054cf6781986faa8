package model

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/tipstream/tipstream/event"
)

// fit returns a model of the trainer's kind that can score, and has no name yet.
func (t *Trainer) fit(ctx context.Context, examples, anyPayment []*Example) (*Model, error) {
	byCard := cardRides(examples)
	if len(byCard) < fewestRides/2 {
		return nil, fmt.Errorf("%d of the rides to train on were paid by card: a model needs at least %d",
			len(byCard), fewestRides/2)
	}
	m := &Model{Card: Card{Kind: t.Kind, Rides: len(examples), AllPayments: t.AllPayments}, FlatRate: medianRate(byCard)}
	months := map[string]bool{}
	for _, e := range examples {
		months[e.month()] = true
		m.Card.Synthetic = m.Card.Synthetic || e.Synthetic
		m.Card.include(e.Pickup)
	}
	m.Months = slices.Sorted(maps.Keys(months))
	if t.Kind == Counting {
		if err := t.fitForests(ctx, m, byCard, anyPayment); err != nil {
			return nil, err
		}
		return m, m.prepare()
	}
	if err := t.fitPredictors(ctx, m, t.lessonOf(examples)); err != nil {
		return nil, err
	}
	if err := m.prepare(); err != nil {
		return nil, err
	}
	// A tip is held within its predicted class, so a poor class spoils a good amount.
	withoutClass := *m
	withoutClass.Class = nil
	if m.Class != nil && standingOf(m, byCard).MAE > standingOf(&withoutClass, byCard).MAE {
		m.Class = nil
	}
	return m, nil
}

func medianRate(examples []*Example) float64 {
	rates := make([]float64, len(examples))
	for i, e := range examples {
		rates[i] = e.rate()
	}
	slices.Sort(rates)
	return math.Round(1e4*stat.Quantile(0.5, stat.LinInterp, rates, nil)) / 1e4
}

func (t *Trainer) fitForests(ctx context.Context, m *Model, byCard, anyPayment []*Example) error {
	fits, ctx := errgroup.WithContext(ctx)
	plant := func(forest **CountingForest, settings planting, examples []*Example) {
		fits.Go(func() error {
			counts, err := settings.plant(balanced(examples), t.places, rand.New(rand.NewPCG(t.Seed, 2)), ctx.Err)
			if err == nil {
				*forest = counts.forest()
			}
			return err
		})
	}
	plant(&m.Rates, cardPlanting, byCard)
	plant(&m.Recorded, recordedPlanting, anyPayment)
	return fits.Wait()
}

// balanced returns some rides, with less weight on those of a cab type and year that has
// very many. Otherwise the largest file would get nearly all the leaves.
func balanced(examples []*Example) []*observation {
	const plenty = 50_000
	type era struct {
		green bool
		year  int
	}
	eraOf := func(e *Example) era { return era{e.Vector[cabType] == greenCode, e.Pickup.Clock().Year()} }
	sizes := map[era]float64{}
	for _, e := range examples {
		sizes[eraOf(e)]++
	}
	rides := make([]*observation, len(examples))
	for i, e := range examples {
		rides[i] = e.observation()
		rides[i].weight *= float32(math.Sqrt(min(1, plenty/sizes[eraOf(e)])))
	}
	return rides
}

// lesson is training rides, as the fitters of predictors take them.
type lesson struct {
	rows           [][]float64
	tipped         []float64
	classes        []int
	rates, weights []float64
}

func (t *Trainer) lessonOf(examples []*Example) *lesson {
	gapShare := 0.04
	if t.Kind == Linear {
		gapShare = 0 // A regression puts the mean in a gap, and needs no practice.
	}
	l := &lesson{}
	cells := make([]float64, 0, len(examples)*len(t.places))
	for _, e := range examples {
		hidden := drawGaps(t.random, gapShare)
		for _, place := range t.places {
			cells = append(cells, knownIf(!hidden[Features[place].gap], e.Vector[place]))
		}
		class := event.TipClass(e.Tip)
		l.rows = append(l.rows, cells[len(cells)-len(t.places):])
		l.classes = append(l.classes, class)
		l.tipped = append(l.tipped, float64(min(class, 1)))
		l.rates = append(l.rates, e.rate())
		l.weights = append(l.weights, e.Vector[amountBeforeTip])
	}
	// An error in the rate costs in proportion to the amount, up to that of a long ride.
	longRide := stat.Quantile(0.999, stat.Empirical, slices.Sorted(slices.Values(l.weights)), nil)
	for i, amount := range l.weights {
		l.weights[i] = min(amount, longRide)
	}
	floats.Scale(1/stat.Mean(l.weights, nil), l.weights)
	return l
}

var (
	oddsBoosting = boosting{
		trees: 144, rate: 0.05, rowShare: 0.7, featureShare: 0.6, patience: 40,
		growth: growth{leaves: 12, fewestInLeaf: 30, fewestInCategory: 20, ridge: 5, categoryCost: 1},
	}
	rateBoosting = boosting{
		trees: 256, rate: 0.06, rowShare: 1, featureShare: 0.8, patience: 40,
		growth: growth{leaves: 16, fewestInLeaf: 30, fewestInCategory: 100, ridge: 5, categoryCost: 1, leastGain: 14},
	}
)

func (t *Trainer) fitPredictors(ctx context.Context, m *Model, l *lesson) error {
	const oneKind = "%s of the %d rides to train on have a tip: a model of this kind needs some with and some without"
	switch int(floats.Sum(l.tipped)) {
	case 0:
		return fmt.Errorf(oneKind, "none", len(l.tipped))
	case len(l.tipped):
		return fmt.Errorf(oneKind, "all", len(l.tipped))
	}
	names := namesOf(t.places)
	m.Tipped, m.Amount = &Predictor{Features: names}, &Predictor{Features: names}
	fits, ctx := errgroup.WithContext(ctx)
	if t.Kind == Linear {
		m.Class = &Predictor{Features: names}
		categorical := func(feature int) bool { return Features[t.places[feature]].Categorical }
		d := newDesign(termsOf(l.rows, categorical), l.rows)
		regress := func(p *Predictor, outputs int, loss rowLoss) {
			fits.Go(func() (err error) {
				p.Regression, err = fitRegression(ctx, d, outputs, loss, t.Ridge)
				return err
			})
		}
		regress(m.Tipped, 1, logistic(l.tipped))
		regress(m.Class, event.TipClasses, crossEntropy(l.classes))
		regress(m.Amount, 1, absoluteError(l.rates, l.weights))
		return fits.Wait()
	}
	data := newBinned(len(l.rows), t.places, func(row, feature int) float64 { return l.rows[row][feature] })
	grow := func(p *Predictor, o objective, settings boosting) {
		fits.Go(func() (err error) {
			p.Forest, err = boost(ctx, data, o, settings, t.Seed)
			return err
		})
	}
	grow(m.Tipped, odds{l.tipped}, oddsBoosting)
	grow(m.Amount, &medians{targets: l.rates, weights: l.weights}, rateBoosting)
	return fits.Wait()
}

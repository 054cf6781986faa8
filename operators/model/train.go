package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Split says which rides are kept for the test.
type Split string

// The ways to split rides.
const (
	ByTime   Split = "time" // the last pickups
	AtRandom Split = "random"
)

// Options say how to train.
type Options struct {
	// Name is the model's. By default it is the kind, and a hash of the model.
	Name string
	Kind Kind
	// Features are names from [Features], and "default" for the usual ones.
	Features []string
	// AllPayments also trains on rides that were not paid by card.
	AllPayments bool
	Split       Split
	TestShare   float64
	// MostRides bounds memory. Of more, a random sample is kept.
	MostRides int
	Seed      uint64
	// Ridge is the regularisation of a linear model.
	Ridge float64
}

// DefaultOptions returns the settings of "tipstream train".
func DefaultOptions() Options {
	return Options{
		Kind: Counting, Features: []string{"default"}, Split: ByTime, TestShare: 0.4,
		MostRides: 1_000_000, Seed: 1, Ridge: 1e-5,
	}
}

// places returns the chosen features.
func (o *Options) places() ([]int, error) {
	named := slices.DeleteFunc(slices.Clone(o.Features), func(name string) bool { return name == "default" })
	places, err := placesOf(named)
	if err != nil {
		return nil, err
	}
	if len(named) < len(o.Features) {
		places = append(places, usualPlaces(o.Kind)...)
		if o.AllPayments {
			places = append(places, paymentType)
		}
	}
	if o.Kind == Counting { // It keeps card rides and others apart by itself.
		places = slices.DeleteFunc(places, func(place int) bool { return place == paymentType })
	}
	if len(places) == 0 {
		return nil, errors.New("a model needs a feature, and a forest one besides payment_type")
	}
	slices.Sort(places)
	return slices.Compact(places), nil
}

// Trainer collects rides, and trains a model on them.
type Trainer struct {
	Options
	places []int
	random *rand.Rand
	// examples are the rides to train and test on. A forest also learns from a sample of all
	// rides how much of its tips an unknown payment records.
	examples, anyPayment reservoir
}

// NewTrainer checks the options.
func NewTrainer(options Options) (*Trainer, error) {
	places, err := options.places()
	if err != nil {
		return nil, err
	}
	if options.Name != "" {
		if err := CheckNewName(options.Name); err != nil {
			return nil, err
		}
	}
	if !(options.TestShare >= 0 && options.TestShare <= 0.9) || !(options.Ridge >= 0) || options.MostRides < 1 {
		return nil, errors.New("the test's share must be from 0 to 0.9, " +
			"the regularisation at least 0, and the most rides at least 1")
	}
	return &Trainer{Options: options, places: places, random: rand.New(rand.NewPCG(options.Seed, 1))}, nil
}

// Add offers a ride.
func (t *Trainer) Add(e *Example) {
	if e.ByCard() || t.AllPayments {
		t.examples.offer(e, t.MostRides, t.random)
	}
	if t.Kind == Counting {
		t.anyPayment.offer(e, t.MostRides, t.random)
	}
}

// reservoir keeps an even sample of what it is offered.
type reservoir struct {
	kept    []*Example
	offered int
}

func (r *reservoir) offer(e *Example, most int, random *rand.Rand) {
	r.offered++
	if len(r.kept) < most {
		r.kept = append(r.kept, e)
	} else if i := random.IntN(r.offered); i < most {
		r.kept[i] = e
	}
}

// Rides returns how many rides could be used, and how many of them are.
func (t *Trainer) Rides() (usable, kept int) { return t.examples.offered, len(t.examples.kept) }

const fewestRides = 100

// Training is a model that has been fitted to all the rides.
type Training struct {
	Model *Model
	// Evaluation is of the same training without the rides of the test, or nil if there was none.
	Evaluation *Evaluation

	trainer *Trainer
	tested  *Model
	test    []*Example
}

// Train tests a model on some of the rides, and then fits one to them all.
func (t *Trainer) Train(ctx context.Context) (*Training, error) {
	all := t.examples.kept
	slices.SortStableFunc(all, func(a, b *Example) int { return cmp.Compare(a.Pickup.Seconds(), b.Pickup.Seconds()) })
	if t.Split == AtRandom {
		t.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	}
	size := int(float64(len(all)) * (1 - t.TestShare))
	if size < fewestRides {
		which := "card rides"
		if t.AllPayments {
			which = "rides"
		}
		return nil, fmt.Errorf("%d %s have a recorded tip, which leaves %d to train on: a model needs at least %d",
			len(all), which, size, fewestRides)
	}

	training := &Training{trainer: t}
	if size < len(all) {
		if err := t.test(ctx, training, all[:size], all[size:]); err != nil {
			return nil, err
		}
	}
	m, err := t.fit(ctx, all, t.anyPayment.kept)
	if err != nil {
		return nil, err
	}
	training.Model = m
	if training.Evaluation == nil {
		training.tested, training.test = m, all
	} else {
		m.Card.Test = &training.Evaluation.Scores
	}
	return training, m.finish(t.Name)
}

func (t *Trainer) test(ctx context.Context, training *Training, fitted, test []*Example) error {
	if len(cardRides(test)) == 0 {
		return fmt.Errorf("none of the %d rides of the test was paid by card: try --split random", len(test))
	}
	tested, err := t.fit(ctx, fitted, fitted) // The test does not use the mean of unknown payments.
	if err != nil {
		return err
	}
	evaluation := evaluate(tested, test, t.random)
	for _, place := range t.places {
		name := Features[place].Name
		has := func(e *Example) bool { return !math.IsNaN(e.Vector[place]) }
		if slices.Contains(t.Features, name) && !slices.ContainsFunc(fitted, has) {
			evaluation.note("No ride that it was trained on has %s. Weather and zones need --reference.", name)
		}
	}
	training.Evaluation, training.tested, training.test = evaluation, tested, test
	return nil
}

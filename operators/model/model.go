// Package model predicts tips, and trains, imports and evaluates the models that do.
package model

import (
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
)

// Model predicts the tip of a ride. It never changes, and is safe for concurrent use.
type Model struct {
	Name string `json:"name"`
	Card Card   `json:"card"`
	// FlatRate is the baseline: the median rate of tip of card rides.
	FlatRate float64 `json:"flat_rate"`
	// Months lists in order the cab types and months that it was trained on, if that is known.
	Months []string `json:"months,omitempty"`
	// PlainSum is set if the model was trained on bills that were the plain sum of their
	// charges, as in format 1. It is given the same to score.
	PlainSum bool `json:"plain_sum,omitempty"`

	// Rates gives the distribution of a card ride's rate of tip, and Recorded the mean rate
	// that is recorded for a ride whose payment is not known.
	Rates    *CountingForest `json:"rates,omitempty"`
	Recorded *CountingForest `json:"recorded,omitempty"`

	// Other kinds of model give no distribution. Tipped gives the log odds of a tip, and
	// Amount its median; Rates stands in for one that was not imported.
	Tipped *Predictor `json:"tipped,omitempty"`
	Amount *Predictor `json:"amount,omitempty"`
	// Class, if there is one, gives the log odds of each class. Without it, the
	// class is that of the amount, which is the median class.
	Class *Predictor `json:"class,omitempty"`

	places []int // of the features that any part reads, in order
}

// Card says how a model came to be.
type Card struct {
	Kind        Kind   `json:"kind"`
	Rides       int    `json:"rides,omitempty"` // that it was trained on
	Synthetic   bool   `json:"synthetic,omitempty"`
	FirstPickup string `json:"first_pickup,omitempty"`
	LastPickup  string `json:"last_pickup,omitempty"`
	AllPayments bool   `json:"all_payments,omitempty"`
	// Test is how the same training did on some of the rides, when it left those out.
	Test *Scores `json:"test,omitempty"`
}

// include widens the card's pickups to take in one more.
func (c *Card) include(pickup event.Time) {
	text := pickup.Clock().Format(time.DateTime)
	if c.FirstPickup == "" || text < c.FirstPickup {
		c.FirstPickup = text
	}
	c.LastPickup = max(c.LastPickup, text)
}

// mayHaveSeen reports whether a ride is from the time that the model was trained on.
func (m *Model) mayHaveSeen(e *Example) bool {
	pickup := e.Pickup.Clock().Format(time.DateTime)
	if pickup < m.Card.FirstPickup || pickup > m.Card.LastPickup {
		return false
	}
	_, listed := slices.BinarySearch(m.Months, e.month())
	return listed || m.Months == nil
}

// Kind is a family of models.
type Kind string

// The kinds of model.
const (
	Counting Kind = "forest"
	Trees    Kind = "trees" // boosted
	Linear   Kind = "linear"
	Imported Kind = "lightgbm"
	Learned  Kind = "learned" // a forest that a [Learner] made
)

// FeatureNames returns the features that any of the model's outputs reads.
func (m *Model) FeatureNames() []string { return namesOf(m.places) }

func (m *Model) reads(place int) bool { return slices.Contains(m.places, place) }

// givesDistribution reports whether the model gives the mean tip and its range.
func (m *Model) givesDistribution() bool { return m.Recorded != nil }

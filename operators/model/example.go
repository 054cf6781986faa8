package model

import (
	"math"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Example is a ride whose tip is known.
type Example struct {
	Vector
	Tip       event.Money
	Pickup    event.Time
	Synthetic bool
}

// ExampleOf returns an enriched ride as an example, or nil if it has no rate of tip:
// its tip is not known, or it is a refund or a free ride.
func ExampleOf(ride *event.Prediction) *Example {
	if tip := ride.Fare.Tip; !tip.Valid || tip.Cents < 0 || ride.BeforeTip().Cents <= 0 {
		return nil
	}
	e := &Example{Tip: ride.Fare.Tip, Pickup: ride.Trip.Pickup, Synthetic: ride.Synthetic.Value}
	e.Fill(ride)
	return e
}

// ByCard reports whether the ride is known to have been paid by card.
func (e *Example) ByCard() bool { return e.Vector[paymentType] == cardCode }

// month names the ride's cab type and month, as in "green 2020-04".
func (e *Example) month() string {
	kind := cabTypes[0]
	if e.Vector[cabType] == greenCode {
		kind = "green"
	}
	return kind + e.Pickup.Clock().Format(" 2006-01")
}

func (e *Example) rate() float64 { return e.Tip.Dollars() / e.Vector[amountBeforeTip] }

// cardRides returns the examples that say what card riders tip. Where no ride names its
// payment as a card, those are the rides whose tips may have been recorded.
func cardRides(examples []*Example) []*Example {
	keep := (*Example).ByCard
	if !slices.ContainsFunc(examples, keep) {
		keep = func(e *Example) bool { return !recordsNoTip(e.Vector[paymentType]) }
	}
	return slices.DeleteFunc(slices.Clone(examples), func(e *Example) bool { return !keep(e) })
}

func recordsNoTip(payment float64) bool {
	return !math.IsNaN(payment) && (&event.Fare{Payment: payments[int(payment)]}).RecordsNoTip()
}

// observation is an example as a counting forest learns from it.
type observation struct {
	point point
	// rate is bounded, so that one wild tip cannot do much to a mean.
	rate float32
	// weight is in proportion to the bill, as the ride's part in a sum of tips or of errors
	// is. A usual ride has a weight of about 1.
	weight float32
	card   bool
}

func (e *Example) observation() *observation {
	const usualBill, longRide, plausibleTip = 20, 200, 100 // dollars
	bill := max(e.Vector[amountBeforeTip], 1)
	tip := min(e.Tip.Dollars(), max(bill, plausibleTip))
	return &observation{
		point:  e.point(),
		rate:   float32(tip / bill),
		weight: float32(min(bill, longRide) / usualBill),
		card:   e.ByCard(),
	}
}

// without returns a copy of the ride that lacks some features.
func (o *observation) without(hidden [gaps]bool) *observation {
	sparse := *o
	for place := range Features {
		if hidden[Features[place].gap] {
			sparse.point[place] = float32(math.NaN())
		}
	}
	return &sparse
}

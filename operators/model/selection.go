package model

import "github.com/tipstream/tipstream/event"

// Selection says which rides are used to train or to compare models. The zero value
// takes them all.
type Selection struct {
	// Since is the first pickup time that is taken, and Until the first that is not.
	Since, Until event.Time
	CabType      string
}

// Rides passes some enriched rides to visit, and can do so again.
type Rides func(visit func(*event.Prediction) error) error

// Each passes on the selected rides that are examples. Synthetic rides say nothing of real
// tips, so they are passed on only if no real ride is. It returns how many were left out.
func (s *Selection) Each(rides Rides, visit func(*Example) error) (syntheticLeftOut int, err error) {
	var passed, skipped int
	pass := func(synthetic bool) error {
		return rides(func(ride *event.Prediction) error {
			if !s.takes(&ride.Trip) {
				return nil
			}
			switch example := ExampleOf(ride); {
			case example == nil:
				return nil
			case example.Synthetic != synthetic:
				skipped++
				return nil
			default:
				passed++
				return visit(example)
			}
		})
	}
	if err := pass(false); err != nil || passed > 0 || skipped == 0 {
		return skipped, err
	}
	return 0, pass(true)
}

func (s *Selection) takes(trip *event.Trip) bool {
	pickup := trip.Pickup.Seconds()
	return (s.Since.Null() || pickup >= s.Since.Seconds()) &&
		(s.Until.Null() || pickup < s.Until.Seconds()) &&
		(s.CabType == "" || trip.CabType == s.CabType)
}

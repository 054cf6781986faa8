package operators

import (
	"math"
	"slices"
)

// RecentRides is how many of the latest card rides the recent accuracy is of. Each
// shard keeps an equal part of them.
const RecentRides = 10_000

// recentErrors is the errors of the last few card rides, whichever models made them.
type recentErrors struct {
	most  int
	rides []rideErrors // oldest first
	sums  Accuracy
}

// rideErrors is what one card ride adds to an [Accuracy].
type rideErrors struct {
	ride                  uint32 // the start of its id
	cents, baselineCents  int64
	rightClass, synthetic bool
}

func newRecentErrors(shards int) recentErrors {
	return recentErrors{most: int(math.Ceil(RecentRides / float64(max(shards, 1))))}
}

func (r *recentErrors) add(ride rideErrors) {
	if len(r.rides) == r.most {
		r.sums.Add(r.rides[0].times(-1))
		r.rides = r.rides[1:]
	}
	if len(r.rides) == cap(r.rides) {
		r.rides = slices.Grow(r.rides, len(r.rides)) // The small steps of append would copy the window often.
	}
	r.rides = append(r.rides, ride)
	r.sums.Add(ride.times(1))
}

// remove takes a ride out, and reports whether it was there.
func (r *recentErrors) remove(ride uint32) bool {
	for i, errors := range slices.Backward(r.rides) {
		if errors.ride == ride {
			r.sums.Add(errors.times(-1))
			r.rides = slices.Delete(r.rides, i, i+1)
			return true
		}
	}
	return false
}

func (e rideErrors) times(n int64) Accuracy {
	a := Accuracy{Rides: n, ErrorCents: n * e.cents, BaselineCents: n * e.baselineCents}
	if e.rightClass {
		a.RightClass = n
	}
	if e.synthetic {
		a.Synthetic = n
	}
	return a
}

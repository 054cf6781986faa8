package model

import "github.com/tipstream/tipstream/event"

// Lesson is a settled ride, or a revision of one.
type Lesson struct {
	// ID is unset for a ride that will never be revised.
	ID       event.ID
	Revision int64
	// Example is nil if the ride has no rate of tip, as it now stands.
	Example *Example
	// Revises is set if the ride had settled before.
	Revises bool
	// Recalled is set if the version that the learner resumed had learned this already.
	Recalled bool
}

// heldRide is a settled ride that a [Learner] remembers.
type heldRide struct {
	id       event.ID
	revision int64
	stage    stage
	// observation is nil while the ride has no rate of tip.
	observation *observation
	example     *Example // while the ride is pending
	round       int      // that it was counted in
}

// stage is how far a ride has got in teaching.
type stage uint8

const (
	untaught stage = iota // it has never had a rate of tip
	pending               // it will be judged and counted when its round ends
	counted
	recalled // an earlier learner counted it
)

// heldRides is the latest rides, oldest first.
type heldRides struct {
	rides []*heldRide
	byID  map[event.ID]*heldRide
}

func (h *heldRides) add(ride *heldRide) {
	if len(h.rides) == windowRides {
		if oldest := h.rides[0]; h.byID[oldest.id] == oldest {
			delete(h.byID, oldest.id)
		}
		h.rides[0] = nil
		h.rides = h.rides[1:]
	}
	h.rides = append(h.rides, ride)
	if ride.id.Null() {
		return
	}
	if h.byID == nil {
		h.byID = map[event.ID]*heldRide{}
	}
	h.byID[ride.id] = ride
}

func (h *heldRides) observations() (all []*observation) {
	for _, ride := range h.rides {
		if ride.observation != nil {
			all = append(all, ride.observation)
		}
	}
	return all
}

// Learn takes a ride that has been scored already, and will never be revised.
func (l *Learner) Learn(e *Example) error { return l.Take(Lesson{Example: e}) }

// Take learns from a ride that has been scored already. It may change the version that serves.
//
// A ride is in the contest once, as it stands when its round ends. A later revision corrects the
// counts and the window. That of a ride which is no longer held is ignored, since it may have taught.
func (l *Learner) Take(lesson Lesson) error {
	ride := l.window.byID[lesson.ID]
	if ride == nil {
		ride = l.untaught.byID[lesson.ID]
	}
	switch {
	case ride == nil && lesson.Revises, ride != nil && lesson.Revision < ride.revision:
		return nil
	case ride == nil:
		ride = &heldRide{id: lesson.ID}
		if lesson.Example == nil {
			l.untaught.add(ride)
		}
	}
	ride.revision = lesson.Revision
	if ride.stage == untaught {
		l.admit(ride, lesson)
	} else {
		l.correct(ride, lesson.Example)
	}
	return l.teachIfDue()
}

// admit puts a ride in the window, once it has a rate of tip.
func (l *Learner) admit(ride *heldRide, lesson Lesson) {
	if lesson.Example == nil {
		return
	}
	delete(l.untaught.byID, ride.id)
	l.window.add(ride)
	ride.stage = recalled
	if !lesson.Recalled {
		ride.stage = pending
		l.pending = append(l.pending, ride)
	}
	l.correct(ride, lesson.Example)
}

// correct has a ride of the window stand for an example, or for none.
func (l *Learner) correct(ride *heldRide, e *Example) {
	before := ride.observation
	ride.observation = nil
	if e != nil {
		ride.observation = l.observe(e)
	}
	switch ride.stage {
	case pending:
		ride.example = e
		l.pendingCards += cardRidesIn(ride.observation) - cardRidesIn(before)
	case counted:
		for _, c := range l.contestants {
			c.recount(before, ride.observation, l.round()-ride.round)
		}
	}
}

func cardRidesIn(ride *observation) int {
	if ride != nil && ride.card {
		return 1
	}
	return 0
}

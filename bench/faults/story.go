//go:build linux

package main

import (
	"slices"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// story is all that was sent of one ride, and all that came of it.
type story struct {
	key    values
	halves [2]half

	predicted, settled int
	last               snapshot // as its last message shows it
	lastStamp          int64
	outputs            []digest
}

// half is one side of a story.
type half struct {
	first, last int64 // the times of its records, in milliseconds
	sent        int
	// distinct holds its first record and those that changed it, and final what they come to.
	distinct []values
	final    values

	duplicates, unmatched int
	givenUpAs             values
}

// add applies the rule for later records: one that is like an earlier one, or changes nothing, is a repeat.
func (h *half) add(record values, sentAt int64) {
	h.sent++
	h.last = sentAt
	if h.sent == 1 {
		h.first, h.distinct, h.final = sentAt, []values{record}, record
		return
	}
	changed := h.final.overlay(record)
	if changed != h.final && !slices.Contains(h.distinct, record) {
		h.distinct, h.final = append(h.distinct, record), changed
	}
}

func (h *half) changes() int { return max(len(h.distinct)-1, 0) }

// merged counts the records of a side that were neither joined nor rejected, and so settled or revised the ride.
func (s *story) merged(side int) int {
	h := &s.halves[side]
	return h.sent - h.duplicates - h.unmatched - s.predicted
}

// show holds the ride's next message to those before it.
func (s *story) show(p problems, m *message) {
	before, now := s.last, m.shown
	step := []any{s.key, m.feed, before, now}
	s.last, s.lastStamp = now, m.stamp
	s.outputs = append(s.outputs, m.digest)
	p.expect(!m.misnamed, "a message has the wrong id", step)
	if now.settled && m.feed != broker.Revised {
		s.settled++
	}
	if m.feed == broker.Predictions {
		s.predicted++
		p.expect(now.revision == 0, "a prediction is not revision 0", step)
		return
	}
	if s.predicted == 0 {
		p.expect(false, "a ride is settled or revised before its prediction", step)
		return
	}
	if m.feed == broker.Settled {
		p.expect(now.settled, "a settlement leaves its ride open", step)
		p.expect(now.revision == before.revision, "a settlement is not at its ride's revision", step)
		p.expect(now.score == before.score, "a settlement lacks the last score", step)
		return
	}
	p.expect(now.revision == before.revision+1, "a revision is skipped, repeated or out of order", step)
	p.expect(now.halves != before.halves, "a revision changes nothing", step)
	p.expect(now.settled == before.settled, "a revision settles or opens its ride", step)
	if before.settled {
		p.expect(now.score == before.score, "a settled ride's score changes", step)
	} else if now.fare()["fare_amount"] != before.fare()["fare_amount"] {
		p.expect(now.score != before.score, "an open ride with a new fare is not scored again", step)
	}
}

// check holds a ride to the batch join, unless an outage kept its halves more than a
// window apart. Even then each record must have one outcome.
func (s *story) check(p problems, window time.Duration) {
	p.expect(s.predicted <= 1, "a ride is predicted twice", s)
	p.expect(s.settled == s.predicted, "a ride does not settle once", s)
	for side, h := range s.halves {
		most := h.changes() * (s.predicted + h.unmatched)
		p.expect(s.merged(side) >= 0 && s.merged(side) <= most, "a record has no outcome, or two", s)
	}
	trip, fare := &s.halves[trips], &s.halves[fares]
	gaveUp := trip.unmatched+fare.unmatched > 0
	switch {
	case fare.sent == 0:
		s.checkLone(p, trip, window)
	case trip.sent == 0:
		s.checkLone(p, fare, window)
	case max(trip.first-fare.first, fare.first-trip.first) < window.Milliseconds():
		p.expect(s.predicted == 1, "a ride is lost", s)
		p.expect(s.predicted == 0 || !gaveUp, "a ride is both predicted and unmatched", s)
	}
	if s.predicted == 1 && !gaveUp {
		p.expect(s.last.halves == s.final(), "a ride's last message lacks its final values", s)
		p.expect(s.last.revision <= trip.changes()+fare.changes(), "a ride has more revisions than changes", s)
		s.checkRepeats(p, trip)
		s.checkRepeats(p, fare)
	}
}

func (s *story) final() [2]values { return [2]values{s.halves[trips].final, s.halves[fares].final} }

func (s *story) checkLone(p problems, h *half, window time.Duration) {
	p.expect(s.predicted == 0, "a lone half is predicted", s)
	if h.last-h.first < window.Milliseconds() {
		p.expect(h.unmatched == 1, "a lone half is not unmatched once", s)
		p.expect(h.givenUpAs == h.final, "a lone half's reject lacks its final values", s)
		s.checkRepeats(p, h)
	}
}

func (s *story) checkRepeats(p problems, h *half) {
	p.expect(h.duplicates == h.sent-len(h.distinct), "repeats and duplicates differ", s)
}

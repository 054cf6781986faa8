package inspect

import (
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// keyParts are the fields that make a record one with a key.
var keyParts = []string{"ride_id", "medallion", "hack_license"}

// likelyScope goes by the fields that a sample has.
func (s *sample) likelyScope() decode.Scope {
	onlyOfTrips := func(field string) bool { return s.has(field) && event.FareColumns.Index(field) < 0 }
	hasTrip := slices.ContainsFunc(decode.FieldNames(decode.OfTrips), onlyOfTrips)
	keyed := slices.ContainsFunc(keyParts, s.has)
	switch {
	case !keyed || hasTrip && s.has("fare_amount"):
		return decode.OfRides
	case s.has("fare_amount") || s.has("tip_amount") && !hasTrip:
		return decode.OfFares
	}
	return decode.OfTrips
}

// chooseSides says which halves each sample is read for, and drops the guesses of the other half.
func (in *Inspector) chooseSides(samples []*sample) {
	for _, s := range samples {
		if !s.known {
			s.scope = s.likelyScope()
		}
	}
	if len(samples) == 2 && samples[0].isTopic {
		pair(samples[0], samples[1])
	}
	// A file that has no other to join, and no key but a guess, is more likely to lack its fare.
	if only := samples[0]; len(samples) == 1 && !only.isTopic && !slices.ContainsFunc(keyParts, only.present.Has) {
		only.scope = decode.OfRides
	}
	for _, s := range samples {
		ours := decode.FieldNames(s.scope)
		s.guesses = slices.DeleteFunc(s.guesses, func(g Guess) bool { return !slices.Contains(ours, g.Field) })
		slices.SortFunc(s.guesses, func(a, b Guess) int { return slices.Index(ours, a.Field) - slices.Index(ours, b.Field) })
		if !s.isTopic || s.known {
			continue
		}
		for _, side := range s.sides() {
			if taken := in.File.Topics[side].Name; taken != "" {
				s.undrafted, s.guesses = true, nil
				s.note = "It is not in the pipeline file below, which reads " + side.String() + " from " + taken + "."
			}
		}
	}
}

// pair gives two topics a side each. Where their fields do not tell, the trips come first.
func pair(first, second *sample) {
	firstSide := event.Trips
	switch {
	case first.known && first.scope == decode.OfRides, second.known && second.scope == decode.OfRides:
		return
	case first.known:
		firstSide = event.Side(first.scope)
	case second.known:
		firstSide = event.Side(second.scope).Other()
	case first.scope != second.scope && (first.scope == decode.OfFares || second.scope == decode.OfTrips):
		firstSide = event.Fares
	}
	first.scope, second.scope = decode.ScopeOf(firstSide), decode.ScopeOf(firstSide.Other())
}

func (s *sample) sides() []event.Side {
	if s.scope == decode.OfRides {
		return event.Sides[:]
	}
	return []event.Side{event.Side(s.scope)}
}

// chooseKey returns a key that all the samples have, or nil if the present one will do or none would.
// It drops the guesses of a ride_id that is not part of the key.
func chooseKey(samples []*sample, present decode.JoinKey) (key decode.JoinKey) {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s *sample) bool { return len(s.names) == 0 || s.undrafted })
	inAll := func(fields ...string) bool {
		return !slices.ContainsFunc(samples, func(s *sample) bool {
			return slices.ContainsFunc(fields, func(field string) bool { return !s.has(field) })
		})
	}
	needsKey := slices.ContainsFunc(samples, func(s *sample) bool {
		return s.scope != decode.OfRides || s.has("medallion") || s.has("hack_license") || s.isTopic && s.has("ride_id")
	})
	switch {
	case len(present) > 0 || !needsKey || inAll(decode.UsualKey...):
	case inAll("ride_id"):
		key = decode.JoinKey{"ride_id"}
	case inAll("medallion", "pickup_datetime"):
		key = decode.JoinKey{"medallion", "pickup_datetime"}
	case inAll("hack_license", "pickup_datetime"):
		key = decode.JoinKey{"hack_license", "pickup_datetime"}
	}
	if !slices.Contains(key, "ride_id") && !slices.Contains(present, "ride_id") {
		for _, s := range samples {
			s.guesses = slices.DeleteFunc(s.guesses, func(g Guess) bool { return g.Field == "ride_id" })
		}
	}
	return key
}

//go:build linux

package main

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

// changingShare is the share of rides whose records follow one of the histories.
const changingShare = 0.08

// A version makes one record of a ride from the ride as it was generated.
type version func(*event.Ride)

// history lists, by side, the records that are sent of a ride, in order. Each either changes
// the ride or is a copy of an earlier one.
type history [2][]version

var histories = []history{
	// A fare is corrected: after its tip, before it, with it, and by a record that lacks it.
	ofFares(whole, corrected),
	ofFares(open, both(corrected, open), corrected),
	ofFares(open, corrected),
	ofFares(whole, both(corrected, open)),
	// A tip is adjusted, follows a default of 0, or comes alone.
	ofFares(open, whole, adjustedTip),
	ofFares(zeroTip, both(byCard, adjustedTip)),
	ofFares(open, onlyTip),
	ofFares(whole, both(adjustedTip, onlyTip)),
	// Cash has a null tip. A change of payment takes a ride into the accuracy, or out of it.
	ofFares(cashWithNoTip),
	ofFares(open, cashWithNoTip),
	ofFares(open, cashWithNoTip, byCard),
	ofFares(byCard, cashWithNoTip),
	// A trip is completed at drop-off.
	{{atPickup, whole}, {whole}},
	{{atPickup, whole}, {open, whole}},
	// A stale repeat must not undo a change.
	ofFares(whole, corrected, whole),
	ofFares(open, both(corrected, open), open, corrected),
	{{whole, recounted, whole}, {whole}},
	// Both halves change several times.
	{
		{atPickup, whole, recounted},
		{open, both(corrected, open), onlyTip, corrected, both(corrected, adjustedTip), corrected},
	},
}

func ofFares(fares ...version) history { return history{{whole}, fares} }

func both(first, second version) version {
	return func(r *event.Ride) {
		first(r)
		second(r)
	}
}

func whole(*event.Ride) {}

func open(r *event.Ride) {
	r.Fare.Payment = ""
	r.Fare.Tip = event.Money{}
	r.Fare.Total = event.Money{}
}

func corrected(r *event.Ride) {
	r.Fare.Amount.Cents += 2_50
	r.Fare.Total.Cents += 2_50
}

// adjustedTip adds enough to take the tip into another class, as a rule.
func adjustedTip(r *event.Ride) {
	r.Fare.Tip.Cents += 5_25
	r.Fare.Total.Cents += 5_25
}

func byCard(r *event.Ride) { r.Fare.Payment = event.Card }

func zeroTip(r *event.Ride) {
	r.Fare.Payment = event.Card
	r.Fare.Total.Cents -= r.Fare.Tip.Cents
	r.Fare.Tip = event.Cents(0)
}

func cashWithNoTip(r *event.Ride) {
	r.Fare.Payment = event.Cash
	r.Fare.Total.Cents -= r.Fare.Tip.Cents
	r.Fare.Tip = event.Money{}
}

func onlyTip(r *event.Ride) { r.Fare = event.Fare{Key: r.Fare.Key, Tip: r.Fare.Tip} }

func atPickup(r *event.Ride) {
	r.Trip = event.Trip{
		Key: r.Trip.Key, Vendor: r.Trip.Vendor, CabType: r.Trip.CabType,
		PickupLongitude: r.Trip.PickupLongitude, PickupLatitude: r.Trip.PickupLatitude,
	}
}

func recounted(r *event.Ride) {
	r.Trip.Passengers.Value++
	r.Trip.Miles = event.FloatOf(float64(int(r.Trip.Miles.Value) + 1))
}

// gaps are the most turns between two records of a history. The first keeps them in one batch.
// The last takes many seconds, and in a long run may outlast the wait for a tip.
var gaps = []int{1, 1, 300, 300, 5000, 5000, 20_000, 100_000}

// schedule holds the records that are due in later turns.
type schedule struct {
	rides int
	due   map[int][]broker.Record
}

// add schedules what is to be sent for one of the generator's events.
func (s *schedule) add(turn int, e synthetic.Event) {
	// A ride's events come in different turns, so what they must agree on follows from its id.
	id := e.Trip.ID()
	random := rand.New(rand.NewPCG(binary.LittleEndian.Uint64(id[:8]), binary.LittleEndian.Uint64(id[8:])))
	isWhole := e.Side == event.Trips || e.Fare.Tip.Valid
	if random.Float64() >= changingShare {
		// Three rides in four come with their tips, so their first fares are left out.
		if isWhole || random.IntN(4) == 0 {
			s.due[turn] = append(s.due[turn], e.Record())
		}
		return
	}
	if !isWhole {
		return
	}
	for _, edit := range histories[random.IntN(len(histories))][e.Side] {
		ride := *e.Ride
		edit(&ride)
		s.due[turn] = append(s.due[turn], synthetic.Event{Side: e.Side, Ride: &ride}.Record())
		turn += random.IntN(min(gaps[random.IntN(len(gaps))], s.rides/4+1))
	}
}

// take returns the records of a turn, and forgets them.
func (s *schedule) take(turn int) []broker.Record {
	defer delete(s.due, turn)
	return s.due[turn]
}

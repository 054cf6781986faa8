package ingest

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// keyMaker tells apart rides that their files do not. It sees rows in sorted order.
type keyMaker struct {
	first      item // of the run of rows with one id, source and set of halves
	occurrence int
	twoRides   bool // the id's trips have shown that it covers two
}

// complete numbers a row that has no key on from its twins, which are like it and came in earlier runs.
func (k *keyMaker) complete(it *item, row *Row, twins int) {
	k.twoRides = k.twoRides && it.id == k.first.id
	if it.id != k.first.id || it.source != k.first.source || it.halves != k.first.halves {
		k.first, k.occurrence = *it, 0
	}
	k.occurrence++

	key := &row.Trip.Key
	switch {
	case key.Routing() == "":
		decode.MakeUpKey(key, it.id, twins+k.occurrence)
		row.packed = [2]string{}
	case key.RideID != "":
	case k.occurrence == 2 && key.Pickup.Pass() == event.UnknownPass:
		// A cab can pick up at 01:30 twice on the night that the clocks go back.
		// Fares are often alike, so the trips say whether it did.
		if row.Holds[event.Trips] {
			k.twoRides = it.packed != k.first.packed
		}
		if k.twoRides {
			key.Pickup = key.Pickup.InPass(event.SecondPass)
			row.packed = [2]string{}
		}
	}
	row.Fare.Key = *key
}

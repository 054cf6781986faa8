package decode

import (
	"crypto/sha256"
	"strconv"

	"github.com/tipstream/tipstream/event"
)

// contentColumns are what the id of a ride without a key is made of. Lakes hold those ids, so this list
// never changes, whatever columns a ride gains: not its members, their tags or their order.
var contentColumns = event.Columns[event.Ride]{
	rideColumn("medallion").Tagged(1),
	rideColumn("hack_license").Tagged(2),
	rideColumn("pickup_datetime").Tagged(3),
	rideColumn("vendor_id").Tagged(4),
	rideColumn("rate_code").Tagged(5),
	rideColumn("store_and_fwd_flag").Tagged(6),
	rideColumn("dropoff_datetime").Tagged(7),
	rideColumn("passenger_count").Tagged(8),
	rideColumn("trip_time_in_secs").Tagged(9),
	rideColumn("trip_distance").Tagged(10),
	rideColumn("pickup_longitude").Tagged(11),
	rideColumn("pickup_latitude").Tagged(12),
	rideColumn("dropoff_longitude").Tagged(13),
	rideColumn("dropoff_latitude").Tagged(14),
	rideColumn("pickup_location_id").Tagged(15),
	rideColumn("dropoff_location_id").Tagged(16),
	rideColumn("cab_type").Tagged(17),
	rideColumn("trip_type").Tagged(18),
	rideColumn("payment_type").Tagged(19),
	rideColumn("fare_amount").Tagged(20),
	rideColumn("surcharge").Tagged(21),
	rideColumn("mta_tax").Tagged(22),
	rideColumn("tolls_amount").Tagged(23),
	rideColumn("improvement_surcharge").Tagged(24),
	rideColumn("congestion_surcharge").Tagged(25),
	rideColumn("airport_fee").Tagged(26),
	rideColumn("cbd_congestion_fee").Tagged(27),
	rideColumn("tip_amount").Tagged(28),
	rideColumn("total_amount").Tagged(29),
}

func rideColumn(name string) event.Column[event.Ride] { return event.RideColumns.Only(name)[0] }

// ContentKeys makes up keys for rides that have none. The zero value is ready to use.
type ContentKeys struct {
	buffer  []byte
	scratch event.Ride
}

// Of returns what stands in for the key of a ride that has none. It follows from the
// ride's values alone, so every format and every run gives the same.
func (c *ContentKeys) Of(ride event.Ride) event.ID {
	// Enrichment finds zones from coordinates, and our own output has them.
	if ride.Trip.PickupLongitude.Valid {
		ride.Trip.PickupLocationID, ride.Trip.DropoffLocationID = event.Int{}, event.Int{}
	}
	c.scratch = ride
	c.buffer = contentColumns.Pack(c.buffer[:0], &c.scratch)
	sum := sha256.Sum256(c.buffer)
	return event.ID(sum[:len(event.ID{})])
}

// MakeUpKey gives a ride a medallion and a licence that serve only to join its halves. Identical rows
// of a file are different rides, so they are numbered from 1.
func MakeUpKey(key *event.Key, content event.ID, occurrence int) {
	key.Medallion, key.HackLicense = event.MadeUpPrefix+content.String(), strconv.Itoa(occurrence)
}

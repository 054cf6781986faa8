package event

import (
	"slices"
	"time"
)

// Trip is the half of a ride that says where and when the cab went.
type Trip struct {
	Key
	Vendor            string
	RateCode          Int
	StoreAndForward   string // "Y" or "N"
	Dropoff           Time
	Passengers        Int
	Seconds           Int
	Miles             Float
	PickupLongitude   Float
	PickupLatitude    Float
	DropoffLongitude  Float
	DropoffLatitude   Float
	PickupLocationID  Int
	DropoffLocationID Int
	CabType           string
	TripType          Int

	Attributes Attributes
	// Unreadable names, between spaces, the optional codes that came with a value that is none of theirs.
	Unreadable string
}

// Fare is the half of a ride that says what it cost. A live fare has no Tip;
// the same fare sent again with one, or only its key and the tip, settles the ride.
type Fare struct {
	Key
	Vendor               string
	Payment              string
	Amount               Money // required, unless the fare only brings a tip
	Surcharge            Money
	MTATax               Money
	Tolls                Money
	ImprovementSurcharge Money
	CongestionSurcharge  Money
	AirportFee           Money
	CBDCongestionFee     Money
	Tip                  Money
	Total                Money

	Attributes Attributes
}

var keyColumns = Columns[Key]{
	required("medallion", func(k *Key) Value { return (*Text)(&k.Medallion) }).Tagged(1),
	required("hack_license", func(k *Key) Value { return (*Text)(&k.HackLicense) }).Tagged(2),
	required("pickup_datetime", func(k *Key) Value { return &k.Pickup }).Tagged(3),
}

// TripColumns lists the fields of a trip.
var TripColumns = slices.Concat(usualTripColumns, Columns[Trip]{
	sparse("ride_id", func(t *Trip) Value { return (*Text)(&t.RideID) }).Tagged(19),
	sparse("attributes", func(t *Trip) Value { return &t.Attributes }).Tagged(20),
	sparse("unreadable", func(t *Trip) Value { return (*Text)(&t.Unreadable) }).Tagged(21),
})

var usualTripColumns = slices.Concat(lift(keyColumns, func(t *Trip) *Key { return &t.Key }), Columns[Trip]{
	code("vendor_id", vendors, func(t *Trip) Value { return (*Text)(&t.Vendor) }).Tagged(4),
	NewColumn("rate_code", func(t *Trip) Value { return &t.RateCode }).Tagged(5),
	code("store_and_fwd_flag", yesOrNo, func(t *Trip) Value { return (*Text)(&t.StoreAndForward) }).Tagged(6),
	NewColumn("dropoff_datetime", func(t *Trip) Value { return &t.Dropoff }).Tagged(7),
	NewColumn("passenger_count", func(t *Trip) Value { return &t.Passengers }).Tagged(8),
	NewColumn("trip_time_in_secs", func(t *Trip) Value { return &t.Seconds }).Tagged(9),
	NewColumn("trip_distance", func(t *Trip) Value { return &t.Miles }).Tagged(10),
	NewColumn("pickup_longitude", func(t *Trip) Value { return &t.PickupLongitude }).Tagged(11),
	NewColumn("pickup_latitude", func(t *Trip) Value { return &t.PickupLatitude }).Tagged(12),
	NewColumn("dropoff_longitude", func(t *Trip) Value { return &t.DropoffLongitude }).Tagged(13),
	NewColumn("dropoff_latitude", func(t *Trip) Value { return &t.DropoffLatitude }).Tagged(14),
	NewColumn("pickup_location_id", func(t *Trip) Value { return &t.PickupLocationID }).Tagged(15),
	NewColumn("dropoff_location_id", func(t *Trip) Value { return &t.DropoffLocationID }).Tagged(16),
	code("cab_type", cabTypes, func(t *Trip) Value { return (*Text)(&t.CabType) }).Tagged(17),
	NewColumn("trip_type", func(t *Trip) Value { return &t.TripType }).Tagged(18),
})

// FareColumns lists the fields of a fare.
var FareColumns = slices.Concat(lift(keyColumns, func(f *Fare) *Key { return &f.Key }), Columns[Fare]{
	code("vendor_id", vendors, func(f *Fare) Value { return (*Text)(&f.Vendor) }).Tagged(4),
}, chargeColumns, Columns[Fare]{
	sparse("ride_id", func(f *Fare) Value { return (*Text)(&f.RideID) }).Tagged(16),
	sparse("attributes", func(f *Fare) Value { return &f.Attributes }).Tagged(17),
})

// chargeColumns are the fields that a fare does not share with its trip.
var chargeColumns = Columns[Fare]{
	code("payment_type", payments, func(f *Fare) Value { return (*Text)(&f.Payment) }).Tagged(5),
	required("fare_amount", func(f *Fare) Value { return &f.Amount }).Tagged(6),
	NewColumn("surcharge", func(f *Fare) Value { return &f.Surcharge }).Tagged(7),
	NewColumn("mta_tax", func(f *Fare) Value { return &f.MTATax }).Tagged(8),
	NewColumn("tolls_amount", func(f *Fare) Value { return &f.Tolls }).Tagged(9),
	NewColumn("improvement_surcharge", func(f *Fare) Value { return &f.ImprovementSurcharge }).Tagged(10),
	NewColumn("congestion_surcharge", func(f *Fare) Value { return &f.CongestionSurcharge }).Tagged(11),
	NewColumn("airport_fee", func(f *Fare) Value { return &f.AirportFee }).Tagged(12),
	NewColumn("cbd_congestion_fee", func(f *Fare) Value { return &f.CBDCongestionFee }).Tagged(13),
	NewColumn("tip_amount", func(f *Fare) Value { return &f.Tip }).Tagged(14),
	NewColumn("total_amount", func(f *Fare) Value { return &f.Total }).Tagged(15),
}

// Duration returns how long the trip took: by its two times if it has both, or
// else by its meter.
func (t *Trip) Duration() (duration time.Duration, known bool) {
	if t.Dropoff.Null() || t.Pickup.Null() {
		return time.Duration(min(max(t.Seconds.Value, -longest), longest)) * time.Second, t.Seconds.Valid
	}
	return t.Dropoff.Sub(t.Pickup), true
}

// LikelyCabType guesses the colour of a cab: only green ones report a trip type. Other cities have neither.
func (t *Trip) LikelyCabType() string {
	if !inNewYork {
		return ""
	}
	if t.TripType.Valid {
		return "green"
	}
	return "yellow"
}

// MarshalJSON returns the trip as it travels on Kafka.
func (t Trip) MarshalJSON() ([]byte, error) { return TripColumns.AppendSparseJSON(nil, &t), nil }

// UnmarshalJSON reads a trip as it travels on Kafka.
func (t *Trip) UnmarshalJSON(data []byte) error {
	if err := TripColumns.parseJSON(data, t); err != nil {
		return err
	}
	return t.Check()
}

// Check names the first field that the trip needs and lacks.
func (t *Trip) Check() error {
	if t.RideID != "" && t.Pickup.Null() {
		return MissingError("pickup_datetime")
	}
	return t.checkKey()
}

func (k *Key) checkKey() error {
	if k.RideID != "" {
		return nil
	}
	return keyColumns.Check(k)
}

// MarshalJSON returns the fare as it travels on Kafka.
func (f Fare) MarshalJSON() ([]byte, error) { return FareColumns.AppendSparseJSON(nil, &f), nil }

// UnmarshalJSON reads a fare as it travels on Kafka.
func (f *Fare) UnmarshalJSON(data []byte) error {
	if err := FareColumns.parseJSON(data, f); err != nil {
		return err
	}
	return f.Check()
}

// Check names the first field that the fare needs and lacks.
func (f *Fare) Check() error {
	if err := f.checkKey(); err != nil || f.Amount.Valid || f.OnlySettles() {
		return err
	}
	return MissingError("fare_amount")
}

// OnlySettles reports whether the fare brings no charge, but a tip or a payment that records none.
// One that has other charges but no amount is more likely to have misnamed it.
func (f *Fare) OnlySettles() bool {
	settlement := Fare{Key: f.Key, Vendor: f.Vendor, Payment: f.Payment, Tip: f.Tip, Attributes: f.Attributes}
	if f.Tip.Valid {
		settlement.Total = f.Total
	}
	return *f == settlement && (f.Tip.Valid || f.RecordsNoTip())
}

// ParseKey checks the JSON of a trip or a fare in our own shape, and returns its key.
func ParseKey(side Side, data []byte) (Key, error) {
	if side == Trips {
		var trip Trip
		err := trip.UnmarshalJSON(data)
		return trip.Key, err
	}
	var fare Fare
	err := fare.UnmarshalJSON(data)
	return fare.Key, err
}

package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// Feature is one number that a model may know of a ride.
type Feature struct {
	Name string
	// Categorical is set if its values are names, not quantities. Labels, if not
	// nil, holds the name of each.
	Categorical bool
	Labels      []string

	optional bool // is left out unless asked for
	era      bool // tells apart times or fleets whose habits differ
	gap      gap
	of       func(*event.Prediction) float64
}

// gap names features that live rides may lack together. Training leaves each
// such set out of some rides, so that the model knows what to do without it.
type gap int

const (
	never gap = iota
	noCharges
	noVendor
	noPassengers
	noRate
	noZones
	noCoordinates
	noDistance
	noTimes
	noWeather
	gaps
)

// drawGaps chooses the sets to leave out of one ride, each with some chance.
func drawGaps(random *rand.Rand, chance float64) (hidden [gaps]bool) {
	for g := never + 1; g < gaps; g++ {
		hidden[g] = random.Float64() < chance
	}
	return hidden
}

type ride = event.Prediction

var (
	vendors  = []string{1: "CMT", 2: "VTS", 3: "DDS", 6: "MYLE", 7: "HELIX"}
	payments = []string{event.Flex, event.Card, event.Cash, event.NoCharge, event.Dispute, event.Unknown, event.Void}
	cabTypes = []string{"yellow", "green"}
)

// Features lists all that a model may know. It serves training, export and the
// stream alike, and holds only what is known when the meter stops: nothing here
// may read a fare's Tip or Total.
var Features = [...]Feature{
	amountBeforeTip: {Name: "amount_before_tip", of: func(r *ride) float64 { return r.BeforeTip().Dollars() }},
	paymentType:     {Name: "payment_type", Categorical: true, Labels: payments, optional: true, of: func(r *ride) float64 { return code(payments, r.Fare.Payment) }},

	{Name: "fare_amount", of: func(r *ride) float64 { return r.Fare.Amount.Dollars() }},
	{Name: "surcharge", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.Surcharge) }},
	{Name: "mta_tax", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.MTATax) }},
	{Name: "tolls_amount", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.Tolls) }},
	{Name: "improvement_surcharge", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.ImprovementSurcharge) }},
	{Name: "congestion_surcharge", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.CongestionSurcharge) }},
	{Name: "airport_fee", gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.AirportFee) }},
	{Name: "cbd_congestion_fee", optional: true, gap: noCharges, of: func(r *ride) float64 { return dollars(r.Fare.CBDCongestionFee) }},
	// Meters offer percentages of some charges and not of others.
	{Name: "fare_share", gap: noCharges, of: func(r *ride) float64 { return share(r, r.Fare.Amount) }},
	{Name: "surcharge_share", gap: noCharges, of: func(r *ride) float64 { return share(r, r.Fare.Surcharge) }},
	{Name: "trip_distance", gap: noDistance, of: func(r *ride) float64 { return float(r.Trip.Miles) }},
	{Name: "duration_seconds", gap: noTimes, of: func(r *ride) float64 { return whole(r.Seconds) }},
	{Name: "speed_mph", gap: noTimes, of: func(r *ride) float64 { return float(r.MilesAnHour) }},
	{Name: "passenger_count", gap: noPassengers, of: func(r *ride) float64 { return whole(r.Trip.Passengers) }},
	{Name: "pickup_hour", of: func(r *ride) float64 { return whole(r.From.Hour) }},
	{Name: "pickup_weekday", of: func(r *ride) float64 { return whole(r.From.Weekday) }},
	{Name: "vendor_id", Categorical: true, Labels: vendors, gap: noVendor, of: func(r *ride) float64 { return code(vendors, r.Trip.Vendor) }},
	{Name: "rate_code", Categorical: true, gap: noRate, of: func(r *ride) float64 { return category(r.Trip.RateCode) }},
	{
		Name: "cab_type", Categorical: true, Labels: cabTypes, era: true,
		of: func(r *ride) float64 { return code(cabTypes, r.Trip.CabType) },
	},
	{Name: "pickup_location_id", Categorical: true, gap: noZones, of: func(r *ride) float64 { return category(r.Trip.PickupLocationID) }},
	{Name: "dropoff_location_id", Categorical: true, gap: noZones, of: func(r *ride) float64 { return category(r.Trip.DropoffLocationID) }},
	{Name: "pickup_longitude", gap: noCoordinates, of: func(r *ride) float64 { return degrees(r.Trip.PickupLongitude) }},
	{Name: "pickup_latitude", gap: noCoordinates, of: func(r *ride) float64 { return degrees(r.Trip.PickupLatitude) }},
	{Name: "dropoff_longitude", gap: noCoordinates, of: func(r *ride) float64 { return degrees(r.Trip.DropoffLongitude) }},
	{Name: "dropoff_latitude", gap: noCoordinates, of: func(r *ride) float64 { return degrees(r.Trip.DropoffLatitude) }},

	// In less than a year of rides, the weather mostly names the day.
	{Name: "precipitation", optional: true, gap: noWeather, of: func(r *ride) float64 { return float(r.Weather.Precipitation) }},
	{Name: "snowfall", optional: true, gap: noWeather, of: func(r *ride) float64 { return float(r.Weather.Snowfall) }},
	{Name: "max_temperature", optional: true, gap: noWeather, of: func(r *ride) float64 { return float(r.Weather.MaxTemperature) }},

	// Only a forest has it by default: a straight line would carry a trend too far.
	{Name: "calendar_year", optional: true, era: true, of: yearAndMonth},
}

// Places in [Features]. A test holds them to their names.
const (
	amountBeforeTip  = 0
	paymentType      = 1
	fareAmount       = 2 // the first of the charges
	surcharge        = 3
	cbdCongestionFee = 9 // the last of them
	fareShare        = 10
	surchargeShare   = 11
	cabType          = 20
	calendarYear     = 30
)

var cardCode, greenCode = code(payments, event.Card), code(cabTypes, "green")

// usualPlaces returns the features that a kind of model has by default.
func usualPlaces(kind Kind) (places []int) {
	for place, f := range Features {
		if !f.optional || place == calendarYear && kind == Counting {
			places = append(places, place)
		}
	}
	return places
}

// Vector holds each of the [Features] of a ride. NaN means missing.
type Vector [len(Features)]float64

// Fill sets the vector from a ride that has been enriched.
func (v *Vector) Fill(r *event.Prediction) {
	for i := range Features {
		v[i] = Features[i].of(r)
	}
}

// categories bounds the values of a categorical feature.
const categories = 1024

func dollars(m event.Money) float64 { return knownIf(m.Valid, m.Dollars()) }
func float(f event.Float) float64   { return knownIf(f.Valid, f.Value) }
func whole(i event.Int) float64     { return knownIf(i.Valid, float64(i.Value)) }
func degrees(f event.Float) float64 { return knownIf(f.Value != 0, f.Value) }

// share returns a charge over the amount before tip, if the fare lists its charges.
func share(r *ride, charge event.Money) float64 {
	whole := r.BeforeTip().Cents
	return knownIf(whole > 0 && (r.Fare.Surcharge.Valid || r.Fare.MTATax.Valid), float64(charge.Cents)/float64(whole))
}

// yearAndMonth returns the month of the pickup as a year and twelfths.
func yearAndMonth(r *ride) float64 {
	return knownIf(r.From.Year.Valid, float64(r.From.Year.Value)+float64(r.From.Month.Value-1)/12)
}

func category(i event.Int) float64 {
	return knownIf(i.Valid && i.Value >= 0 && i.Value < categories, float64(i.Value))
}

func code(labels []string, label string) float64 {
	i := slices.Index(labels, label)
	return knownIf(i >= 0 && label != "", float64(i))
}

func knownIf(known bool, value float64) float64 {
	if !known {
		return math.NaN()
	}
	return value
}

// Label returns a value as a person would name it.
func (f *Feature) Label(value float64) string {
	if i := int(value); f.Labels != nil && i >= 0 && i < len(f.Labels) {
		return f.Labels[i]
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// answers are the columns that would give the tip away.
var answers = []string{"tip_amount", "total_amount", "tipped", "tip_class", "tip_rate"}

// placesOf finds features by name.
func placesOf(names []string) ([]int, error) {
	places := make([]int, len(names))
	for i, name := range names {
		places[i] = slices.IndexFunc(Features[:], func(f Feature) bool { return f.Name == name })
		switch {
		case slices.Contains(answers, name):
			return nil, fmt.Errorf("%s cannot be a feature: it is not known until the tip is", name)
		case places[i] < 0:
			var all []string
			for _, f := range Features {
				all = append(all, f.Name)
			}
			return nil, fmt.Errorf("there is no feature %q: choose from %s", name, strings.Join(all, ", "))
		}
	}
	return places, nil
}

func namesOf(places []int) (names []string) {
	for _, place := range places {
		names = append(names, Features[place].Name)
	}
	return names
}

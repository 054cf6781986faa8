package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/tipstream/tipstream/event"
)

type ride = event.Prediction

// Catalogue declares every report. A report may read a ride's halves, the
// enrichment that needs no reference data, and the zone of its pickup: that is
// what is kept of a ride for as long as it may change.
//
// Checkpoints hold a report's sums by its name. To change what one adds up, give
// it a new name.
var Catalogue = []*Report{
	{
		Name: "medallions-by-month", About: "Trips and distinct cabs in each month",
		tripsOnly: true,
		by:        []key{year, month}, detail: &medallion, bound: manyRows,
		columns: []measure{trips, distinct("medallions")},
	},
	{
		Name: "busy-medallions", About: "Cabs with more trips than a minimum",
		tripsOnly: true,
		where:     func(r *ride) bool { return r.Trip.Medallion != "" }, by: []key{medallion},
		columns: []measure{trips}, order: []string{"-trips"}, Min: 100,
	},
	{
		Name: Quality, About: "Faults in each vendor's data",
		tripsOnly: true,
		by:        []key{vendor}, detail: &medallion,
		columns: []measure{
			trips, distinct("medallions"),
			countIf("invalid_longitude", func(r *ride) bool { return math.Abs(r.Trip.PickupLongitude.Value) > 90 }),
			countIf("zero_coordinates", func(r *ride) bool { return slices.Contains(r.Flags, "zero_coordinates") }),
			countIf("missing_medallion", func(*ride) bool { return false }), // see AddMissingMedallions
		},
	},
	{
		Name: "tipped", About: "Trips with and without a recorded tip",
		where: hasTip, by: []key{integer("tipped", func(r *ride) event.Int { return event.IntOf(min(r.TipClass.Value, 1)) })},
		columns: []measure{trips},
	},
	{
		Name: "tip-classes", About: "Trips in each class of tip",
		where: hasTip, by: []key{integer("tip_class", func(r *ride) event.Int { return r.TipClass })},
		columns: []measure{trips},
	},
	{
		Name: "distance-by-vendor", About: "Miles a trip, with exact quartiles",
		tripsOnly: true,
		by:        []key{vendor}, detail: new(number("miles", func(r *ride) event.Float { return r.Trip.Miles })),
		columns: []measure{
			trips, quantile("min", 0), quantile("max", 1), mean("mean", miles),
			quantile("p25", 0.25), quantile("p50", 0.5), quantile("p75", 0.75),
		},
	},
	{
		Name: "tips-by-passengers", About: "Tips by the number of passengers, leaving out zero longitudes",
		where: func(r *ride) bool { return !isZero(r.Trip.PickupLongitude) && !isZero(r.Trip.DropoffLongitude) }, by: []key{passengers},
		columns: []measure{
			trips, mean("mean_tip", tip), variance("var_tip", tip),
			countIf("tipped", func(r *ride) bool { return r.Tipped.Value }), mean("share_tipped", tipped),
		},
	},
	{
		Name: "vendor-totals", About: "Passengers, minutes, miles and takings of each vendor",
		by:      []key{vendor},
		columns: []measure{sum("passengers", passengerCount), sum("minutes", minutes), sum("miles", miles), sum("total_amount", total)},
	},
	{
		Name: "trips-by-cab-type", About: "Trips of yellow and green cabs",
		tripsOnly: true,
		by:        []key{text("cab_type", func(r *ride) string { return r.Trip.CabType })}, columns: []measure{trips},
	},
	{
		Name: "total-by-passengers", About: "The mean total by the number of passengers",
		by: []key{passengers}, columns: []measure{mean("mean_total", total)},
	},
	{
		Name: "trips-by-passengers-year", About: "Trips by the number of passengers and year",
		tripsOnly: true,
		by:        []key{passengers, year}, columns: []measure{trips},
	},
	{
		Name: "trips-by-passengers-year-distance", About: "Trips by the number of passengers, year and whole miles",
		tripsOnly: true,
		by: []key{passengers, year, integer("miles", func(r *ride) event.Int {
			return event.Int{Value: int64(math.Round(r.Trip.Miles.Value)), Valid: r.Trip.Miles.Valid}
		})},
		columns: []measure{trips}, order: []string{"year", "-trips"},
	},
	{
		Name: Hourly, About: "Totals and card tips by pickup hour and borough",
		by:      []key{hour("hour", func(r *ride) event.Time { return r.Trip.Pickup }), borough},
		columns: tipping, published: true, bound: manyRows,
	},
	{
		Name: "zones", About: "Totals and card tips by pickup zone",
		by: []key{
			integer("location_id", func(r *ride) event.Int { return r.Trip.PickupLocationID }),
			borough, text("zone", func(r *ride) string { return r.From.Zone.Name }),
		},
		columns: tipping,
	},
	{
		Name: "grid", About: "Totals and card tips by pickup cell, of about 500 metres",
		where: func(r *ride) bool {
			return math.Abs(r.Trip.PickupLongitude.Value+73.975) < 0.325 && math.Abs(r.Trip.PickupLatitude.Value-40.7) < 0.25
		},
		by: []key{
			number("longitude", func(r *ride) event.Float { return cell(r.Trip.PickupLongitude) }),
			number("latitude", func(r *ride) event.Float { return cell(r.Trip.PickupLatitude) }),
		},
		columns: tipping,
	},
}

// cell rounds a coordinate to the middle of its cell.
func cell(degrees event.Float) event.Float { return event.FloatOf(math.Round(degrees.Value*200) / 200) }

// Hourly names the report whose rows are also published as they change.
const Hourly = "hourly"

// Quality names the report that also counts rows which never became rides.
const Quality = "quality-by-vendor"

var (
	year       = integer("year", func(r *ride) event.Int { return r.From.Year })
	month      = integer("month", func(r *ride) event.Int { return r.From.Month })
	passengers = integer("passenger_count", func(r *ride) event.Int { return r.Trip.Passengers })
	medallion  = text("medallion", func(r *ride) string { return r.Trip.Medallion })
	vendor     = text("vendor_id", func(r *ride) string { return r.Trip.Vendor })
	borough    = text("borough", func(r *ride) string { return r.From.Zone.Borough })
)

// Amounts are whole numbers, so that their sums do not depend on order.
var (
	passengerCount = amount{1, func(r *ride) (int64, bool) { return r.Trip.Passengers.Value, r.Trip.Passengers.Valid }}
	tipped         = amount{1, func(r *ride) (int64, bool) { return min(r.TipClass.Value, 1), hasTip(r) }}
	miles          = amount{1e6, func(r *ride) (int64, bool) { return int64(math.Round(r.Trip.Miles.Value * 1e6)), r.Trip.Miles.Valid }}
	minutes        = amount{60, func(r *ride) (int64, bool) {
		seconds := cmp.Or(r.Trip.Seconds, r.Seconds) // by the meter, if it says
		return seconds.Value, seconds.Valid
	}}
	fare       = money(func(r *ride) event.Money { return r.Fare.Amount })
	tip        = money(func(r *ride) event.Money { return r.Fare.Tip })
	total      = money(func(r *ride) event.Money { return r.Fare.Total })
	cardTip    = amount{100, func(r *ride) (int64, bool) { return r.Fare.Tip.Cents, hasCardTip(r) }}
	cardAmount = amount{100, func(r *ride) (int64, bool) { return r.BeforeTip().Cents, hasCardTip(r) }}
)

// tipping gives tips on card rides only, because cash tips are not recorded.
var tipping = []measure{
	trips, sum("fare_amount", fare), countIf("card_trips", hasCardTip),
	sum("card_amount", cardAmount), sum("card_tips", cardTip), ratio("tip_rate", cardTip, cardAmount),
}

func hasTip(r *ride) bool       { return r.Fare.Tip.Valid }
func hasCardTip(r *ride) bool   { return r.Fare.Tip.Valid && r.Fare.Payment == event.Card }
func isZero(f event.Float) bool { return f.Valid && f.Value == 0 }

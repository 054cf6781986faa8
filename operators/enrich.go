package operators

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
)

// Enrich adds to a ride all that is known of it before it is scored. It runs
// when the ride joins, and again whenever a later record has changed it.
func Enrich(p *event.Prediction, reference *atlas.Atlas) {
	var flags event.Flags
	for _, oddity := range oddities {
		if oddity.holds(&p.Trip, &p.Fare) {
			flags = append(flags, oddity.flag)
		}
	}
	flags = append(flags, unreadableCodes(&p.Trip)...)
	p.Flags = flags
	addShared(&p.Trip, &p.Fare)
	p.Trip.CabType = cmp.Or(p.Trip.CabType, p.Trip.LikelyCabType())
	if strings.HasPrefix(p.Trip.Medallion, event.MadeUpPrefix) {
		p.Trip.Medallion, p.Trip.HackLicense = "", ""
	}
	p.AmountBeforeTip = p.BeforeTip()
	p.AmountBeforeTip.Valid = math.Abs(p.AmountBeforeTip.Dollars()) < event.MaxNumber // or no reader would take it
	p.Synthetic = event.BoolOf(p.Trip.Synthetic())
	if tip := p.Fare.Tip; tip.Valid {
		p.Tipped, p.TipClass = event.BoolOf(tip.Cents > 0), event.IntOf(int64(event.TipClass(tip)))
	}
	p.VendorDescription, p.PaymentDescription = vendors[p.Trip.Vendor], payments[p.Fare.Payment]
	if event.InNewYork() {
		p.RateDescription = rates[p.Trip.RateCode.Value]
	}
	addTimes(p)
	reference.Locate(p)
	if reference.Derive != nil {
		reference.Derive(p)
	}
}

// addShared gives a trip what either half may bring.
func addShared(trip *event.Trip, fare *event.Fare) {
	trip.Vendor = cmp.Or(trip.Vendor, fare.Vendor)
	trip.Medallion = cmp.Or(trip.Medallion, fare.Medallion)
	trip.HackLicense = cmp.Or(trip.HackLicense, fare.HackLicense)
	trip.Attributes, fare.Attributes = trip.Attributes.With(fare.Attributes), ""
}

// unreadableCodes flags the codes that came with a bad value, unless a later record has mended them.
func unreadableCodes(trip *event.Trip) (flags []string) {
	for name := range strings.FieldsSeq(trip.Unreadable) {
		if i := event.TripColumns.Index(name); i >= 0 && event.TripColumns[i].Field(trip).Null() {
			flags = append(flags, "bad_"+name)
		}
	}
	return flags
}

func addTimes(p *event.Prediction) {
	setCalendar(&p.From, p.Trip.Pickup)
	setCalendar(&p.To, p.Trip.Dropoff)
	duration, known := p.Trip.Duration()
	p.Seconds = event.Int{Value: int64(duration.Seconds()), Valid: known}
	if duration > 0 && p.Trip.Miles.Valid {
		speed := math.Round(p.Trip.Miles.Value/duration.Hours()*100) / 100
		p.MilesAnHour = event.Float{Value: speed, Valid: math.Abs(speed) < event.MaxNumber}
	}
}

func setCalendar(end *event.End, t event.Time) {
	if t.Null() {
		return
	}
	clock := t.Clock()
	year, month, day := clock.Date()
	end.Year, end.Month, end.Day = event.IntOf(int64(year)), event.IntOf(int64(month)), event.IntOf(int64(day))
	end.Weekday, end.Hour = event.IntOf(int64(clock.Weekday()+6)%7+1), event.IntOf(int64(clock.Hour()))
}

var (
	vendors = map[string]string{
		"CMT": "Creative Mobile Technologies", "VTS": "VeriFone", "DDS": "Digital Dispatch Systems",
		"MYLE": "Myle Technologies", "HELIX": "Helix",
	}
	payments = map[string]string{
		event.Flex: "Flex fare", event.Card: "Credit card", event.Cash: "Cash", event.NoCharge: "No charge",
		event.Dispute: "Dispute", event.Unknown: "Unknown", event.Void: "Voided trip",
	}
	rates = map[int64]string{
		1: "Standard rate", 2: "JFK", 3: "Newark", 4: "Nassau or Westchester", 5: "Negotiated fare", 6: "Group ride", 99: "Unknown",
	}
)

const vendorMismatch = "vendor_mismatch"

// oddities are readable values that a real ride is unlikely to have.
var oddities = []struct {
	flag  string
	holds func(*event.Trip, *event.Fare) bool
}{
	{"zero_coordinates", func(t *event.Trip, _ *event.Fare) bool {
		return slices.Contains([]event.Float{t.PickupLongitude, t.PickupLatitude, t.DropoffLongitude, t.DropoffLatitude}, event.FloatOf(0))
	}},
	{"far_coordinates", func(t *event.Trip, _ *event.Fare) bool {
		far := func(f event.Float, low, high float64) bool { return f.Value != 0 && (f.Value < low || f.Value > high) }
		return event.InNewYork() && (far(t.PickupLongitude, -76, -72) || far(t.PickupLatitude, 39.5, 42) ||
			far(t.DropoffLongitude, -76, -72) || far(t.DropoffLatitude, 39.5, 42))
	}},
	{"odd_passenger_count", func(t *event.Trip, _ *event.Fare) bool {
		return t.Passengers.Valid && (t.Passengers.Value < 1 || t.Passengers.Value > 9)
	}},
	{"odd_distance", func(t *event.Trip, _ *event.Fare) bool {
		return t.Miles.Valid && (t.Miles.Value <= 0 || t.Miles.Value > 200)
	}},
	{"odd_duration", func(t *event.Trip, _ *event.Fare) bool {
		duration, known := t.Duration()
		return known && (duration <= 0 || duration > 12*time.Hour)
	}},
	{"unknown_rate_code", func(t *event.Trip, _ *event.Fare) bool {
		return event.InNewYork() && t.RateCode.Valid && (t.RateCode.Value < 1 || t.RateCode.Value > 6)
	}},
	{"negative_fare", func(_ *event.Trip, f *event.Fare) bool { return f.Amount.Cents < 0 }},
	{"odd_fare", func(_ *event.Trip, f *event.Fare) bool { return f.Amount.Cents == 0 || f.Amount.Cents > 1000_00 }},
	{"negative_tip", func(_ *event.Trip, f *event.Fare) bool { return f.Tip.Cents < 0 }},
	{vendorMismatch, func(t *event.Trip, f *event.Fare) bool {
		return t.Vendor != f.Vendor && t.Vendor != "" && f.Vendor != ""
	}},
}

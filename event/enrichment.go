package event

import "slices"

// Enrichment is what can be worked out from a ride, or looked up about it.
type Enrichment struct {
	VendorDescription  string
	RateDescription    string
	PaymentDescription string
	Seconds            Int   // from pickup to drop-off
	MilesAnHour        Float // null if no time passed
	From, To           End
	Weather            Weather // of the day of the pickup
}

// End is the time and the place of a pickup or a drop-off.
type End struct {
	Year, Month, Day, Hour Int
	Weekday                Int // 1 for Monday to 7 for Sunday
	Zone                   Zone
	Tract                  Tract
}

// Zone is one of TLC's taxi zones.
type Zone struct{ Borough, Name, ServiceZone string }

// Tract is a tract of the 2010 census, as the Department of City Planning
// describes it.
type Tract struct {
	Label, BoroughCode, Borough, Code, BoroughAndCode string
	DevelopmentEligibility                            string
	NeighbourhoodCode, Neighbourhood, PUMA            string
}

// Weather is a day in Central Park, in inches, °F and miles an hour.
type Weather struct{ Precipitation, SnowDepth, Snowfall, MaxTemperature, MinTemperature, Wind Float }

// ZoneColumns lists the fields of a zone.
var ZoneColumns = Columns[Zone]{
	NewColumn("borough", func(z *Zone) Value { return (*Text)(&z.Borough) }).Tagged(1),
	NewColumn("zone", func(z *Zone) Value { return (*Text)(&z.Name) }).Tagged(2),
	NewColumn("service_zone", func(z *Zone) Value { return (*Text)(&z.ServiceZone) }).Tagged(3),
}

// TractColumns lists the fields of a tract, under their publisher's names.
var TractColumns = Columns[Tract]{
	NewColumn("ctlabel", func(t *Tract) Value { return (*Text)(&t.Label) }),
	NewColumn("borocode", func(t *Tract) Value { return (*Text)(&t.BoroughCode) }),
	NewColumn("boroname", func(t *Tract) Value { return (*Text)(&t.Borough) }),
	NewColumn("ct2010", func(t *Tract) Value { return (*Text)(&t.Code) }),
	NewColumn("boroct2010", func(t *Tract) Value { return (*Text)(&t.BoroughAndCode) }),
	NewColumn("cdeligibil", func(t *Tract) Value { return (*Text)(&t.DevelopmentEligibility) }),
	NewColumn("ntacode", func(t *Tract) Value { return (*Text)(&t.NeighbourhoodCode) }),
	NewColumn("ntaname", func(t *Tract) Value { return (*Text)(&t.Neighbourhood) }),
	NewColumn("puma", func(t *Tract) Value { return (*Text)(&t.PUMA) }),
}

// WeatherColumns lists the fields of a day's weather.
var WeatherColumns = Columns[Weather]{
	NewColumn("precipitation", func(w *Weather) Value { return &w.Precipitation }),
	NewColumn("snow_depth", func(w *Weather) Value { return &w.SnowDepth }),
	NewColumn("snowfall", func(w *Weather) Value { return &w.Snowfall }),
	NewColumn("max_temperature", func(w *Weather) Value { return &w.MaxTemperature }),
	NewColumn("min_temperature", func(w *Weather) Value { return &w.MinTemperature }),
	NewColumn("average_wind_speed", func(w *Weather) Value { return &w.Wind }),
}

var endColumns = slices.Concat(
	Columns[End]{
		NewColumn("year", func(e *End) Value { return &e.Year }),
		NewColumn("month", func(e *End) Value { return &e.Month }),
		NewColumn("day", func(e *End) Value { return &e.Day }),
		NewColumn("weekday", func(e *End) Value { return &e.Weekday }),
		NewColumn("hour", func(e *End) Value { return &e.Hour }),
	},
	lift(ZoneColumns, func(e *End) *Zone { return &e.Zone }),
	lift(TractColumns, func(e *End) *Tract { return &e.Tract }),
)

var enrichmentColumns = slices.Concat(
	Columns[Enrichment]{
		NewColumn("vendor_description", func(e *Enrichment) Value { return (*Text)(&e.VendorDescription) }),
		NewColumn("rate_description", func(e *Enrichment) Value { return (*Text)(&e.RateDescription) }),
		NewColumn("payment_description", func(e *Enrichment) Value { return (*Text)(&e.PaymentDescription) }),
		NewColumn("duration_seconds", func(e *Enrichment) Value { return &e.Seconds }),
		NewColumn("speed_mph", func(e *Enrichment) Value { return &e.MilesAnHour }),
	},
	prefixed("pickup_", lift(endColumns, func(e *Enrichment) *End { return &e.From })),
	prefixed("dropoff_", lift(endColumns, func(e *Enrichment) *End { return &e.To })),
	lift(WeatherColumns, func(e *Enrichment) *Weather { return &e.Weather }),
)

package event

import "slices"

// Ride is a trip with its fare.
type Ride struct {
	Trip Trip
	Fare Fare
}

// AppendHalf appends one half as it travels on Kafka.
func (r *Ride) AppendHalf(b []byte, side Side) []byte {
	if side == Trips {
		return TripColumns.AppendSparseJSON(b, &r.Trip)
	}
	return FareColumns.AppendSparseJSON(b, &r.Fare)
}

// RideColumns lists the fields of a ride. Those that both halves have are the
// trip's. None is required, since many files have no medallions.
// Its packed form, like that of [PredictionColumns], is not for storing.
var RideColumns = numbered(optional(slices.Concat(
	lift(usualTripColumns, func(r *Ride) *Trip { return &r.Trip }),
	lift(chargeColumns, func(r *Ride) *Fare { return &r.Fare }),
)))

// OwnColumns lists the fields that only a pipeline file gives a ride. They follow all others, and
// only where there is such a file.
var OwnColumns = lift(TripColumns.Only("ride_id", "attributes"), func(r *Ride) *Trip { return &r.Trip })

var wholeColumns = slices.Concat(
	RideColumns, OwnColumns, lift(TripColumns.Only("unreadable"), func(r *Ride) *Trip { return &r.Trip }),
)

// AppendWhole appends both halves as one record, for a topic of whole rides. What they share is the trip's.
func (r *Ride) AppendWhole(b []byte) []byte { return wholeColumns.AppendSparseJSON(b, r) }

// Prediction is a ride that has been joined and scored. It is one flat object
// in JSON and one row in a file.
type Prediction struct {
	ID ID
	Ride
	Enrichment

	Flags     Flags
	Replay    Bool // a half came from a replayed file
	Synthetic Bool // the generator made the ride
	Settled   Bool // the tip is known, or no longer awaited

	AmountBeforeTip Money // see [Ride.BeforeTip]

	// These are the model's; see [ScoreColumns]. It leaves null what it cannot give.
	TipProbability  Float
	PredictedTip    Money // the median; 0 for a payment that records no tips
	TipIfCard       Money
	PredictedClass  Int // see [TipClass]
	Model           string
	BaselineTip     Money // the median rate of tip of card rides, times AmountBeforeTip
	ExpectedTip     Money // the mean recorded tip, which adds up over rides
	TipLow, TipHigh Money // the 10th and 90th percentiles, were the ride paid by card

	Tipped   Bool // null until the tip is known
	TipClass Int  // null until the tip is known

	Revision Int // how often later records have changed the ride since its prediction
}

// addedColumns are the fields that the pipeline adds to a ride.
var addedColumns = Columns[Prediction]{
	NewColumn("flags", func(p *Prediction) Value { return &p.Flags }).Tagged(1),
	NewColumn("replay", func(p *Prediction) Value { return &p.Replay }).Tagged(2),
	NewColumn("synthetic", func(p *Prediction) Value { return &p.Synthetic }).Tagged(3),
	NewColumn("settled", func(p *Prediction) Value { return &p.Settled }).Tagged(4),
	NewColumn("tip_probability", func(p *Prediction) Value { return &p.TipProbability }).Tagged(5),
	NewColumn("predicted_tip", func(p *Prediction) Value { return &p.PredictedTip }).Tagged(6),
	NewColumn("tip_if_card", func(p *Prediction) Value { return &p.TipIfCard }).Tagged(7),
	NewColumn("predicted_class", func(p *Prediction) Value { return &p.PredictedClass }).Tagged(8),
	NewColumn("model", func(p *Prediction) Value { return (*Text)(&p.Model) }).Tagged(9),
	NewColumn("baseline_tip", func(p *Prediction) Value { return &p.BaselineTip }).Tagged(10),
	NewColumn("tipped", func(p *Prediction) Value { return &p.Tipped }).Tagged(11),
	NewColumn("tip_class", func(p *Prediction) Value { return &p.TipClass }).Tagged(12),
	NewColumn("amount_before_tip", func(p *Prediction) Value { return &p.AmountBeforeTip }).Tagged(13),
	NewColumn("expected_tip", func(p *Prediction) Value { return &p.ExpectedTip }).Tagged(14),
	NewColumn("tip_low", func(p *Prediction) Value { return &p.TipLow }).Tagged(15),
	NewColumn("tip_high", func(p *Prediction) Value { return &p.TipHigh }).Tagged(16),
	NewColumn("revision", func(p *Prediction) Value { return &p.Revision }).Tagged(17),
}

// ScoreColumns lists the fields that a model fills in. Once published, they never change.
var ScoreColumns = addedColumns.Only(
	"tip_probability", "predicted_tip", "tip_if_card", "predicted_class", "model", "baseline_tip",
	"expected_tip", "tip_low", "tip_high",
)

// PlaceColumns lists the fields that reports group by, and that may come from the reference data.
var PlaceColumns = Columns[Prediction]{
	NewColumn("pickup_location_id", func(p *Prediction) Value { return &p.Trip.PickupLocationID }).Tagged(1),
	NewColumn("dropoff_location_id", func(p *Prediction) Value { return &p.Trip.DropoffLocationID }).Tagged(2),
	NewColumn("pickup_borough", func(p *Prediction) Value { return (*Text)(&p.From.Zone.Borough) }).Tagged(3),
	NewColumn("pickup_zone", func(p *Prediction) Value { return (*Text)(&p.From.Zone.Name) }).Tagged(4),
}

// PredictionColumns lists the fields of a prediction.
var PredictionColumns = numbered(slices.Concat(
	Columns[Prediction]{required("id", func(p *Prediction) Value { return &p.ID })},
	lift(RideColumns, func(p *Prediction) *Ride { return &p.Ride }),
	lift(enrichmentColumns, func(p *Prediction) *Enrichment { return &p.Enrichment }),
	addedColumns,
))

// OwnPredictionColumns are [OwnColumns], of a prediction.
var OwnPredictionColumns = lift(OwnColumns, func(p *Prediction) *Ride { return &p.Ride })

// AllPredictionColumns lists every field that a prediction can have, as it travels on NATS.
var AllPredictionColumns = slices.Concat(PredictionColumns, OwnPredictionColumns)

// AppendJSON appends the prediction as it travels on NATS.
func (p *Prediction) AppendJSON(b []byte) []byte { return AllPredictionColumns.AppendJSON(b, p) }

// AppendSparseJSON is like [Prediction.AppendJSON], but leaves out null fields.
func (p *Prediction) AppendSparseJSON(b []byte) []byte {
	return AllPredictionColumns.AppendSparseJSON(b, p)
}

// MarshalJSON returns the prediction as it travels on NATS.
func (p Prediction) MarshalJSON() ([]byte, error) { return p.AppendJSON(nil), nil }

// UnmarshalJSON reads a prediction as it travels on NATS.
func (p *Prediction) UnmarshalJSON(data []byte) error {
	err := AllPredictionColumns.ParseJSON(data, p)
	p.Fare.Key, p.Fare.Vendor = p.Trip.Key, p.Trip.Vendor
	return err
}

// TipClassLimits holds the largest tip, in cents, of each class but the last.
var TipClassLimits = [...]int64{0, 500, 1000, 2000}

// TipClasses is the number of tip classes.
const TipClasses = len(TipClassLimits) + 1

// TipClass returns 0 for no tip, 1 up to $5, 2 up to $10, 3 up to $20, and 4
// above that.
func TipClass(tip Money) int {
	class, _ := slices.BinarySearch(TipClassLimits[:], tip.Cents)
	return class
}

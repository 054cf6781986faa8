package operators

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

const testKey = `"medallion":"M","hack_license":"L","pickup_datetime":"2013-01-01 10:00:00"`

// ride joins a trip and some fares, given as the JSON that follows their key.
func ride(t *testing.T, trip string, fares ...string) []Output {
	w := newWorld(t, Defaults(), 1)
	w.publish(event.Lane{Side: event.Trips}, Record{Value: []byte("{" + testKey + trip + "}")})
	for _, fare := range fares {
		w.publish(event.Lane{Side: event.Fares}, Record{Value: []byte("{" + testKey + `,"fare_amount":10` + fare + "}")})
	}
	w.run(func(event.Lane) int { return 10 })
	require.Len(t, w.stream, len(fares))
	return w.stream
}

func TestOddValuesAreScoredAndFlagged(t *testing.T) {
	for _, c := range [][3]string{
		{`,"passenger_count":1,"trip_distance":2,"pickup_longitude":-73.98,"rate_code":1`, ``, ""},
		{`,"pickup_longitude":0,"passenger_count":255`, ``, "zero_coordinates odd_passenger_count"},
		{`,"dropoff_latitude":-3000,"trip_distance":8000014.5`, ``, "far_coordinates odd_distance"},
		{`,"dropoff_datetime":"2013-01-01 09:00:00","rate_code":210`, ``, "odd_duration unknown_rate_code"},
		{`,"vendor_id":1`, `,"vendor_id":"VTS","fare_amount":-5,"tip_amount":-1`, "negative_fare negative_tip vendor_mismatch"},
		{``, `,"fare_amount":158995.81`, "odd_fare"},
	} {
		p := ride(t, c[0], c[1])[0].Ride
		assert.Equal(t, c[2], strings.Join(p.Flags, " "))
		assert.True(t, p.PredictedTip.Valid && p.PredictedTip.Cents >= 0, "%s: %s", c[2], p.PredictedTip)
	}
}

func TestASettlementKeepsThePredictionAndAddsTheTip(t *testing.T) {
	outputs := ride(t, `,"vendor_id":1`, `,"vendor_id":2,"surcharge":1`, `,"payment_type":"CSH","tip_amount":6,"total_amount":17`)
	want, settled := outputs[0].Ride, outputs[1].Ride
	require.Positive(t, want.PredictedTip.Cents, "with no payment type, a ride is scored as a card's")
	require.False(t, want.Settled.Value || want.Tipped.Valid)

	want.Fare.Payment, want.Fare.Tip, want.Fare.Total = event.Cash, event.Cents(600), event.Cents(1700)
	want.PaymentDescription = "Cash"
	want.Settled, want.Tipped, want.TipClass = event.BoolOf(true), event.BoolOf(true), event.IntOf(2)
	assert.Equal(t, string(event.PredictionColumns.AppendJSON(nil, &want)), string(event.PredictionColumns.AppendJSON(nil, &settled)))
}

func TestAPredictionWhoseSettlementOvertookItIsNotSettledTwice(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.publishLine("fare A")
	w.publishLine("fare A tip=1")
	w.publishLine("trip A")
	key, err := event.ParseKey(event.Trips, w.logs[event.Lane{}][0].Value)
	require.NoError(t, err)
	w.stream = []Output{{Receipt: event.Receipt{Kind: event.Settled, Outcome: event.TipKnown, ID: key.ID()}}}
	w.restart()
	w.run(func(event.Lane) int { return 10 })
	require.Len(t, w.stream, 2)
	assert.Equal(t, event.Predicted, w.stream[1].Kind)
	assert.False(t, w.stream[1].Ride.Settled.Value)
}

func TestEveryRideIsEnriched(t *testing.T) {
	p := ride(t, `,"vendor_id":2,"rate_code":2,"trip_type":1,"trip_distance":5,"dropoff_datetime":"2013-01-06 00:00:00"`, `,"payment_type":4`)[0].Ride
	n := event.IntOf
	assert.Equal(t, event.Enrichment{
		VendorDescription: "VeriFone", RateDescription: "JFK", PaymentDescription: "Dispute", Seconds: n(110 * 3600), MilesAnHour: event.FloatOf(0.05),
		From: event.End{Year: n(2013), Month: n(1), Day: n(1), Hour: n(10), Weekday: n(2)},
		To:   event.End{Year: n(2013), Month: n(1), Day: n(6), Hour: n(0), Weekday: n(7)},
	}, p.Enrichment)
	assert.Equal(t, "green", p.Trip.CabType)
}

func TestWhatWasPublishedStandsWhenTheModelChangesBeforeACrash(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	all := func(event.Lane) int { return 10 }
	w.checkpoint()
	w.publish(event.Lane{Side: event.Trips}, Record{Value: []byte("{" + testKey + "}")})
	w.publish(event.Lane{Side: event.Fares}, Record{Value: []byte("{" + testKey + `,"fare_amount":10}`)})
	w.run(all)
	w.restart()
	w.checkpoint() // before the ride has been read again
	w.restart()
	w.publish(event.Lane{Side: event.Fares},
		Record{Value: []byte("{" + testKey + `,"fare_amount":10,"payment_type":1,"tip_amount":3}`)})
	w.run(all)

	require.Len(t, w.stream, 2)
	require.Equal(t, "start2", w.pipeline.Model.Name)
	predicted, settled := &w.stream[0].Ride, &w.stream[1].Ride
	assert.Equal(t, string(event.ScoreColumns.AppendJSON(nil, predicted)), string(event.ScoreColumns.AppendJSON(nil, settled)))
	assert.Equal(t, Accuracies{{Model: "start0", Rides: 1, ErrorCents: 300 - predicted.TipIfCard.Cents,
		BaselineCents: 100, RightClass: 1}},
		w.pipeline.Progress().Accuracy)
}

func TestRecentAccuracyForgets(t *testing.T) {
	w := newWorld(t, Config{Shards: 4}, 1)
	judge := func(rides int, name string, off int64) {
		ride := event.Prediction{Model: name, TipIfCard: event.Cents(100 + off), BaselineTip: event.Cents(150)}
		ride.Fare.Payment, ride.Fare.Tip = event.Card, event.Cents(100)
		for range rides {
			w.pipeline.judge(nil, &ride)
		}
	}
	judge(3000, "learned-1-0123abcd", 200)
	w.checkpoint()
	w.restart()
	judge(2000, "learned-2-4567abcd", 10)
	progress := w.pipeline.Progress()
	assert.Equal(t, Accuracy{Rides: 2500, ErrorCents: 500*200 + 2000*10, BaselineCents: 2500 * 50, RightClass: 2500},
		progress.Recent)
	require.Len(t, progress.Accuracy, 1)
	assert.Equal(t, [2]any{"learned-*", int64(5000)}, [2]any{progress.Accuracy[0].Model, progress.Accuracy[0].Rides})
}

func TestABillTooLargeToReadIsNull(t *testing.T) {
	p := ride(t, "", `,"tolls_amount":9e9,"surcharge":9e9`)[0].Ride
	assert.False(t, p.AmountBeforeTip.Valid)
	assert.NoError(t, new(event.Prediction).UnmarshalJSON(event.PredictionColumns.AppendJSON(nil, &p)))
}

func TestASettlementThatItsRevisionOvertookIsStillPublished(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("trip A", "fare A", "fare A tip=1", "fare A tip=2")
	require.Equal(t, event.Settled, w.stream[1].Kind)
	w.stream = slices.Delete(w.stream, 1, 2)
	w.restart()
	w.play()
	require.Len(t, w.stream, 3)
	assert.True(t, w.stream[2].Settles())
	assert.Equal(t, event.Cents(200), w.stream[2].Ride.Fare.Tip)
}

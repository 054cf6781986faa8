package model

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

func TestPlacesAreThoseOfTheirFeatures(t *testing.T) {
	places := []int{amountBeforeTip, paymentType, fareAmount, surcharge, cbdCongestionFee, fareShare, surchargeShare,
		cabType, calendarYear}
	assert.Equal(t, []string{
		"amount_before_tip", "payment_type", "fare_amount", "surcharge", "cbd_congestion_fee", "fare_share",
		"surcharge_share", "cab_type", "calendar_year",
	}, namesOf(places))
}

func TestRoutingGivesWhatWalkingDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, f := range []*CountingForest{Builtin().Rates, Builtin().Recorded} {
		for i := range 3000 {
			var v Vector
			v.Fill(randomRide(random, i%2 == 0))
			var x []float64
			for _, place := range f.places {
				x = append(x, v[place])
			}
			walked := 0.0
			for _, tree := range f.Trees {
				walked += tree.walk(x) / float64(len(f.Trees))
			}
			var room [mostTrees]int32
			require.InDelta(t, walked, f.mean(f.router.route(new(v.point()), &room)), 1e-5)
		}
	}
}

func TestQuantilesOfSomeLeaves(t *testing.T) {
	leaf := func(rates ...float64) *cumulative {
		var counts [rateBins]float32
		for _, rate := range rates {
			counts[binOf(rate)]++
		}
		return new(accumulate(sharesOf(&counts, new([rateBins]byte))))
	}
	s := spreadOf([]cumulative{*leaf(0, 0.1, 0.2, 0.2, 0.2), *leaf(0.5), *leaf(0, 0.2, 0.25, 0.3, 40)}, []int32{0, 2})
	assert.InDelta(t, 0.8, s.chanceOfTip(), 1e-9)
	for share, want := range map[float64]float64{0.1: 0, 0.25: 0.1, 0.5: 0.2, 0.75: 0.25, 0.85: 0.3, 0.95: 4} {
		assert.InDelta(t, want, typicalIn(s.quantile(share)), 1e-9, share)
	}
}

// In this city a third of card riders give nothing and the rest 10% to 30%, and one
// vendor's riders mostly pay cash.
func TestExpectedTipsAddUpAndTheRangeHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ride := func() *event.Prediction {
		p := randomRide(random, false)
		p.Fare.Tip = event.Cents(0)
		if random.Float64() < map[string]float64{"CMT": 0.8, "VTS": 0.1}[p.Trip.Vendor] {
			p.Fare.Payment = event.Cash
		} else if random.IntN(3) > 0 {
			p.Fare.Tip = event.Dollars(p.BeforeTip().Dollars() * (0.1 + 0.2*random.Float64()))
		}
		return p
	}
	trainer, err := NewTrainer(DefaultOptions())
	require.NoError(t, err)
	for range 50_000 {
		trainer.Add(ExampleOf(ride()))
	}
	training, err := trainer.Train(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 0.88, *training.Evaluation.InRange, 0.05)

	expected, recorded := map[string]float64{}, map[string]float64{}
	for range 40_000 {
		p := ride()
		if p.Fare.Payment == event.Card {
			training.Model.Score(p)
			expected["card"] += p.ExpectedTip.Dollars()
			recorded["card"] += p.Fare.Tip.Dollars()
		}
		p.Fare.Payment = ""
		training.Model.Score(p)
		expected[p.Trip.Vendor] += p.ExpectedTip.Dollars()
		recorded[p.Trip.Vendor] += p.Fare.Tip.Dollars()
	}
	for rides, tolerance := range map[string]float64{"card": 0.03, "VTS": 0.03, "CMT": 0.08} {
		assert.InEpsilon(t, recorded[rides], expected[rides], tolerance, rides)
	}
}

func TestPaymentsThatRecordNoTipGetNone(t *testing.T) {
	linear, _ := trained(t, func(o *Options) { o.Kind = Linear })
	for _, m := range []*Model{Builtin(), linear} {
		for _, payment := range []string{event.Cash, event.NoCharge, event.Dispute, event.Void, event.Card, event.Flex,
			event.Unknown, ""} {
			p := &event.Prediction{}
			p.Trip.CabType, p.Fare.Amount, p.Fare.Payment = "yellow", event.Dollars(20), payment
			m.Score(p)
			assert.Positive(t, p.TipIfCard.Cents)
			assert.Equal(t, m == Builtin(), p.TipLow.Valid && p.TipHigh.Valid)
			if slices.Contains([]string{event.Card, event.Flex, event.Unknown, ""}, payment) {
				assert.Equal(t, p.TipIfCard, p.PredictedTip, payment)
				assert.Equal(t, m == Builtin(), p.ExpectedTip.Cents > 0, payment)
				assert.Equal(t, m == Builtin(), p.ExpectedTip.Valid, payment)
			} else {
				assert.Equal(t, [2]event.Money{event.Cents(0), event.Cents(0)}, [2]event.Money{p.PredictedTip, p.ExpectedTip}, payment)
			}
		}
	}
}

// The file was trained with --all-payments by the release of format 1, which gave these tips and a flat rate of 0.
func TestAModelOfFormat1PredictsAsItDid(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	stored, err := Load(file)
	require.NoError(t, err)
	file, err = stored.Encode()
	require.NoError(t, err)
	storedAgain, err := Load(file)
	require.NoError(t, err)
	for _, m := range []*Model{stored, storedAgain} {
		for ride, want := range map[string][2]string{
			`"vendor_id":"CMT","surcharge":3`:   {"2.25", "3.10"},
			`"vendor_id":"VTS","surcharge":0.5`: {"1.94", "3.10"},
		} {
			var p event.Prediction
			record := `{"fare_amount":12,"mta_tax":0.5,"congestion_surcharge":2.5,` + ride + `}`
			require.NoError(t, event.RideColumns.ParseJSON([]byte(record), &p.Ride))
			m.Score(&p)
			assert.Equal(t, want, [2]string{p.PredictedTip.String(), p.BaselineTip.String()})
		}
	}
}

func TestExplanationsNameWhatMatters(t *testing.T) {
	for _, kind := range []Kind{Counting, Trees, Linear} {
		m, _ := trained(t, func(o *Options) { o.Kind = kind })
		p := randomRide(rand.New(rand.NewPCG(1, 1)), false)
		p.Trip.Vendor, p.Trip.DropoffLocationID = "CMT", event.IntOf(10)
		reasons := m.Explain(p)
		vendor := slices.IndexFunc(reasons, func(r Reason) bool { return r.Feature == "vendor_id" })
		require.Contains(t, []int{0, 1}, vendor, "%s: %v", kind, reasons)
		assert.Equal(t, "CMT", reasons[vendor].Value)
		assert.Greater(t, reasons[vendor].Effect, 0.02*p.BeforeTip().Dollars(), kind)

		p.Trip.DropoffLocationID = event.IntOf(2)
		first := m.Explain(p)[0]
		assert.Equal(t, "dropoff_location_id", first.Feature, kind)
		assert.Negative(t, first.Effect, kind)

		p.Trip.DropoffLocationID, p.Fare.Payment = event.IntOf(10), event.Cash
		m.Score(p)
		assert.Equal(t, []Reason{{"payment_type", event.Cash, -p.TipIfCard.Dollars()}}, m.Explain(p), kind)
	}
}

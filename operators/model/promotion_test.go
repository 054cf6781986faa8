package model

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

func byVendor(p *event.Prediction) float64 {
	return map[string]float64{"CMT": 0.25, "VTS": 0.15}[p.Trip.Vendor]
}

func TestComparing(t *testing.T) {
	c := newCity(t)
	good, poor := c.train(byVendor), c.train(everyoneTips(0.2))
	good.Name = "good"
	compare := func(a, b *Model) *Comparison {
		comparer := NewComparer(a, b)
		_, err := comparer.Result()
		require.ErrorContains(t, err, "needs at least 30")
		for range 1000 {
			comparer.Add(c.ride(byVendor))
		}
		result, err := comparer.Result()
		require.NoError(t, err)
		assert.InDelta(t, result.A.MAE-result.B.MAE, result.Difference, 1e-9)
		return result
	}
	result := compare(poor, good)
	assert.Equal(t, "good", result.Better)
	assert.True(t, 0 < result.Low && result.Low < result.Difference && result.Difference < result.High, "%+v", result)
	assert.Empty(t, compare(good, good).Better)
}

func TestPromotionIsRefusedToALoser(t *testing.T) {
	c := newCity(t)
	// train takes rides from some days, each with its habit.
	train := func(features string, days ...habit) *Training {
		options := DefaultOptions()
		options.Features = []string{features}
		trainer, err := NewTrainer(options)
		require.NoError(t, err)
		for day, usual := range days {
			for range 1500 {
				e := c.ride(usual)
				e.Pickup = event.Wall(time.Date(2030, 1, 1+day, 12, 0, 0, 0, time.UTC))
				trainer.Add(e)
			}
		}
		training, err := trainer.Train(t.Context())
		require.NoError(t, err)
		return training
	}
	good := train("default", byVendor, byVendor)
	require.NoError(t, good.CheckPromotion(t.Context(), Builtin()))

	reversed := func(p *event.Prediction) float64 { return 0.4 - byVendor(p) }
	stale := train("default", byVendor, byVendor, byVendor, reversed, reversed)
	assert.ErrorContains(t, stale.CheckPromotion(t.Context(), Builtin()), "it loses to the flat rate: on 3000 card rides")
	assert.ErrorContains(t, CheckPromotion(stale.Model, Builtin(), nil), "it loses to the flat rate")

	byBoth := func(p *event.Prediction) float64 { return byVendor(p) + 0.05*float64(p.Trip.Passengers.Value) }
	serving := train("default", byBoth, byBoth).Model
	narrow := train("vendor_id", byBoth, byBoth)
	assert.ErrorContains(t, narrow.CheckPromotion(t.Context(), serving), "it loses to the serving model "+serving.Name)

	// The serving model has seen the change of habit, and the first 60% of the rides have not.
	drifted := func(p *event.Prediction) float64 { return byVendor(p) + 0.01 }
	further := func(p *event.Prediction) float64 { return byVendor(p) + 0.06 }
	days := []habit{byVendor, byVendor, byVendor, byVendor, byVendor, byVendor, drifted, drifted, drifted}
	serving = train("vendor_id", days...).Model
	assert.NoError(t, train("vendor_id", append(days, further, further)...).CheckPromotion(t.Context(), serving))
}

func TestAModelKnowsTheMonthsThatItWasTrainedOn(t *testing.T) {
	for month, want := range map[[2]int]bool{{2020, 12}: true, {2021, 3}: false, {2030, 1}: false} {
		e := &Example{Pickup: event.Wall(time.Date(month[0], time.Month(month[1]), 9, 0, 0, 0, 0, time.UTC))}
		e.Vector[cabType] = greenCode
		assert.Equal(t, want, Builtin().mayHaveSeen(e), month)
	}
}

func TestSelection(t *testing.T) {
	var rides []event.Prediction
	for day := 1; day <= 4; day++ {
		var p event.Prediction
		p.Fare.Amount, p.Fare.Tip = event.Cents(1000), event.Cents(int64(day))
		p.Trip.Pickup = event.Wall(time.Date(2030, 1, day, 0, 0, 0, 0, time.UTC))
		p.Trip.CabType, p.Synthetic = cabTypes[day%2], event.BoolOf(day == 4)
		rides = append(rides, p)
	}
	chosen := func(s Selection) (days []int64, leftOut int) {
		leftOut, err := s.Each(func(visit func(*event.Prediction) error) error {
			for i := range rides {
				require.NoError(t, visit(&rides[i]))
			}
			return nil
		}, func(e *Example) error {
			days = append(days, e.Tip.Cents)
			return nil
		})
		require.NoError(t, err)
		return days, leftOut
	}
	days, leftOut := chosen(Selection{})
	assert.Equal(t, []int64{1, 2, 3}, days)
	assert.Equal(t, 1, leftOut)
	days, _ = chosen(Selection{Since: rides[1].Trip.Pickup, Until: rides[2].Trip.Pickup})
	assert.Equal(t, []int64{2}, days)
	days, _ = chosen(Selection{CabType: "green"})
	assert.Equal(t, []int64{1, 3}, days)
	days, leftOut = chosen(Selection{Since: rides[3].Trip.Pickup})
	assert.Equal(t, []int64{4}, days, "synthetic rides are used where there are no others")
	assert.Zero(t, leftOut)
}

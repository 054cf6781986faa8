package atlas_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
)

func TestOnlyAPickupOnAnUnknownDayLacksWeather(t *testing.T) {
	known, unknown := event.Wall(time.Date(2013, 1, 1, 23, 0, 0, 0, time.UTC)), event.Wall(time.Date(2013, 1, 2, 1, 0, 0, 0, time.UTC))
	var lacking []event.Time
	a := atlas.Atlas{
		Weather:   map[int64]event.Weather{atlas.Day(known): {}},
		NoWeather: func(pickup event.Time) { lacking = append(lacking, pickup) },
	}
	for _, pickup := range []event.Time{known, unknown, {}} { // A request to the API may have none.
		var ride event.Prediction
		ride.Trip.Pickup = pickup
		a.Locate(&ride)
	}
	assert.Equal(t, []event.Time{unknown}, lacking)
}

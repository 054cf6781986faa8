package event

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOtherCitiesChangeTheirClocksAtOtherTimes(t *testing.T) {
	defer func() { require.NoError(t, SetZone(NewYork)) }()
	for name, clocksGoBack := range map[string]string{
		"America/Chicago":  "2019-11-03T07:00:00Z",
		"Europe/Berlin":    "2019-10-27T01:00:00Z",
		"America/Santiago": "2019-04-07T03:00:00Z", // to 23:00 on a Saturday
	} {
		require.NoError(t, SetZone(name))
		change, err := time.Parse(time.RFC3339, clocksGoBack)
		require.NoError(t, err)
		first, second := At(change.Add(-30*time.Minute)), At(change.Add(30*time.Minute))
		assert.Equal(t, first.Seconds(), second.Seconds(), name)
		assert.Equal(t, [2]Pass{FirstPass, SecondPass}, [2]Pass{first.Pass(), second.Pass()}, name)
		assert.Equal(t, time.Hour, second.Sub(first), name)
		var again Time
		require.NoError(t, again.Parse(second.AppendTo(nil)))
		assert.Equal(t, second, again, name)
		assert.Empty(t, new(Trip).LikelyCabType())
	}
	assert.ErrorContains(t, SetZone("Local"), "not a time zone")
}

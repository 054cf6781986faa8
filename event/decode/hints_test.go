package decode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

func TestAnEventHasTheHintsOfAFile(t *testing.T) {
	const start = `{"pickup_datetime":"2019-03-14 08:00:00","dropoff_datetime":"2019-03-14 08:12:00","fare":5,`
	decoder := decode.Topic{}.NewDecoder(decode.OfRides)
	for fields, want := range map[string]string{
		`"trip_duration":12`:                      `"trip_time_in_secs":720,`,
		`"tripDuration":"721"`:                    `"trip_time_in_secs":721,`,
		`"trip_duration":100`:                     `08:12:00","cab_type"`,
		`"color":"Green"`:                         `"cab_type":"green"`,
		`"RatecodeID":"JFK"`:                      `"rate_code":2,`,
		`"pickup_location":[40.75,-73.98]`:        `"pickup_longitude":-73.98,"pickup_latitude":40.75`,
		`"pickup_location":{"lon":"far"}`:         `08:12:00","cab_type"`,
		`"hvfhs_license_num":"HV0005","bcf":0.25`: `"cab_type":"for-hire","fare_amount":5.00,"surcharge":0.25`,
	} {
		decoded, err := decoder.Decode(t.Context(), []byte(start+fields+"}"))
		require.NoError(t, err, fields)
		assert.Contains(t, string(event.RideColumns.AppendSparseJSON(nil, &decoded.Ride)), want, fields)
	}
}

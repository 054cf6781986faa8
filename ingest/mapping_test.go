package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
)

func from(input string) decode.Formula {
	return decode.Formula{Inputs: []string{input}, Source: "tipstream.yaml:3"}
}

func convertWith(t *testing.T, mapping decode.Mapping, contents ...string) outcome {
	return convertPaths(t, ingest.Options{Mapping: mapping}, writeFiles(t, contents...)...)
}

var byRideID = decode.Mapping{JoinOn: decode.JoinKey{"ride_id"}}

func TestFilesThatShareOnlyARideIDJoinInOrderOfPickup(t *testing.T) {
	const count = 1500 // some batches of the join
	trips, fares, want := "trip_id,pickup_datetime,trip_distance\n", "trip_id,fare_amount\n", ""
	for i := range count {
		pickup := time.Date(2013, 1, 15, 0, count-i, 0, 0, time.UTC).Format(time.DateTime)
		trips += fmt.Sprintf("r%d,%s,%d\n", i, pickup, i)
		fares += fmt.Sprintf("r%d,%d\n", i, i)
		want = fmt.Sprintf("%d %d.00 %s", i, i, want)
	}
	got := convertWith(t, byRideID, fares, trips)
	assert.Equal(t, strings.TrimSpace(want), got.column(t, "trip_distance", "fare_amount"))
}

func TestHalvesThatShareNoRideIDAreNamed(t *testing.T) {
	const trips = "ride_id,pickup_datetime\na,2013-01-15 10:00:00\nb,2013-01-15 11:00:00\n"
	got := convertWith(t, byRideID, trips, "ride_id,fare_amount\na,5\nc,6\na,7\n")
	require.NoError(t, got.err)
	assert.Len(t, got.rides, 1)
	assert.ElementsMatch(t, []string{
		"3: no fare has this ride_id", "3: no trip has this ride_id", "4: an earlier fare has the same ride_id",
	}, got.bad)

	assert.ErrorContains(t, convertWith(t, byRideID, trips, "ride_id,fare_amount\nx,5\n").err,
		"have no trips with the same ride_id")
	assert.ErrorContains(t, convertWith(t, byRideID, trips, "payment_type,fare_amount\nCRD,5\n").err,
		"and no ride_id to join it on")
}

func TestMappedFieldsAreReadInEveryFormat(t *testing.T) {
	mapping := decode.Mapping{Fields: map[string]decode.Formula{
		"pickup_datetime": from("began"),
		"fare_amount":     from("bill.net"),
	}}
	for _, file := range []string{
		"began;bill net\n02/01/2013 15:11;5,5\n13/01/2013 00:05;6\n",
		`{"began":"2013-01-02 15:11","bill":{"net":5.5}}` + "\n" + `{"began":"2013-01-13 00:05","bill":{"net":6}}`,
		`<all><a began="2013-01-02 15:11"><bill net="5.5"/></a>` +
			`<a began="2013-01-13 00:05"><bill><net>6</net></bill></a></all>`,
	} {
		assert.Equal(t, "2013-01-02 15:11:00 5.50 2013-01-13 00:05:00 6.00",
			convertWith(t, mapping, file).column(t, "pickup_datetime", "fare_amount"))
	}
	assert.ErrorContains(t, convertWith(t, mapping, "began,passengers,gross\n2013-01-02 15:11,1,5\n").err,
		"lacks a fare: no bill.net (which tipstream.yaml:3 reads) among")
}

func TestAConstantDoesNotMakeFaresIntoRides(t *testing.T) {
	green := decode.Formula{Evaluate: func([]string) (string, error) { return "green", nil }}
	mapping := decode.Mapping{Fields: map[string]decode.Formula{"cab_type": green}}
	got := convertWith(t, mapping, month(tripHeader, 1), month(fareHeader, 1))
	assert.Equal(t, "green 1 1.00", got.column(t, "cab_type", "trip_distance", "fare_amount"))
}

package event

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFlatJSONAgreesWithTheFullDecoder(t *testing.T) {
	const sound = `{"id":"000102030405060708090a0b0c0d0e0f","medallion":"é 1", "pickup_datetime": "2013-01-01 15:11:48","trip_distance":-0.5,` +
		`"tip_amount":null,"fare_amount":10,"flags":[],"replay":true,"settled":false,"rate_code":"1"}`
	const noise = `{}[]",:.-+0 1eEntf\/` + "\x00\n\xff"
	random := rand.New(rand.NewPCG(1, 2))
	taken := 0
	for range 100_000 {
		data := []byte(sound)
		for range random.IntN(3) {
			at := random.IntN(len(data))
			data = slices.Replace(data, at, at+random.IntN(2), []byte{noise[random.IntN(len(noise))]}[:random.IntN(2)]...)
		}
		if random.IntN(20) == 0 {
			data = data[:random.IntN(len(data))]
		}
		var flat, full Prediction
		if PredictionColumns.ParseFlat(data, &flat) {
			taken++
			require.NoError(t, PredictionColumns.parseAny(data, &full), "%s", data)
			require.True(t, slices.Equal(PredictionColumns.Pack(nil, &full), PredictionColumns.Pack(nil, &flat)), "%s", data)
		}
	}
	require.InDelta(t, 50_000, taken, 20_000, "the sound ones are taken, and others are not")
}

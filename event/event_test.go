package event_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

const key = `"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48"`

func at(t *testing.T, text string) (reading event.Time) {
	t.Helper()
	require.NoError(t, reading.Parse([]byte(text)))
	return reading
}

func TestFaresLeaveInOneSpelling(t *testing.T) {
	for in, want := range map[string]string{
		`"fare_amount":6.5`: `"fare_amount":6.50`,
		`"fare_amount":"8.9000000000000004","tip_amount":null,"x":{"y":[1]}`: `"fare_amount":8.90`,
		`"fare_amount":-0.05,"tip_amount":0,"tolls_amount":""`:               `"fare_amount":-0.05,"tip_amount":0.00`,
		`"fare_amount":1e2,"vendor_id":2,"payment_type":"1.0"`:               `"vendor_id":"VTS","payment_type":"CRD","fare_amount":100.00`,
		`"fare_amount":0.29,"vendor_id":"cmt","payment_type":"No Charge"`:    `"vendor_id":"CMT","payment_type":"NOC","fare_amount":0.29`,
		`"fare_amount":1,"vendor_id":9,"payment_type":"Barter"`:              `"vendor_id":"9","payment_type":"Barter","fare_amount":1.00`,
	} {
		var fare event.Fare
		require.NoError(t, json.Unmarshal([]byte("{"+in+","+key+"}"), &fare), in)
		got, err := json.Marshal(fare)
		require.NoError(t, err)
		assert.Equal(t, "{"+key+","+want+"}", string(got)) //nolint:testifylint // The spelling is the point.
	}
}

func TestMalformedRecordsNameTheirCause(t *testing.T) {
	for in, want := range map[string]string{
		``:                             "empty record",
		`[1]`:                          "not a JSON object",
		`{` + key:                      "not a JSON object",
		`{` + key + `}}`:               "more follows",
		`{` + key + `} {"a":`:          "more follows",
		`{"hack_license":"D1"}`:        "medallion is missing",
		`{"medallion":"  "}`:           "medallion is missing",
		`{"medallion":["a"]}`:          "medallion: an array",
		"{\"medallion\":\"\xff\"}":     "medallion: not UTF-8",
		`{"passenger_count":1.5}`:      `passenger_count: "1.5" is not a whole number`,
		`{"trip_distance":"far"}`:      `trip_distance: "far" is not a number`,
		`{"trip_distance":"NaN"}`:      "not a number",
		`{"trip_distance":1e999}`:      "past the limit",
		`{"trip_distance":true}`:       "not a number",
		`{"pickup_datetime":"Monday"}`: `pickup_datetime: "Monday" is not a time`,

		`{"pickup_datetime":1357053108}`:                         "is not a time",
		`{"pickup_datetime":"2013-02-30 10:00:00"}`:              "is not a time",
		`{"medallion":"` + strings.Repeat("a", 257) + `"}`:       "over the limit of 256",
		`{"x":"` + strings.Repeat("a", 1<<20) + `"}`:             "over the limit of 1048576",
		`{"x":` + strings.Repeat("[", 100_000) + `,` + key + `}`: "not a JSON object",
	} {
		_, err := event.ParseKey(event.Trips, []byte(in))
		assert.ErrorContains(t, err, want, "%.60s", in)
	}
	_, err := event.ParseKey(event.Fares, []byte("{"+key+"}"))
	assert.EqualError(t, err, "fare_amount is missing")
}

func TestEverySpellingOfATimeIsNewYorks(t *testing.T) {
	for _, text := range []string{"2013-07-01 15:11:48", "2013-07-01T15:11:48.9", "2013-07-01T19:11:48Z", "2013-07-02 04:11:48+09:00", "1372705908123"} {
		assert.Equal(t, "2013-07-01 15:11:48", at(t, text).String(), text)
	}
	for _, text := range []string{"2013-01-01  5:11:48", "2013-01-01 5:11:48-05:00"} {
		assert.Equal(t, "2013-01-01 05:11:48", at(t, text).String(), text)
	}
	assert.Equal(t, "2013-03-10 02:30:00", at(t, "2013-03-10 02:30:00").String(), "a reading that never was is kept")
}

func TestTheRepeatedHourHoldsTwoRides(t *testing.T) {
	id := func(pickup string) event.ID {
		return event.Key{Medallion: "M", HackLicense: "L", Pickup: at(t, pickup)}.ID()
	}
	assert.Equal(t, id("2013-11-03 01:30:00"), id("2013-11-03T05:30:00Z"))
	assert.NotEqual(t, id("2013-11-03T05:30:00Z"), id("2013-11-03T06:30:00Z"))
	second := at(t, "2013-11-03T06:30:00Z")
	assert.Equal(t, "2013-11-03T01:30:00-05:00", string(second.AppendTo(nil)))
}

func TestDurationsAllowForTheClocks(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     time.Duration
	}{
		{"2013-01-01 23:55:00", "2013-01-02 00:05:00", 10 * time.Minute},
		{"2013-01-01 10:05:00", "2013-01-01 10:00:00", -5 * time.Minute},
		{"2013-11-03 01:55:00", "2013-11-03 01:05:00", 10 * time.Minute},
		{"2013-11-03 01:05:00", "2013-11-03 01:15:00", 10 * time.Minute},
		{"2013-11-03 01:55:00", "2013-11-03 02:05:00", 10 * time.Minute},
		{"2013-11-03 00:55:00", "2013-11-03 01:05:00", 10 * time.Minute},
		{"2013-11-03T05:05:00Z", "2013-11-03T06:15:00Z", 70 * time.Minute},
		{"2013-03-10 01:55:00", "2013-03-10 03:05:00", 10 * time.Minute},
		{"2013-03-10 01:55:00", "2013-03-10 02:05:00", 10 * time.Minute},
		{"2013-03-10 02:55:00", "2013-03-10 03:05:00", 10 * time.Minute},
	} {
		assert.Equal(t, c.want, at(t, c.to).Sub(at(t, c.from)), "%s to %s", c.from, c.to)
	}
}

// The value is from: printf '4:7A21|D1|2013-01-01 15:11:48' | sha256sum
func TestIDIsTheDocumentedFunction(t *testing.T) {
	k, err := event.ParseKey(event.Trips, []byte("{"+key+"}"))
	require.NoError(t, err)
	assert.Equal(t, "f56197e1a30b7c9175bdef4b7bcf24c3", k.ID().String())
	assert.NotEqual(t, event.Key{Medallion: "a|b", HackLicense: "c"}.ID(), event.Key{Medallion: "a", HackLicense: "b|c"}.ID())
}

func TestTipClasses(t *testing.T) {
	for cents, want := range map[int64]int{-1: 0, 0: 0, 1: 1, 500: 1, 501: 2, 1000: 2, 1001: 3, 2000: 3, 2001: 4} {
		assert.Equal(t, want, event.TipClass(event.Cents(cents)), cents)
	}
}

func TestPredictionsSurviveJSONAndPacking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var p event.Prediction
		for _, column := range event.PredictionColumns {
			if random.IntN(4) == 0 && !column.Required {
				continue
			}
			switch field := column.Field(&p).(type) {
			case *event.ID:
				*field = event.ID{byte(random.Int()), 1}
			case *event.Text:
				*field = event.Text([]string{"a\"\\\n\x00b", "导簿", "<script>"}[random.IntN(3)])
			case *event.Int:
				*field = event.IntOf(random.Int64N(2e9) - 1e9)
			case *event.Float:
				*field = event.FloatOf(random.NormFloat64() * 100)
			case *event.Money:
				*field = event.Cents(random.Int64N(2e11) - 1e11)
			case *event.Bool:
				*field = event.BoolOf(random.IntN(2) == 0)
			case *event.Time:
				*field = event.At(time.Unix(1383454800+random.Int64N(20_000)-10_000, 0))
			case *event.Flags:
				*field = event.Flags{"odd_fare", "negative_tip"}
			}
		}
		p.Fare.Key, p.Fare.Vendor = p.Trip.Key, p.Trip.Vendor

		var unpacked, parsed event.Prediction
		event.PredictionColumns.Unpack(string(event.PredictionColumns.Pack(nil, &p)), &unpacked)
		unpacked.Fare.Key, unpacked.Fare.Vendor = p.Trip.Key, p.Trip.Vendor
		require.Equal(t, p, unpacked)
		data, err := json.Marshal(p)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &parsed))
		require.Equal(t, p, parsed)
	}
}

func TestARejectFitsANATSMessage(t *testing.T) {
	for _, filler := range []string{"\x00", "<", `"`, "\xff", "导", "\u2028"} {
		var reject, read event.Reject
		value := strings.Repeat(filler, 1<<20)
		reject.SetRecord([]byte(value))
		data := reject.JSON()
		assert.Less(t, len(data), 1<<20-4096, "%q", filler)
		require.NoError(t, json.Unmarshal(data, &read))
		kept := read.Record + string(read.RecordBase64)
		assert.True(t, read.Truncated && strings.HasPrefix(value, kept) && len(kept) > event.MaxRejectedBytes-4, "%q", filler)
	}
}

// What parses is sound JSON, and means the same when it is written out again.
func FuzzTripJSON(f *testing.F) {
	f.Add(`{` + key + `,"trip_distance":"1.5","dropoff_datetime":1383460200000,"vendor_id":1}`)
	f.Add(`{"medallion":"\ud83d\ude95","hack_license":7,"pickup_datetime":"2013-11-03T01:30:00-05:00"}`)
	f.Fuzz(func(t *testing.T, data string) {
		var trip, again event.Trip
		if trip.UnmarshalJSON([]byte(data)) != nil {
			return
		}
		written, err := json.Marshal(trip)
		require.NoError(t, err)
		require.NoError(t, again.UnmarshalJSON(written))
		require.Equal(t, trip, again)
	})
}

package decode_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

const key = `"medallion":"M","hack_license":"L","pickup_datetime":"2019-03-14 08:05:10"`

// read returns a record's halves in our own shape, or its error.
func read(topic decode.Topic, scope decode.Scope, value string) string {
	got, err := topic.NewDecoder(scope).Decode(context.Background(), []byte(value))
	if err != nil {
		return err.Error()
	}
	var halves []string
	for _, side := range event.Sides {
		if got.Holds[side] {
			halves = append(halves, string(got.AppendHalf(nil, side)))
		}
	}
	return strings.ReplaceAll(strings.Join(halves, " "), key, "KEY")
}

func fare(fields string) string {
	return read(decode.Topic{}, decode.OfFares, "{"+key+","+fields+"}")
}

func TestNames(t *testing.T) {
	for fields, want := range map[string]string{
		`"fareAmount":1,"extra":0.5," Tip_Amt":2`:          `{KEY,"fare_amount":1.00,"surcharge":0.50,"tip_amount":2.00}`,
		`"fare":9,"fare_amount":1`:                         `{KEY,"fare_amount":1.00}`,
		`"fare":9,"Fare_Amount":1`:                         `{KEY,"fare_amount":1.00}`,
		`"fare_amount":1,"tip_amount":null,"tip":2`:        `{KEY,"fare_amount":1.00}`,
		`"fare_amount":1,"tip":true,"total":{"due":"now"}`: `{KEY,"fare_amount":1.00}`,
		`"fare":{"amount":1},"tip_amount":{"double":2}`:    `{KEY,"fare_amount":1.00,"tip_amount":2.00}`,
		`"fare_amount":1,"ride_id":"R","unreadable":"x"`:   `{KEY,"fare_amount":1.00}`,
		`"fare_amount":1,"op":"d","source":{"app":"x"}`:    `{KEY,"fare_amount":1.00}`,
		`"fare_amount":1,"schema":"v2","payload":{"fw":1}`: `{KEY,"fare_amount":1.00}`,
		`"fare_amount":1,"tip_amount":true`:                `tip_amount: "true" is not a number`,
		`"fare_amount":1,"tip_amount":{"cents":2}`:         `tip_amount: an object is not a single value`,
		`"fare_amount":1,"payment_type":["CRD"]`:           `payment_type: an array is not a single value`,
		`"fare":"free"`:                                    `fare_amount: "free" is not a number (it came as "fare")`,

		`"price":1`: `fare_amount is missing; the record has "medallion, hack_license, pickup_datetime, price"`,
	} {
		assert.Equal(t, want, fare(fields), fields)
	}
}

func TestMissingValuesAndNumbersAsKeys(t *testing.T) {
	assert.Equal(t, `{KEY,"fare_amount":1.00}`, fare(`"fare_amount":1,"airport_fee":NaN,"x":NaN,"tolls_amount":"NaN"`))
	assert.Equal(t, `{KEY,"fare_amount":1.00}`, fare(`"fare_amount":1,"payment_type":"nan"`))
	for medallion, want := range map[string]string{
		`123.0`: `"123"`, `"123.0"`: `"123"`, `2.019000002E9`: `"2019000002"`, `"007"`: `"007"`, `"12E3"`: `"12E3"`,
		`"1.5"`: `"1.5"`, `"N/A"`: `"N/A"`, `NaN`: "medallion is missing", `"nan"`: "medallion is missing",
	} {
		trip := "{" + strings.Replace(key, `"M"`, medallion, 1) + "}"
		assert.Contains(t, read(decode.Topic{}, decode.OfTrips, trip), want, medallion)
	}
}

func TestABadCodeIsMarkedAndLosesNoRide(t *testing.T) {
	got := read(decode.Topic{}, decode.OfTrips, "{"+key+`,"rate_code":2.304,"trip_distance":1}`)
	assert.Equal(t, `{KEY,"trip_distance":1,"unreadable":"rate_code"}`, got)
	assert.Equal(t, got, read(decode.Topic{}.ForOurs(), decode.OfTrips, strings.Replace(got, "KEY", key, 1)))
}

func TestTimes(t *testing.T) {
	const local, shifted, ahead = "2019-03-14 08:05:10", "2019-03-14 04:05:10", "2019-03-14 08:05:00"
	for written, want := range map[string][3]string{ // as labelled, with wall, and with utc
		`1552550710`:                     {shifted, local, shifted},
		`1552550710.5`:                   {shifted, local, shifted},
		`1552550710000`:                  {shifted, local, shifted},
		`"1552550710999999"`:             {shifted, local, shifted},
		`1552550710999999999`:            {shifted, local, shifted},
		`"2019-03-14T08:05:10Z"`:         {shifted, local, shifted},
		`"2019-03-14 08:05:10 UTC"`:      {shifted, local, shifted},
		`"2019-03-14T08:05:10-04:00"`:    {local, local, local},
		`"2019-03-14 08:05:10"`:          {local, local, shifted},
		`20190314080510`:                 {local, local, shifted},
		`"03/14/2019 08:05:10 AM"`:       {local, local, shifted},
		`201903140805`:                   {ahead, ahead, "2019-03-14 04:05:00"},
		`"2019-03-14T08:05"`:             {ahead, ahead, "2019-03-14 04:05:00"},
		`"2019-03-14T12:05Z[UTC]"`:       {ahead, "2019-03-14 12:05:00", ahead},
		`"2019-11-03T01:30:00.25-05:00"`: {"01:30:00-05:00", "01:30:00-05:00", "01:30:00-05:00"},
	} {
		for i, times := range []decode.Times{"", decode.Wall, decode.UTC} {
			trip := `{"medallion":"N","hack_license":"L","pickup_datetime":` + written + "}"
			assert.Contains(t, read(decode.Topic{Mapping: decode.Mapping{Times: times}}, decode.OfTrips, trip), want[i],
				"%s %s", written, times)
		}
	}
	ambiguous := `{"medallion":"N","hack_license":"L","pickup_datetime":"03/04/2019 08:05"}`
	assert.Contains(t, read(decode.Topic{}, decode.OfTrips, ambiguous), "--date-order")
}

func TestEnvelopes(t *testing.T) {
	const (
		row    = `{"medallion":"M","hack_license":"L","pickup_datetime":1552550710000000,"fare_amount":`
		schema = `"schema":{"fields":[{"field":"after","fields":[` +
			`{"field":"pickup_datetime","name":"io.debezium.time.MicroTimestamp"},` +
			`{"field":"fare_amount","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]}`
		want = `{KEY,"fare_amount":11.00}`
	)
	change := func(op, after string) string {
		return `{"before":null,"after":` + after + `,"source":{"lsn":7},"op":"` + op + `"}`
	}
	for value, want := range map[string]string{
		change("c", row+`11}`):                                          want,
		change("r", row+`{"scale":1,"value":"bg=="}}`):                  want,
		`{` + schema + `,"payload":` + change("u", row+`"BEw="}`) + `}`: want,
		`{"schema":null,"payload":{` + key + `,"fare_amount":11}}`:      want,
		"\x00\x00\x00\x00\x07{" + key + `,"fare_amount":11}`:            want,
		`{` + key + `,"fare_amount":11,"op":"d"}`:                       want,
		change("d", "null"):                                             decode.ErrNoRide.Error(),
		`{"schema":null,"payload":null}`:                                decode.ErrNoRide.Error(),
		`{` + key + `,"fare_amount":11,"__deleted":"true"}`:             decode.ErrNoRide.Error(),
		change("c", row+`"BEw="}`):                                      "decimal.handling.mode",
		"\x00\x00\x00\x00\x07\x02M":                                     "--schema-registry",
	} {
		assert.Contains(t, read(decode.Topic{}, decode.OfFares, value), want, value)
	}
	assert.Equal(t, "-0.05", decode.Decimal([]byte{0xfb}, 2))
}

func TestCSV(t *testing.T) {
	const header, row = "medallion, hack_license, pickup_datetime, fare\r\n", "M,L,2019-03-14 08:05:10,11"
	headless := decode.Topic{Format: decode.CSV, Columns: []string{"medallion", "hack_license", "pickup_datetime", "fare"}}
	assert.Equal(t, `{KEY,"fare_amount":11.00}`, read(decode.Topic{Format: decode.CSV}, decode.OfFares, header+row))
	assert.Equal(t, `{KEY,"fare_amount":11.00}`, read(headless, decode.OfFares, row))
	assert.Equal(t, decode.ErrNoRide.Error(), read(headless, decode.OfFares, header))
	assert.Contains(t, read(headless, decode.OfFares, row+"\n"+row), "one row a record")
	assert.Contains(t, read(headless, decode.OfFares, row+",1"), "5 values")
	assert.Contains(t, read(decode.Topic{Format: decode.CSV}, decode.OfFares, row), "no header")
}

func TestMapping(t *testing.T) {
	topic := decode.Topic{Mapping: decode.Mapping{JoinOn: decode.JoinKey{"ride_id"}, Keep: []string{"fleet"}}}
	topic.Fields = map[string]decode.Formula{
		"ride_id": {Inputs: []string{"trip.id"}, Source: "trip.id"},
		"fare_amount": {Inputs: []string{"cents"}, Source: "cents", Evaluate: func(in []string) (string, error) {
			return in[0] + "e-2", nil
		}},
	}
	const want = `{"fare_amount":12.50,"ride_id":"7","attributes":{"fleet":"a\"b"}}`
	assert.Equal(t, want, read(topic, decode.OfFares, `{"trip":{"id":7},"cents":1250,"fleet":"a\"b"}`))
	assert.Equal(t, want, read(topic.ForOurs(), decode.OfFares, want))
	assert.Equal(t, `ride_id is missing, and so is what trip.id reads; the record has "cents"`,
		read(topic, decode.OfFares, `{"cents":1}`))
	assert.Contains(t, read(topic, decode.OfTrips, `{"trip":{"id":7}}`), "pickup_datetime is missing")

	assert.Contains(t, read(topic, decode.OfFares, `{"trip":{"id":"NULL"},"cents":1}`), "ride_id is missing")
	assert.Contains(t, read(topic, decode.OfFares, `{"ride_id":1,"cents":1,"fleet":"`+strings.Repeat("é", 200)+`"}`), `é…"`)

	cents := decode.Topic{Mapping: decode.Mapping{Fields: map[string]decode.Formula{"fare_amount": {Inputs: []string{"fare"}}}}}
	assert.Contains(t, read(cents.ForOurs(), decode.OfFares, "{"+key+`,"fare":1250}`), "fare_amount is missing")

	two := decode.Topic{Mapping: decode.Mapping{JoinOn: decode.JoinKey{"medallion", "pickup_datetime"}}}
	assert.Contains(t, read(two, decode.OfTrips, `{"medallion":"a|b","pickup":"2019-03-14 08:05:10"}`),
		`"ride_id":"a\\|b|2019-03-14 08:05:10"`)
}

func TestWholeRides(t *testing.T) {
	whole := func(fields string) string { return read(decode.Topic{}, decode.OfRides, "{"+fields+"}") }
	assert.Equal(t, `{KEY,"trip_distance":1} {KEY,"fare_amount":2.00}`, whole(key+`,"trip_distance":1,"fare_amount":2`))
	assert.Equal(t, `{KEY,"trip_distance":1}`,
		whole(key+`,"trip_distance":1,"fare_amount":null,"tip_amount":0,"tolls_amount":0`))
	assert.Contains(t, whole(key+`,"tolls_amount":5`), "fare_amount is missing")
	assert.Contains(t, whole(`"op":"u","after":{"pickup":"2019-03-14 08:05:10","fare":2}`), "would be a second ride")
	assert.Equal(t, `{KEY,"tip_amount":0.00}`, whole(key+`,"tip_amount":0`))
	assert.Contains(t, whole(key+`,"price":2,"total_amount":3`), "fare_amount is missing")
	assert.Regexp(t, `^\{"medallion":"made-up:\w+","hack_license":"1".*"cab_type":"green"\} \{`,
		whole(`"lpep_pickup_datetime":"2019-03-14 08:05:10","fare_amount":2`))
}

func TestUnusedFieldsAreNamed(t *testing.T) {
	got, err := decode.Topic{}.NewDecoder(decode.OfTrips).Decode(t.Context(),
		[]byte("{"+key+`,"fare":1,"cab":{"colour":"red"}}`))
	require.NoError(t, err)
	assert.Equal(t, []string{"fare", "cab.colour"}, got.Unused)
}

// A field that nothing knows takes a record off the short way.
func TestTheShortWayReadsAsTheLongOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	values := []string{`1`, `"1"`, `1.0`, `"nan"`, `"NA"`, `null`, `""`, `" x "`, `true`, `-2.345`, `"CRD"`, `"[1]"`,
		`1552550710000`, `20190314080510`, `"2019-11-03T01:30:00-05:00"`, `"2019-03-14 08:05:10"`}
	for range 3000 {
		side := event.Side(random.IntN(2))
		names := decode.FieldNames(decode.ScopeOf(side))
		fields := map[string]string{"medallion": `"M"`, "hack_license": `"L"`, "pickup_datetime": values[len(values)-1]}
		if side == event.Fares {
			fields["fare_amount"] = "1"
		}
		fields[names[random.IntN(len(names))]] = values[random.IntN(len(values))]
		var members []string
		for _, name := range names {
			if value, has := fields[name]; has {
				members = append(members, `"`+name+`":`+value)
			}
		}
		object := "{" + strings.Join(members, ",")
		outcome := func(end string) string {
			text, _, _ := strings.Cut(read(decode.Topic{}, decode.ScopeOf(side), object+end), "; the record has")
			return text
		}
		require.Equal(t, outcome(`,"zzz":0}`), outcome("}"), object)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{` + key + `,"fare_amount":1,"a":[{"b":"]"}],"c":{"d":NaN}}`)
	f.Add(`{"schema":{"fields":[]},"payload":{"op":"u","after":{"x":{"scale":1,"value":"AA=="}},"source":{}}}`)
	f.Add(strings.Repeat(`{"a":`, 100_000))
	f.Fuzz(func(t *testing.T, value string) {
		got, err := decode.Topic{}.NewDecoder(decode.OfFares).Decode(t.Context(), []byte(value))
		if err == nil {
			var again event.Fare
			require.NoError(t, again.UnmarshalJSON(got.AppendHalf(nil, event.Fares)))
			require.Equal(t, got.Fare, again)
		}
	})
}

package ingest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// column returns some fields of each ride, between spaces. A null is "-".
func (o outcome) column(t *testing.T, names ...string) string {
	t.Helper()
	require.NoError(t, o.err)
	require.Empty(t, o.bad)
	var values []string
	for _, ride := range o.rides {
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(ride), &fields))
		for _, name := range names {
			if fields[name] == nil {
				fields[name] = []byte("-")
			}
			values = append(values, strings.Trim(string(fields[name]), `"`))
		}
	}
	return strings.Join(values, " ")
}

// withColumn returns a file of rides that take 12 minutes, with one more column.
func withColumn(name string, cells ...string) string {
	text := "pickup_datetime,dropoff_datetime,fare_amount," + name + "\n"
	for _, cell := range cells {
		text += "2019-03-14 08:00:00,2019-03-14 08:12:00,5," + cell + "\n"
	}
	return text
}

func TestADurationIsInTheUnitThatTheTimesBearOut(t *testing.T) {
	for _, cell := range []string{
		"720", "12", "12.0", "0.2", "720000", "720000000000", "0 days 00:12:00", "0:12:00", "PT12M", "P0DT0H12M0S",
	} {
		assert.Equal(t, "720", convert(t, withColumn("trip_duration", cell)).column(t, "trip_time_in_secs"), cell)
	}
	// One meter that is wrong keeps its number, wherever it stands, and so does not change the ride's id.
	assert.Equal(t, "12 720 721",
		convert(t, withColumn("trip_duration", "12", "720", "721")).column(t, "trip_time_in_secs"))
	assert.Equal(t, "300 720 720",
		convert(t, withColumn("trip_duration", "5", "12", "12")).column(t, "trip_time_in_secs"))
}

func TestADurationThatNothingBearsOutIsLeftOutWithANote(t *testing.T) {
	for _, file := range []string{
		withColumn("trip_duration", "100"),
		"pickup_datetime,fare_amount,trip_duration\n2019-03-14 08:00:00,5,720\n",
	} {
		got, notes := withNotes(t, decode.Mapping{}, writeFiles(t, file)...)
		assert.Equal(t, "-", got.column(t, "trip_time_in_secs"))
		assert.Contains(t, notes, "trip_duration of")
	}
}

func TestTheKindOfCab(t *testing.T) {
	for want, file := range map[string]string{
		"yellow green green": withColumn("ehail_fee,color", ",yellow", ",Green", ","),
		"yellow":             withColumn("color", "silver"),
		"green":              withColumn("ehail_fee", ""),
		"yellow for-hire":    withColumn("ehail_fee,service_type", ",Yellow", ",FHVHV"),
		"yellow green": "tpep_pickup_datetime,lpep_pickup_datetime,fare_amount,ehail_fee\n" +
			"2019-03-14 08:00:00,,5,\n,2019-03-14 08:00:00,5,\n",
		"green yellow": "lpep_pickup_datetime,fare_amount,color\n2019-03-14 08:00:00,5,\n2019-03-14 08:00:00,5,yellow\n",
	} {
		assert.Equal(t, want, convert(t, file).column(t, "cab_type"))
	}
}

func TestCodesAsLabels(t *testing.T) {
	got := convert(t, withColumn("RatecodeID,trip_type,payment_type,imp_surcharge",
		"Standard rate,Street-hail,Flex Fare trip,0.3", "Nassau or Westchester,dispatch,No charge,1"))
	assert.Equal(t, "1 1 FLEX 0.30 4 2 NOC 1.00",
		got.column(t, "rate_code", "trip_type", "payment_type", "improvement_surcharge"))
}

func TestAVagueNameYieldsToABetterOne(t *testing.T) {
	got := convert(t, "pickup,tips,tpep_pickup_datetime,fare,tip\nMidtown,9,2019-03-14 08:00:00,5,1\n")
	assert.Equal(t, "2019-03-14 08:00:00 1.00", got.column(t, "pickup_datetime", "tip_amount"))
}

func TestCoordinatesAsPairs(t *testing.T) {
	type list struct {
		Pickup string    `parquet:"pickup_datetime"`
		Fare   float64   `parquet:"fare_amount"`
		Point  []float64 `parquet:"pickup_location,list"`
	}
	type point struct{ Lon, Lat float64 }
	type nested struct {
		Pickup string  `parquet:"pickup_datetime"`
		Fare   float64 `parquet:"fare_amount"`
		Point  point   `parquet:"pickup_location"`
	}
	var lists, structs bytes.Buffer
	require.NoError(t, parquet.Write(&structs, []nested{{aPickup, 5, point{-73.98, 40.75}}}))
	files := []string{
		structs.String(),
		withColumn("pickup_location", "POINT (-73.98 40.75)"),
		withColumn("Pickup Point", `"(40.75, -73.98)"`),
		`<r><record pickup_datetime="` + aPickup + `" fare_amount="5">` +
			`<pickup_location><lat>40.75</lat><lon>-73.98</lon></pickup_location></record></r>`,
	}
	for _, field := range []string{
		`"pickup_location":[-73.98, 40.75]`,
		`"pickupLocation":"40.75,-73.98"`,
		`"pickup_location":{"lat":40.75,"lng":-73.98}`,
		`"pickup":{"latitude":40.75,"longitude":-73.98}`,
		`"start_point":{"type":"Point","coordinates":[-73.98,40.75]}`,
	} {
		files = append(files, fmt.Sprintf(`{"pickup_datetime":%q,"fare_amount":5,%s}`, aPickup, field))
	}
	for _, file := range files {
		assert.Equal(t, "-73.98 40.75", convert(t, file).column(t, "pickup_longitude", "pickup_latitude"), file)
	}

	require.NoError(t, parquet.Write(&lists, []list{
		{aPickup, 5, []float64{-73.98, 40.75}}, {aPickup, 5, nil}, {aPickup, 5, []float64{-74, 41}},
	}))
	assert.Equal(t, "-73.98 - -74", convert(t, lists.String()).column(t, "pickup_longitude"))
	assert.Equal(t, "-", convert(t, withColumn("pickup_location", "Midtown")).column(t, "pickup_longitude"))
}

func TestAForHireRideHasItsOwnBill(t *testing.T) {
	const names = "hvfhs_license_num,pickup_datetime,trip_miles,trip_time,base_passenger_fare," +
		"tolls,bcf,sales_tax,congestion_surcharge,airport_fee,tips,driver_pay\n"
	const row = "HV0003,2024-03-14 08:00:00,2.1,700,20,6.94,0.55,1.78,2.75,2.5,3,15\n"
	got, notes := withNotes(t, decode.Mapping{}, writeFiles(t, names+row)...)
	assert.Equal(t, "for-hire HV0003 CRD 700 2.33 3.00",
		got.column(t, "cab_type", "vendor_id", "payment_type", "trip_time_in_secs", "surcharge", "tip_amount"))
	assert.Equal(t, "columns that were not used: \"driver_pay\"\n", notes)
	var ride event.Ride
	require.NoError(t, event.RideColumns.ParseJSON([]byte(got.rides[0]), &ride))
	assert.Equal(t, event.Cents(34_52), ride.BeforeTip())

	assert.Equal(t, []string{`3: bcf: "some" is not a number`},
		convert(t, names+row+strings.Replace(row, "0.55", "some", 1)).bad)
	assert.Equal(t, "- -",
		convert(t, withColumn("sales_tax,trip_time", "1,12")).column(t, "surcharge", "trip_time_in_secs"),
		"those names mean that only in for-hire files")
}

func TestMicrosoftsSampleIsKnownByItsSum(t *testing.T) {
	const start = "M,L,VTS,1,N,2013-01-01 00:00:00.000,2013-01-01 00:02:00.000,1,120,0.4," +
		"-73.1,40.1,-73.2,40.2,CRD,10,1,0.5,"
	assert.Equal(t, "4.00 17.50 2.00",
		convert(t, start+"4,17.5,2,1,1").column(t, "tolls_amount", "total_amount", "tip_amount"))
	assert.ErrorContains(t, convert(t, start+"2,4,17.5,1,1").err, "it has no header")
}

func TestRowsUnderAnUnknownHeaderAreNotTakenForDEBS(t *testing.T) {
	got := convert(t, "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q\n"+
		"M,L,2013-01-01 00:00:00,2013-01-01 00:02:00,120,0.4,-73.1,40.1,-73.2,40.2,CSH,3.5,1,0.5,2,4,11")
	assert.ErrorContains(t, got.err, "not taxi data")
}

func TestUnusedColumnsAreNamedOnce(t *testing.T) {
	file := withColumn("Unnamed: 0,driver,total,total_amount", "0,Ann,9,6")
	_, notes := withNotes(t, decode.Mapping{}, writeFiles(t, file, file, jsonRows)...)
	assert.Equal(t, 1, strings.Count(notes, `columns that were not used: "driver, total, x.y"`+"\n"), notes)
}

package schema

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
)

// The same trip, with the 14 fields of TLC's files of 2013, in each encoding.
const (
	medallion, licence = "89D227B655E5C82AECF13C3F540D4CF4", "BA96DE419E711691B9445D6A6307C170"

	ownTrip = `{"medallion":"` + medallion + `","hack_license":"` + licence + `","vendor_id":"CMT","rate_code":1,` +
		`"store_and_fwd_flag":"N","pickup_datetime":"2013-01-01 10:11:48","dropoff_datetime":"2013-01-01 10:18:10",` +
		`"passenger_count":4,"trip_time_in_secs":382,"trip_distance":1.3,"pickup_longitude":-73.978165,` +
		`"pickup_latitude":40.757977,"dropoff_longitude":-73.989838,"dropoff_latitude":40.751171}`

	tripProto = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message Trip {
			string medallion = 1; string hack_license = 2; string vendor_id = 3; int32 rate_code = 4;
			string store_and_fwd_flag = 5; google.protobuf.Timestamp pickup_datetime = 6;
			google.protobuf.Timestamp dropoff_datetime = 7; int32 passenger_count = 8; int32 trip_time_in_secs = 9;
			double trip_distance = 10; double pickup_longitude = 11; double pickup_latitude = 12;
			double dropoff_longitude = 13; double dropoff_latitude = 14;
		}`
	tripText = `medallion: "` + medallion + `" hack_license: "` + licence + `" vendor_id: "CMT" rate_code: 1
		store_and_fwd_flag: "N" pickup_datetime {seconds: 1357053108} dropoff_datetime {seconds: 1357053490}
		passenger_count: 4 trip_time_in_secs: 382 trip_distance: 1.3 pickup_longitude: -73.978165
		pickup_latitude: 40.757977 dropoff_longitude: -73.989838 dropoff_latitude: 40.751171`

	debeziumSource = `{"version":"3.7.1.Final","connector":"postgresql","name":"fleet","ts_ms":1357053490000,` +
		`"snapshot":"false","db":"fleet","sequence":"[null,\"26752312\"]","schema":"public","table":"trips",` +
		`"txId":731,"lsn":26752312,"xmin":null}`
)

type encodedTrip struct {
	name  string
	topic decode.Topic
	value []byte
}

func encodedTrips(t testing.TB) []encodedTrip {
	const double = `["null","double"]`
	instant := logical("long", "timestamp-millis")
	fake, reader := newFakeRegistry(t)
	fake.set("/schemas/ids/1", answer{Schema: recordOf("Trip",
		"medallion", `"string"`, "hack_license", `"string"`, "vendor_id", `"string"`, "rate_code", `"int"`,
		"store_and_fwd_flag", `["null","string"]`, "pickup_datetime", instant, "dropoff_datetime", instant,
		"passenger_count", `"int"`, "trip_time_in_secs", `"int"`, "trip_distance", `"double"`,
		"pickup_longitude", double, "pickup_latitude", double,
		"dropoff_longitude", double, "dropoff_latitude", double)})
	fake.set("/schemas/ids/2", answer{SchemaType: "PROTOBUF", Schema: tripProto})
	inAvro := avro(medallion, licence, "CMT", 1, 1, "N", pickupSeconds*1000, (pickupSeconds+382)*1000, 4, 382, 1.3,
		1, -73.978165, 1, 40.757977, 1, -73.989838, 1, 40.751171)
	inProtobuf := append([]byte{0}, protobuf(t, tripProto, tripText)...)

	renames := decode.Mapping{Fields: map[string]decode.Formula{
		"medallion":       {Inputs: []string{"cab.id"}},
		"hack_license":    {Inputs: []string{"driver"}},
		"pickup_datetime": {Inputs: []string{"started_at"}},
	}}
	renamed := strings.NewReplacer(`"medallion":"`+medallion+`"`, `"cab":{"id":"`+medallion+`"}`,
		"hack_license", "driver", "pickup_datetime", "started_at").Replace(ownTrip)
	row := strings.NewReplacer(`"2013-01-01 10:11:48"`, "1357035108000000", `"2013-01-01 10:18:10"`, "1357035490000000")
	change := `{"before":null,"after":` + row.Replace(ownTrip) + `,"source":` + debeziumSource + `,"op":"c","ts_ms":1}`
	return []encodedTrip{
		{"own", decode.Topic{}, []byte(ownTrip)},
		{"mapped", decode.Topic{Mapping: renames}, []byte(renamed)},
		{"avro", decode.Topic{Schemas: reader}, prefixed(1, inAvro)},
		{"protobuf", decode.Topic{Schemas: reader}, prefixed(2, inProtobuf)},
		{"debezium", decode.Topic{}, []byte(change)},
	}
}

func TestEveryEncodingGivesTheSameTrip(t *testing.T) {
	for _, c := range encodedTrips(t) {
		decoded, err := c.topic.NewDecoder(decode.OfTrips).Decode(t.Context(), c.value)
		require.NoError(t, err, c.name)
		trip, err := decoded.Trip.MarshalJSON()
		require.NoError(t, err)
		require.JSONEq(t, ownTrip, string(trip), c.name)
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, c := range encodedTrips(b) {
		b.Run(c.name, func(b *testing.B) {
			decoder, ctx := c.topic.NewDecoder(decode.OfTrips), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				if _, err := decoder.Decode(ctx, c.value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

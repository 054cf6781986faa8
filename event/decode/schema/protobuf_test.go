package schema

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/tipstream/tipstream/event/decode"
)

const everyProto = `syntax = "proto3";
package fleet.v1;
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/empty.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/money.proto";
message Ride {
	message Cab { string id = 1; Cab next = 2; }
	Cab cab = 1;
	v1.PayMethod method = 2;
	google.protobuf.Timestamp at = 3;
	google.protobuf.Duration took = 4;
	google.protobuf.DoubleValue wrapped = 5;
	confluent.type.Decimal exact = 6;
	google.type.Money price = 7;
	float f = 8; int32 i = 9; sint64 s = 10; fixed64 u = 11; sfixed32 x = 12; bool b = 13; bytes raw = 14;
	optional int32 maybe = 15;
	oneof payer { string account = 16; int64 card = 17; }
	repeated int32 zones = 18;
	repeated Cab others = 19;
	map<string, string> tags = 20;
	map<int32, double> legs = 21;
	google.protobuf.Empty nothing = 22;
}
enum PayMethod { PAY_METHOD_UNSPECIFIED = 0; PAY_METHOD_CASH = 1; }`

const everyValue = `cab {id: "7A21" next {id: "B"}} method: PAY_METHOD_CASH at {seconds: 1357053108 nanos: 5000000}
	took {seconds: 381 nanos: 600000000} wrapped {} exact {value: "\x02\x8a" precision: 3 scale: 2}
	price {currency_code: "USD" units: -1 nanos: -150000000} f: 2.1 i: -1 s: -2 u: 18446744073709551615 x: -3 b: true
	raw: "\x02\x8a" maybe: 0 card: 0 zones: [1, -2] others {id: "C"} tags {key: "fleet" value: "north"}
	legs {key: 1 value: 0.5} nothing {}`

func TestProtobufValues(t *testing.T) {
	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(descriptorOf(t, everyProto)))
	require.NoError(t, err)
	for _, schema := range []string{everyProto, base64.StdEncoding.EncodeToString(descriptor)} {
		reader := readerOf(t, decode.Protobuf, schema)
		assert.Equal(t, map[string]string{
			"cab.id": "7A21", "cab.next": `{"id":"B","next":null}`, "method": "CASH", "at": "2013-01-01T15:11:48.005Z",
			"took": "382", "wrapped": "0", "exact": "6.50", "price": "-1.15", "f": "2.1", "i": "-1", "s": "-2",
			"u": "18446744073709551615", "x": "-3", "b": "true", "raw": "Aoo=", "maybe": "0",
			"account": "", "card": "0",
			"zones": "[1,-2]", "others": `[{"id":"C","next":null}]`, "tags.fleet": "north",
			"legs.1": "0.5", "nothing": "",
		}, fieldsOf(t, reader, protobuf(t, everyProto, everyValue)))
		assert.Equal(t, map[string]string{
			"cab": "", "method": "", "at": "", "took": "", "wrapped": "", "exact": "", "price": "", "f": "0", "i": "0",
			"s": "0", "u": "0", "x": "0", "b": "false", "raw": "", "maybe": "", "account": "", "card": "",
			"zones": "[]", "others": "[]", "nothing": "",
		}, fieldsOf(t, reader, prefixed(1, []byte{0})))
	}
}

func TestProtobufFieldsThatComeTwiceOrAreUnknown(t *testing.T) {
	first := protobuf(t, everyProto, `cab {id: "7A21"} i: 1 account: "a" zones: [1]`)
	second := protobuf(t, everyProto, `cab {next {}} i: 2 card: 4 method: 9`)
	unpacked := protowire.AppendVarint(protowire.AppendTag(nil, 18, protowire.VarintType), 2)
	unknown := protowire.AppendString(protowire.AppendTag(nil, 99, protowire.BytesType), "new")
	fields := fieldsOf(t, readerOf(t, decode.Protobuf, everyProto), slices.Concat(first, unknown, second, unpacked))
	assert.Subset(t, fields, map[string]string{
		"cab.id": "7A21", "cab.next": `{"id":"","next":null}`, "i": "2", "account": "", "card": "4", "zones": "[1,2]",
		"method": "UNRECOGNIZED_9",
	})
}

func TestWhatAMissingProtobufFieldMeans(t *testing.T) {
	const fields = `string medallion = 1; double fare_amount = 2; double tip_amount = 3; double extra = 4;
		double trip_distance = 5; int64 dropoff_datetime = 6; double pickup_latitude = 7; int32 payment_type = 8;`
	const proto3 = `syntax = "proto3"; message Ride {` + fields + `}`
	const implicit = `edition = "2023"; option features.field_presence = IMPLICIT; message Ride {` + fields + `}`
	for _, c := range []struct{ schema, text, want string }{
		{proto3, `fare_amount: 6.5`, "6.5,0,0,0,,,"},
		{proto3, `extra: 0.5`, "0,0,0.5,0,,,"},
		{proto3, `tip_amount: 2`, ",2,,,,,"},
		{proto3, ``, ",0,,,,,"},
		{`syntax = "proto3"; message Ride { string medallion = 1; optional double tip_amount = 3; }`, ``, ""},
		{`syntax = "proto2"; message Ride { optional string medallion = 1; optional double tip = 3; }`, ``, ""},
		{`edition = "2023"; message Ride {` + fields + `}`, `fare_amount: 6.5`, "6.5,,,,,,"},
		{implicit, `extra: 1`, "0,0,1,0,,,"},
	} {
		var record decode.Record
		value := protobuf(t, c.schema, `medallion: "7A21" `+c.text)
		require.NoError(t, readerOf(t, decode.Protobuf, c.schema).Read(t.Context(), value, &record))
		assert.Equal(t, c.want, strings.Join(record.Cells[1:], ","), "%s of %s", c.text, c.schema)
	}
}

func TestWhichProtobufMessageARecordIs(t *testing.T) {
	path := writeFiles(t, "ride.proto", `syntax = "proto3"; package fleet;
		message Trip { int32 km = 1; }
		message Bill { int32 cents = 1; message Line { int32 item = 1; } }`)
	open := func(message string) *Reader {
		file, err := Open(decode.Protobuf, path, message)
		require.NoError(t, err)
		return &Reader{File: file}
	}
	const body = raw("\x08\x07")
	assert.Contains(t, fieldsOf(t, open(""), avro(body)), "km")
	assert.Contains(t, fieldsOf(t, open(""), prefixed(1, avro(0, body))), "km")
	assert.Contains(t, fieldsOf(t, open(""), prefixed(1, avro(1, 1, body))), "cents")
	assert.Contains(t, fieldsOf(t, open(""), prefixed(1, avro(2, 1, 0, body))), "item")
	assert.Contains(t, fieldsOf(t, open("Bill"), avro(body)), "cents")
	assert.Contains(t, fieldsOf(t, open("fleet.Bill.Line"), prefixed(1, avro(1, 5, body))), "item")
	for _, indexes := range [][]byte{nil, avro(-1), avro(1, 2), avro(2, 0, 0), avro(1 << 50)} {
		assert.ErrorIs(t, errorOf(t, open(""), prefixed(1, indexes)), errNoSuchMessage)
	}
	_, err := Open(decode.Protobuf, path, "Fare")
	assert.ErrorContains(t, err, "no message Fare, but fleet.Trip, fleet.Bill, fleet.Bill.Line")
}

func TestProtobufImportsOnDisk(t *testing.T) {
	const ride = `syntax = "proto3"; package fleet.v1;
		import "fleet/cab.proto"; import "buf/validate/validate.proto"; import "confluent/meta.proto";
		message Ride { Cab cab = 1 [(buf.validate.field).required = true, (confluent.field_meta) = {doc: "x"}]; }`
	const cab = `syntax = "proto3"; package fleet; import "fleet/v1/ride.proto"; message Cab { int32 id = 1; }`
	file, err := Open(decode.Protobuf, writeFiles(t, "fleet/v1/ride.proto", ride, "fleet/cab.proto", cab), "")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"cab.id": "7"}, fieldsOf(t, &Reader{File: file}, []byte("\x0a\x02\x08\x07")))

	_, err = Open(decode.Protobuf, writeFiles(t, "ride.proto", ride), "")
	assert.ErrorContains(t, err, "the type Cab of fleet.v1.Ride.cab is not defined: put fleet/cab.proto")
	_, err = Open(decode.Protobuf, writeFiles(t, "ride.proto", "message Ride {\n int32 = 1; }"), "")
	assert.ErrorContains(t, err, "ride.proto:2:")
}

func TestDamagedProtobuf(t *testing.T) {
	deep := []byte{}
	for range 200 {
		deep = protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), deep)
	}
	reader := readerOf(t, decode.Protobuf, everyProto)
	for want, value := range map[string][]byte{
		"empty record":           nil,
		"ends in the middle":     []byte("\x0a\xff\xff\xff\xff\x0f"),
		"not of the type of cab": []byte("\x08\x01"),
		"of no type":             []byte("\x0f"),
		"too deeply":             protowire.AppendBytes([]byte{0x0a}, deep),
		"not Protobuf":           bytes.Repeat([]byte{0x0b}, 1<<20), // groups that never end
	} {
		assert.ErrorContains(t, errorOf(t, reader, value), want)
	}
}

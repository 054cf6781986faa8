package schema

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// isBuiltIn reports whether a file or a type is one that producers import without giving it to their registry.
func isBuiltIn(name string) bool {
	name = strings.ReplaceAll(name, "/", ".")
	return strings.HasPrefix(name, "google.protobuf.") ||
		strings.HasPrefix(name, "google.type.") ||
		strings.HasPrefix(name, "confluent.")
}

// builtInFiles define those of such types that a ride may have. The others are read as bytes.
var builtInFiles = sync.OnceValue(func() (files []*protoFile) {
	for _, text := range []string{
		`package google.protobuf;
		message Timestamp { int64 seconds = 1; int32 nanos = 2; }
		message Duration { int64 seconds = 1; int32 nanos = 2; }
		message DoubleValue { double value = 1; }
		message FloatValue { float value = 1; }
		message Int64Value { int64 value = 1; }
		message UInt64Value { uint64 value = 1; }
		message Int32Value { int32 value = 1; }
		message UInt32Value { uint32 value = 1; }
		message BoolValue { bool value = 1; }
		message StringValue { string value = 1; }
		message BytesValue { bytes value = 1; }`,
		`package google.type;
		message Decimal { string value = 1; }
		message Money { int64 units = 2; int32 nanos = 3; }
		message LatLng { double latitude = 1; double longitude = 2; }
		message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
		message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }
		message DateTime {
			int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6;
			google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9;
		}
		message TimeZone { string id = 1; }`,
		`package confluent.type;
		message Decimal { bytes value = 1; int32 scale = 3; }`,
	} {
		file, err := parseProto(source{"built-in", `syntax = "proto3"; ` + text})
		if err != nil {
			panic(err) // Every test of Protobuf would show it.
		}
		files = append(files, file)
	}
	return files
})

// wellKnown writes a message as one value. The slots are in the order of its fields above.
type wellKnown func(c *cells, m *protoMessage, slots []slot, at *place)

var wellKnownTypes = map[string]wellKnown{
	"google.protobuf.Timestamp":   writeTimestamp,
	"google.protobuf.Duration":    writeDuration,
	"google.protobuf.DoubleValue": writeWrapped,
	"google.protobuf.FloatValue":  writeWrapped,
	"google.protobuf.Int64Value":  writeWrapped,
	"google.protobuf.UInt64Value": writeWrapped,
	"google.protobuf.Int32Value":  writeWrapped,
	"google.protobuf.UInt32Value": writeWrapped,
	"google.protobuf.BoolValue":   writeWrapped,
	"google.protobuf.StringValue": writeWrapped,
	"google.protobuf.BytesValue":  writeWrapped,
	"google.type.Decimal":         writeWrapped,
	"google.type.Money":           writeMoney,
	"google.type.Date":            writeDate,
	"confluent.type.Decimal":      writeDecimal,
}

func writeWrapped(c *cells, m *protoMessage, slots []slot, at *place) {
	c.protoValue(&m.fields[0], slots[0].last, at)
}

func writeTimestamp(c *cells, _ *protoMessage, slots []slot, at *place) {
	c.time(at, time.Unix(int64(slots[0].last.number), slots[1].int32()), time.RFC3339Nano)
}

// writeDuration rounds to seconds, which is what a trip's time is in.
func writeDuration(c *cells, _ *protoMessage, slots []slot, at *place) {
	fraction := time.Duration(slots[1].int32())
	c.integer(at, int64(slots[0].last.number)+int64(fraction.Round(time.Second)/time.Second))
}

func writeMoney(c *cells, _ *protoMessage, slots []slot, at *place) {
	nanos := float64(int64(slots[0].last.number))*1e9 + float64(slots[1].int32())
	c.float(at, nanos/1e9, 64)
}

func writeDate(c *cells, _ *protoMessage, slots []slot, at *place) {
	c.label(at, fmt.Sprintf("%04d-%02d-%02d", slots[0].int32(), slots[1].int32(), slots[2].int32()))
}

func writeDecimal(c *cells, _ *protoMessage, slots []slot, at *place) {
	c.decimal(at, slots[0].last.bytes, slots[1].int32())
}

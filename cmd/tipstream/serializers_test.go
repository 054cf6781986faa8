//go:build integration

package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
)

const serializedFile = `
join_on: ride_id
trips:
  fields: {medallion: cab.id, pickup_datetime: started_at}
`

// In its second version a trip has lost a field and gained one, and a fare has gained its tolls.
var fleetSchemas = map[string][2][2]string{
	"avro": {
		{avroTrip(`{"name":"note","type":["null","string"],"default":null}`), avroFare("")},
		{
			avroTrip(`{"name":"passengers","type":"int","default":1}`),
			avroFare(`{"name":"tolls","type":"float","default":0},`),
		},
	},
	"protobuf": {{"v1.Trip", "v1.Billing.Fare"}, {"v2.Trip", "v2.Billing.Fare"}},
	"json": {
		{`{"title":"Trip","type":"object"}`, `{"title":"Fare","type":"object"}`},
		{`{"title":"Trip","required":["passengers"]}`, `{"title":"Fare","required":["tolls"]}`},
	},
}

func avroTrip(more string) string {
	return `{"type":"record","name":"Trip","namespace":"fleet","fields":[
		{"name":"ride_id","type":"string"},` + more + `,
		{"name":"cab","type":{"type":"record","name":"Cab","fields":[{"name":"id","type":"string"}]}},
		{"name":"started_at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"trip_distance","type":["null","float"]}]}`
}

func avroFare(more string) string {
	const cents = `{"type":"bytes","logicalType":"decimal","precision":8,"scale":2}`
	return `{"type":"record","name":"Fare","fields":[{"name":"ride_id","type":"string"},` + more + `
		{"name":"payment_type","type":{"type":"enum","name":"PaymentType","symbols":["CASH","CARD"]}},
		{"name":"fare_amount","type":` + cents + `},{"name":"tip_amount","type":["null",` + cents + `]}]}`
}

func protoRides(version, trip, fare string) string {
	return `syntax = "proto3"; package ` + version + `;
		import "fleet/cab.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		message Trip {
			string ride_id = 1; fleet.Cab cab = 2; google.protobuf.Timestamp started_at = 3;
			float trip_distance = 4; ` + trip + `
		}
		message Billing {
			enum PaymentType { PAYMENT_TYPE_UNSPECIFIED = 0; CARD = 1; }
			message Fare {
				string ride_id = 1; PaymentType payment_type = 2; double fare_amount = 3;
				google.protobuf.DoubleValue tip_amount = 4; ` + fare + `
			}
		}`
}

var protoFiles = map[string]string{
	"fleet/cab.proto": `syntax = "proto3"; package fleet; message Cab { string id = 1; }`,
	"v1.proto":        protoRides("v1", "string note = 5;", ""),
	"v2.proto":        protoRides("v2", "int32 passengers = 6;", "float tolls = 5;"),
}

// writeDescriptors stands in for protoc.
func (s *shell) writeDescriptors() {
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(protoFiles)}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	files, err := compiler.Compile(s.t.Context(), slices.Sorted(maps.Keys(protoFiles))...)
	require.NoError(s.t, err)
	var set descriptorpb.FileDescriptorSet
	for _, file := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	encoded, err := proto.Marshal(&set)
	require.NoError(s.t, err)
	s.write("schemas.pb", string(encoded))
}

// asProtoText does as Confluent's registry, which takes a descriptor and gives back its text.
func asProtoText(schema string) string {
	var file descriptorpb.FileDescriptorProto
	descriptor, err := base64.StdEncoding.DecodeString(schema)
	if err != nil || proto.Unmarshal(descriptor, &file) != nil {
		return schema
	}
	return protoFiles[file.GetName()]
}

const ridesPerVersion = 20

// serialize sends rides in one version of their schemas, counted from 0.
func (s *shell) serialize(registry, encoding string, version int) {
	var lines strings.Builder
	for i := range ridesPerVersion {
		id := fmt.Sprintf("%d-%d", version, i)
		halves := [2]map[string]any{
			{"ride_id": id, "cab": map[string]string{"id": "7A21"},
				"started_at": "2025-01-15T23:30:00Z", "trip_distance": 2.1},
			{"ride_id": id, "payment_type": "CARD", "fare_amount": "17.10", "tip_amount": "3.05"},
		}
		if version == 1 {
			halves[event.Trips]["passengers"], halves[event.Fares]["tolls"] = 3, 6.94
		}
		for _, side := range event.Sides {
			require.NoError(s.t, json.NewEncoder(&lines).Encode(map[string]any{
				"topic": s.brokers.Topic(side), "schema": fleetSchemas[encoding][version][side], "value": halves[side],
			}))
		}
	}
	script := filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "serialize.py")
	s.ends(0, s.launch(lines.String(), fixture.Python(), script, s.brokers.Kafka[0], registry, encoding))
}

func TestConfluentsSerializers(t *testing.T) {
	for encoding := range fleetSchemas {
		t.Run(encoding, func(t *testing.T) {
			s := newShell(t).withBrokers()
			registry := &standIn{subjects: map[string][]int{}, rewrite: asProtoText}
			server := httptest.NewServer(registry)
			t.Cleanup(server.Close)
			s.writeDescriptors()
			s.write("tipstream.yaml", serializedFile)
			s.write("password", "hunter2")
			worker := s.serve("run", "--config=tipstream.yaml", "--schema-registry", server.URL,
				"--schema-registry-user=fleet", "--schema-registry-password-file=password")

			s.serialize(server.URL, encoding, 0)
			s.awaitStatus(func(status stream.Status) bool { return status.Settled == ridesPerVersion })

			registry.setDown(true)
			s.serialize(server.URL, encoding, 1)
			testbed.Eventually(t, "the worker to ask again and to say why it waits", func() bool {
				return registry.refusals() > 4 && strings.Contains(worker.stderr.String(), "503 Service Unavailable")
			})
			waiting := s.status()
			assert.EqualValues(t, ridesPerVersion, waiting.Predictions)
			assert.Zero(t, waiting.Trips.Rejected()+waiting.Fares.Rejected())
			registry.setDown(false)
			s.awaitStatus(func(status stream.Status) bool { return status.Settled == 2*ridesPerVersion })

			s.ends(0, s.launch("\x00\x00\x00\x01\x01garbage",
				"kcat", "-P", "-b", s.brokers.Kafka[0], "-t", s.brokers.TripsTopic))
			done := s.awaitStatus(func(status stream.Status) bool { return status.Trips.Read == 2*ridesPerVersion+1 })
			assert.EqualValues(t, 1, done.Trips.Rejected()+done.Fares.Rejected())
			assert.Contains(t, s.ok("rejects"), "has no schema 257")
			assert.NotContains(t, worker.stderr.String(), telltale)

			rides := s.ok("subscribe", "predictions", "--from=start", fmt.Sprint("--count=", 2*ridesPerVersion))
			for _, ride := range decodeLines[map[string]any](t, rides) {
				want := map[string]any{
					"medallion": "7A21", "pickup_datetime": "2025-01-15 18:30:00", "trip_distance": 2.1,
					"payment_type": "CRD",
					"fare_amount":  17.1, "tip_amount": 3.05, "passenger_count": nil, "tolls_amount": nil,
				}
				if strings.HasPrefix(ride["ride_id"].(string), "1-") {
					want["passenger_count"], want["tolls_amount"] = 3.0, 6.94
				}
				assert.Subset(t, ride, want)
			}
		})
	}
}

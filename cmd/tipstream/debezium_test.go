//go:build integration && unix

package main

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
)

const debeziumSettings = `name=fleet
connector.class=io.debezium.connector.postgresql.PostgresConnector
offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
database.hostname=127.0.0.1
database.port=%s
database.user=fleet
database.password=hunter2
database.dbname=postgres
plugin.name=pgoutput
topic.prefix=%s
`

// A NUMERIC with no scale, and a TIMESTAMP with a zone or of milliseconds, each have an encoding of their own.
const fleetTables = `
	CREATE TABLE trips (ride_id bigint PRIMARY KEY, medallion text, pickup_datetime timestamp,
		dropoff_datetime timestamptz, trip_distance numeric);
	CREATE TABLE fares (ride_id bigint PRIMARY KEY, pickup_datetime timestamp(3), payment_type text,
		fare_amount numeric(8, 2), tip_amount numeric(8, 2), tolls_amount numeric(8, 2));`

func insertRide(id int) string {
	return fmt.Sprintf(`INSERT INTO trips VALUES (%d, '7A21', '2025-01-15 18:30:00', '2025-01-15 18:45:00-05', 2.125);
		INSERT INTO fares VALUES (%[1]d, '2025-01-15 18:30:00', 'card', 17.10, 3.05, NULL);`, id)
}

func TestDebeziumOnPostgreSQL(t *testing.T) {
	jars := os.Getenv("TIPSTREAM_TEST_DEBEZIUM")
	require.NotEmpty(t, jars, "name a folder with the jars of testdata/debezium/pom.xml in TIPSTREAM_TEST_DEBEZIUM")
	for name, settings := range map[string]string{
		"as it comes":     "",
		"in Avro":         "",
		"without schemas": "converter.schemas.enable=false\ndecimal.handling.mode=string\ntime.precision.mode=connect",
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t).withBrokers()
			db := testbed.Postgres(t, "wal_level=logical")
			dbURL, err := url.Parse(db)
			require.NoError(t, err)
			testbed.ExecPostgres(t, db, fleetTables+insertRide(1))
			prefix := s.brokers.Name
			s.write("tipstream.yaml", fmt.Sprintf(
				"join_on: ride_id\ntrips: {topic: %s.public.trips}\nfares: {topic: %[1]s.public.fares}\n", prefix))
			s.env = append(s.env, "TIPSTREAM_CONFIG=tipstream.yaml")
			program := filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "debezium", "Forward.java")
			java := []string{"-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", jars + "/*", program, s.brokers.Kafka[0]}
			if name == "in Avro" {
				registry := httptest.NewServer(&standIn{subjects: map[string][]int{}})
				t.Cleanup(registry.Close)
				java = append(java, registry.URL)
				s.env = append(s.env,
					"TIPSTREAM_SCHEMA_REGISTRY="+registry.URL, "TIPSTREAM_SCHEMA_REGISTRY_TOKEN=hunter2")
			}
			s.serve("run")
			engine := s.launch(fmt.Sprintf(debeziumSettings, dbURL.Port(), prefix)+settings, "java", java...)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(engine.stderr.String())
				}
			})
			testbed.Eventually(t, "Debezium's snapshot", func() bool {
				return strings.Contains(engine.stderr.String(), "Snapshot ended")
			})
			s.awaitStatus(func(status stream.Status) bool { return status.Settled == 1 })

			testbed.ExecPostgres(t, db, insertRide(2))
			s.awaitStatus(func(status stream.Status) bool { return status.Settled == 2 })
			// The second update puts back what the row had, and is still no duplicate.
			testbed.ExecPostgres(t, db, "UPDATE fares SET fare_amount = 19.99 WHERE ride_id = 2")
			testbed.ExecPostgres(t, db, "UPDATE fares SET fare_amount = 17.10 WHERE ride_id = 2")
			// A delete is two records: the change, and a tombstone.
			testbed.ExecPostgres(t, db,
				"DELETE FROM fares WHERE ride_id = 1; DELETE FROM trips WHERE ride_id = 1;"+insertRide(3))
			status := s.awaitStatus(func(status stream.Status) bool {
				return status.Settled == 3 && status.Trips.Read == 5 && status.Fares.Read == 7
			})
			require.Zero(t, status.Trips.Rejected()+status.Fares.Rejected(), s.ok("rejects"))
			assert.Equal(t, [3]int64{2, 2, 2}, [3]int64{status.Trips.Skipped, status.Fares.Skipped, status.Fares.Revising})

			want := map[string]any{
				"medallion": "7A21", "pickup_datetime": "2025-01-15 18:30:00",
				"dropoff_datetime": "2025-01-15 18:45:00",
				"trip_distance":    2.125, "payment_type": "CRD",
				"fare_amount": 17.1, "tip_amount": 3.05, "tolls_amount": nil,
			}
			rides := s.ok("subscribe", "predictions", "--from=start", "--count=3")
			for _, ride := range decodeLines[map[string]any](t, rides) {
				assert.Subset(t, ride, want)
			}
			revised := decodeLines[map[string]any](t, s.ok("subscribe", "revised", "--from=start", "--count=2"))
			assert.Subset(t, revised[0], map[string]any{"ride_id": "2", "revision": 1.0, "fare_amount": 19.99})
			assert.Subset(t, revised[1], map[string]any{"ride_id": "2", "revision": 2.0, "fare_amount": 17.1})
		})
	}
}

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
)

// produceTheirs sends values as another program would, with none of our headers.
func (s *shell) produceTheirs(topic, key string, values ...string) {
	s.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers.Kafka...))
	require.NoError(s.t, err)
	defer client.Close()
	for _, value := range values {
		record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
		require.NoError(s.t, client.ProduceSync(s.t.Context(), record).FirstErr())
	}
}

func TestACorrectedPipelineFileMendsMalformedRecords(t *testing.T) {
	const file = "time_zone: America/Chicago\njoin_on: ride_id\n" +
		"fares: {fields: {ride_id: %s, fare_amount: fare_amount / 100}, keep: [till]}\n"
	s := newShell(t).withBrokers()
	s.write("wrong.yaml", fmt.Sprintf(file, "journey"))
	s.write("right.yaml", fmt.Sprintf(file, "trip"))
	worker := s.serve("run", "--config=wrong.yaml", "--shards=2", "--window=1s")
	s.produceTheirs(s.brokers.TripsTopic, "R1", `{"ride_id":"R1","medallion":"A","pickup":"2025-11-02T01:30:00-06:00"}`)
	s.produceTheirs(s.brokers.FaresTopic, "R1", `{"trip":"R1","fare_amount":1250,"till":"7"}`)
	s.awaitRejects(2)
	s.interrupt(0, worker)
	s.serve("run", "--config=wrong.yaml", "--shards=2", "--accept=settings")

	assert.Contains(t, s.fails(1, "rejects", "retry", "--dry-run"),
		"1 record cannot be read without the pipeline's --config")
	assert.Equal(t, "1 trips, 0 fares, 1 malformed", s.retry(1, "", "--config=wrong.yaml", "--dry-run"))
	assert.Equal(t, "1 trips, 0 fares", s.retry(0, "", "--reason=unmatched"))
	assert.Equal(t, "0 trips, 1 fares", s.retry(0, "", "--reason=malformed", "--config=right.yaml"))
	status := s.awaitPredictions(1)
	assert.Zero(t, status.Trips.Misplaced+status.Fares.Misplaced)
	ride := decodeLines[event.Prediction](t, s.ok("subscribe", "--count=1"))[0]
	assert.Equal(t, event.Cents(1250), ride.Fare.Amount)
	assert.Equal(t, "2025-11-02 01:30:00", ride.Trip.Pickup.String())
	assert.EqualValues(t, `{"till":"7"}`, ride.Trip.Attributes)
	assert.Equal(t, "0 trips, 0 fares, 2 known", s.retry(0, "", "--config=right.yaml"))
}

func TestAWholeRideIsMendedAndRetried(t *testing.T) {
	s := newShell(t).withBrokers()
	topic := s.brokers.TripsTopic
	s.write("rides.yaml", fmt.Sprintf("trips: {topic: %s}\nfares: {topic: %[1]s}\n", topic))
	s.serve("run", "--config=rides.yaml")
	const sound = `{"pickup":"2025-01-01 10:00:00","distance":2,"fare_amount":9}`
	s.produceTheirs(topic, "", sound, sound, `{"pickup":"2025-01-01 11:00:00","distance":3,"fare_amount":"oops"}`)
	s.awaitRejects(2)

	mended := strings.ReplaceAll(s.ok("rejects", "list"), "oops", "12")
	both := "--reason=malformed,duplicate"
	assert.Equal(t, "0 trips, 1 fares, 1 known", s.retry(0, mended, "-", both))
	s.awaitPredictions(2)
	assert.Equal(t, "0 trips, 0 fares, 2 known", s.retry(0, mended, "-", both))
}

package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// storedRides returns the messages of rides as a client of another kind gets them.
func (s *shell) storedRides() (messages []string) {
	s.t.Helper()
	nats, err := broker.DialNATS(s.t.Context(), s.brokers)
	require.NoError(s.t, err)
	defer nats.Close()
	for message, err := range nats.Read(s.t.Context(), broker.Span{Subject: nats.Subject(broker.AnyRide)}) {
		require.NoError(s.t, err)
		messages = append(messages, string(message.Data))
	}
	return messages
}

func TestOnlyTheStreamLacksTheNullsThatAreOmitted(t *testing.T) {
	s := newShell(t).withBrokers()
	s.env = append(s.env, "TIPSTREAM_LAKE_EVERY=100ms") // The lake is one of the sinks that are awaited.
	topic := s.brokers.Name + ".out"
	sink := "--sink=kafka:" + topic + "?with=settled,revised"
	worker := s.serve("run", "--omit-nulls", "--checkpoint-every=1h", sink)
	s.produce(event.Trips, "7A21", aTrip)
	s.produce(event.Fares, "7A21", aFare)
	s.awaitSinks(2)
	s.produce(event.Fares, "7A21", strings.Replace(aFare, "}", `,"tip_amount":1}`, 1))
	s.awaitSinks(3)
	answer, err := http.Get(worker.dashboard() + "/v1/rides")
	require.NoError(t, err)
	defer answer.Body.Close()
	listed, err := io.ReadAll(answer.Body)
	require.NoError(t, err)

	// The next worker has no checkpoint, so it reads both messages back. It need not have the flag.
	require.NoError(t, worker.Process.Kill())
	worker.wait()
	worker = s.serve("run", "--out=all.jsonl", sink)
	s.produce(event.Fares, "7A21", fareOf("7A21", "7.5"))
	s.awaitSinks(4)
	s.interrupt(0, worker)

	stored := s.storedRides()
	require.Len(t, stored, 3)
	assert.NotContains(t, stored[0]+stored[1], "null")
	assert.Contains(t, stored[2], `"trip_type":null`)
	records, _ := s.consume(s.brokers.Kafka[0], topic)
	require.Len(t, records, 3)
	var whole [3]string
	for i, feed := range []broker.Feed{broker.Predictions, broker.Settled, broker.Revised} {
		var ride event.Prediction
		require.NoError(t, json.Unmarshal([]byte(stored[i]), &ride))
		whole[i] = string(ride.AppendJSON(nil))
		assert.Equal(t, whole[i]+"\n", s.ok("subscribe", string(feed), "--count=1"))
		assert.Equal(t, whole[i], string(records[i].Value))
	}
	assert.JSONEq(t, "["+whole[1]+"]", string(listed))
	written := decodeLines[map[string]any](t, s.read("all.jsonl"))
	require.NotEmpty(t, written)
	assert.Len(t, written[0], len(event.PredictionColumns))
}

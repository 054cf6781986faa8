package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/operators"
)

func TestTopicsWithASmallMaxMessageBytes(t *testing.T) {
	s := newShell(t).withBrokers()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers.Kafka...))
	require.NoError(t, err)
	defer client.Close()
	settings := map[string]*string{"max.message.bytes": new("8000"), "message.timestamp.type": new("LogAppendTime")}
	for _, topic := range []string{s.brokers.TripsTopic, s.brokers.FaresTopic} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), 2, -1, settings, topic)
		require.NoError(t, err)
	}

	s.ok("generate", "--rides=500", "--out=.", "--late=0", "--repeats=0", "--missing=0")
	result := decodeLines[summary](t, s.ok("run", "trip_data.csv", "trip_fare.csv"))[0]
	assert.Equal(t, operators.Account{Read: 500, Joined: 500}, result.Trips)
	assert.Equal(t, operators.Account{Read: 500, Joined: 500}, result.Fares)

	s.ends(0, s.pipe(strings.Repeat(aTrip+"\n", 500), "publish", "trips"))
	padded := strings.Replace(aTrip, ",", ","+strings.Repeat(" ", 9000), 1)
	complaint := s.ends(exitFailure, s.pipe(padded, "publish", "trips")).stderr.String()
	assert.Contains(t, complaint, "too large for the topic "+s.brokers.TripsTopic)
	assert.Contains(t, complaint, "max.message.bytes")
}

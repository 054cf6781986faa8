package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

const aTip = `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48","tip_amount":1.3}`

func TestPublishTakesATipWithNoCharges(t *testing.T) {
	s := newShell(t).withBrokers()
	misnamed := strings.Replace(aTip, "}", `,"price":6.5,"mta_tax":0.5}`, 1)
	said := s.ends(1, s.pipe(aTip+"\n"+misnamed, "publish", "fares")).stderr.String()
	assert.Contains(t, said, "line 2: fare_amount is missing")
	assert.Contains(t, said, "sent 1 fare to "+s.brokers.FaresTopic)

	kafka, err := broker.DialKafka(t.Context(), s.brokers)
	require.NoError(t, err)
	defer kafka.Close()
	lane := event.Lane{Side: event.Fares, Partition: broker.Partitioner(4)("7A21")}
	fetched, err := kafka.Fetch(t.Context(), event.Position{Lane: lane}, 1000, 0)
	require.NoError(t, err)
	require.Len(t, fetched.Records, 1)
	assert.JSONEq(t, aTip, string(fetched.Records[0].Value))
}

func TestSubscribePrintsRevisions(t *testing.T) {
	s := newShell(t).withBrokers()
	early := s.start("subscribe", "revised", "--count=1")
	nats, err := broker.DialNATS(t.Context(), s.brokers)
	require.NoError(t, err)
	defer nats.Close()
	_, err = outlog.Log{NATS: nats}.Ensure(t.Context())
	require.NoError(t, err)
	ride := event.Prediction{ID: event.ID{1}, Revision: event.IntOf(3)}
	require.NoError(t, ride.Trip.UnmarshalJSON([]byte(aTrip)))
	data := event.PredictionColumns.AppendJSON(nil, &ride)
	_, err = nats.JetStream.Publish(t.Context(), nats.RideSubject(broker.Revised, "7A21"), data)
	require.NoError(t, err)

	assert.Equal(t, string(data)+"\n", s.ends(0, early).stdout.String())
	table := s.ok("subscribe", "revised", "--count=1", "--medallion=7A21", "--format=table")
	assert.Regexp(t, `tip  revision\n.*7A21.* 3\n$`, table)
	assert.Regexp(t, `,revision\n.*7A21.*,3\n$`, s.ok("subscribe", "revised", "--count=1", "--format=csv"))
}

func TestAPipelineFromBeforeRevisionsPublishesACorrectedFare(t *testing.T) {
	s := newShell(t).withBrokers()
	worker := s.serve("run")
	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	s.ends(0, s.pipe(fareOf("7A21", "10")+"\n"+aTip, "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Settled == 1 })
	s.interrupt(0, worker)

	nats, err := broker.DialNATS(t.Context(), s.brokers)
	require.NoError(t, err)
	defer nats.Close()
	output, err := nats.JetStream.Stream(t.Context(), nats.Stream())
	require.NoError(t, err)
	older := output.CachedInfo().Config
	older.Subjects = slices.DeleteFunc(older.Subjects, func(s string) bool { return s == nats.Subject(broker.Revised) })
	_, err = nats.JetStream.UpdateStream(t.Context(), older)
	require.NoError(t, err)

	s.serve("run")
	s.ends(0, s.pipe(fareOf("7A21", "12"), "publish", "fares"))
	ride := decodeLines[event.Prediction](t, s.ok("subscribe", "revised", "--count=1"))[0]
	assert.Equal(t, event.IntOf(1), ride.Revision)
	assert.Equal(t, event.Cents(1200), ride.Fare.Amount)
	assert.Equal(t, event.Cents(130), ride.Fare.Tip)
	status := s.awaitStatus(func(status stream.Status) bool { return status.Fares.Revising == 1 })
	assert.EqualValues(t, 1, status.Predictions)
	assert.Contains(t, s.ok("status", "--format=csv"), "fares,3,1,1,0,0,0,0,1\n")
}

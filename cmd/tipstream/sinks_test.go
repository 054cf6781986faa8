package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// awaitSinks waits until so many records are read, and every sink has what came of them.
func (s *shell) awaitSinks(records int64) stream.Status {
	s.t.Helper()
	return s.awaitStatus(func(status stream.Status) bool {
		for _, sink := range status.Sinks {
			if sink.Lag > 0 || sink.Paused != "" {
				return false
			}
		}
		return status.Read() == records
	})
}

// consume returns all that a topic holds, and how many records it has dropped.
func (s *shell) consume(kafka, topic string) (records []*kgo.Record, dropped int64) {
	s.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka), kgo.ConsumeTopics(topic))
	require.NoError(s.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	require.NoError(s.t, errors.Join(err, ends.Error()))
	awaited := map[int32]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if dropped += end.Offset; end.Offset > 0 {
			awaited[end.Partition] = end.Offset - 1
		}
	})
	for len(awaited) > 0 {
		fetched := client.PollFetches(ctx)
		require.NoError(s.t, ctx.Err())
		for _, record := range fetched.Records() {
			if records = append(records, record); record.Offset == awaited[record.Partition] {
				delete(awaited, record.Partition)
			}
		}
	}
	return records, dropped - int64(len(records))
}

func TestAKafkaSinkGetsWhatNATSCarriesOnceAcrossARestart(t *testing.T) {
	s := newShell(t).withBrokers()
	s.env = append(s.env, "TIPSTREAM_LAKE_EVERY=100ms") // The lake is one of the sinks that are awaited.
	topic := s.brokers.Name + ".out"
	s.write("tipstream.yaml", "sinks:\n  - kafka:"+topic+"?with=settled,revised\n")
	worker := s.serve("run", "--config=tipstream.yaml", "--shards=2")
	s.produce(event.Trips, "7A21", aTrip)
	s.produce(event.Fares, "7A21", aFare)
	s.awaitSinks(2)
	s.interrupt(0, worker)

	assert.Contains(t, s.fails(1, "run", "--config=tipstream.yaml", "--sink=kafka:other"), "--accept sinks")
	s.serve("run", "--config=tipstream.yaml")
	s.produce(event.Fares, "7A21", strings.Replace(aFare, "}", `,"tip_amount":1}`, 1))
	s.awaitSinks(3)
	s.produce(event.Fares, "7A21", fareOf("7A21", "7.5"))
	assert.Contains(t, s.awaitSinks(4).Sinks, stream.Sink{Name: "kafka:" + topic})

	records, _ := s.consume(s.brokers.Kafka[0], topic)
	require.Len(t, records, 3)
	for i, feed := range []broker.Feed{broker.Predictions, broker.Settled, broker.Revised} {
		assert.Equal(t, s.ok("subscribe", string(feed), "--from=start", "--count=1"), string(records[i].Value)+"\n")
	}
}

func TestASinkThatIsDownPausesAloneAndShowsNoPassword(t *testing.T) {
	s := newShell(t).withBrokers()
	assert.Contains(t, s.fails(2, "run", "--sink=postgres://me:a/s3cret@127.0.0.1"), "sink 1: in a user, a password")
	nowhere := testbed.FreeAddress(t)
	worker := s.serve("run", "--sink=postgres://me:s3cret@"+nowhere+"/fleet", "--lake-every=100ms")
	s.produce(event.Trips, "7A21", aTrip)
	s.produce(event.Fares, "7A21", strings.Replace(aFare, "}", `,"tip_amount":1}`, 1))
	status := s.awaitStatus(func(status stream.Status) bool {
		return status.Lake != nil && status.Lake.Rides == 1 && status.Sinks[1].Lag > 0 && status.Sinks[1].Paused != ""
	})
	assert.Equal(t, "postgres://"+nowhere+"/fleet?table="+s.brokers.Name+"_rides", status.Sinks[1].Name)
	assert.Contains(t, status.Sinks[1].Paused, "cannot connect")
	assert.NotContains(t, s.ok("status")+s.interrupt(1, worker).stderr.String(), "s3cret")
}

func TestAKafkaSinkDoesNotFillTheEmbeddedKafka(t *testing.T) {
	const rides = 5000 // Their input is more than the cap, and their predictions far more.
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	worker := s.serve("run", "--sink=kafka:out", "--max-kafka-size=2MB", "--lake=off", "--checkpoint-every=200ms")
	s.ok("generate", "--rides", fmt.Sprint(rides), "--out", "rides")
	s.ok("replay", "rides")
	s.awaitSinks(2 * rides)

	kafka := regexp.MustCompile(`from Kafka at (\S+)`).FindStringSubmatch(worker.stderr.String())[1]
	testbed.Eventually(t, "the warning", func() bool {
		return strings.Contains(worker.stderr.String(), "drops their oldest")
	})
	records, dropped := s.consume(kafka, "out")
	assert.EqualValues(t, rides, int64(len(records))+dropped)
	assert.Positive(t, dropped)
}

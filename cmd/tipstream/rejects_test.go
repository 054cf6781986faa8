package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/rejects"
)

// halfOf returns aTrip or aFare for another cab.
func halfOf(medallion, half string) string { return strings.Replace(half, "7A21", medallion, 1) }

func fareOf(medallion, amount string) string {
	return strings.Replace(halfOf(medallion, aFare), "6.5", amount, 1)
}

// produce sends values as a careless producer would: unchecked, and all with one key.
func (s *shell) produce(side event.Side, key string, values ...string) {
	s.t.Helper()
	publisher, err := broker.NewPublisher(s.t.Context(), s.brokers)
	require.NoError(s.t, err)
	defer publisher.Close()
	var records []broker.Record
	for _, value := range values {
		records = append(records, broker.Record{Side: side, Medallion: key, JSON: []byte(value)})
	}
	require.NoError(s.t, publisher.Publish(s.t.Context(), records))
}

func (s *shell) awaitRejects(count int64) {
	s.t.Helper()
	s.awaitStatus(func(status stream.Status) bool { return status.Trips.Rejected()+status.Fares.Rejected() == count })
}

func (s *shell) awaitPredictions(count int64) stream.Status {
	s.t.Helper()
	return s.awaitStatus(func(status stream.Status) bool { return status.Predictions == count && status.Lag == 0 })
}

func (s *shell) rejectSummary(args ...string) rejects.Summary {
	s.t.Helper()
	return decodeLines[rejects.Summary](s.t, s.ok(append([]string{"rejects"}, args...)...))[0]
}

// retry returns what the command did, as in "1 trips, 0 fares, 2 known".
func (s *shell) retry(code int, stdin string, args ...string) string {
	s.t.Helper()
	out := s.ends(code, s.pipe(stdin, append([]string{"rejects", "retry"}, args...)...)).stdout.String()
	result := decodeLines[rejects.Result](s.t, out)[0]
	did := fmt.Sprintf("%d trips, %d fares", result.Trips, result.Fares)
	for _, why := range []rejects.Why{
		rejects.Malformed, rejects.Truncated, rejects.Superseded, rejects.Forgotten, rejects.Known, rejects.Duplicate,
	} {
		if count := result.Count(why); count > 0 {
			did += fmt.Sprintf(", %d %s", count, why)
		}
	}
	return did
}

func TestRejectsAreSummedUpAndListed(t *testing.T) {
	s := newShell(t).withBrokers()
	s.serve("run")
	assert.JSONEq(t, `{"total":0,"causes":[],"latest":[]}`, s.ok("rejects"))
	assert.Contains(t, s.ok("rejects", "--format=table"), "no such rejects")
	s.produce(event.Fares, "", fareOf("A", `"§1"`), fareOf("B", `"§2"`), fareOf("C", `"§3"`))
	s.awaitRejects(3)
	s.produce(event.Trips, "", aTrip, aTrip, "\x1b[2J\u202e")
	s.awaitRejects(5)

	summary := s.rejectSummary("--limit=2")
	assert.EqualValues(t, 5, summary.Total)
	require.Len(t, summary.Causes, 3)
	all := decodeLines[rejects.Entry](t, s.ok("rejects", "list"))
	require.Len(t, all, 5)
	assert.Equal(t, all[3:], summary.Latest)
	assert.Equal(t, &rejects.Cause{
		Reason: event.Malformed, Topic: s.brokers.FaresTopic, Cause: "fare_amount: … is not a number",
		Count: 3, First: all[0].Time, Last: all[2].Time,
	}, summary.Causes[0])

	between := all[3].Time.Format(time.RFC3339Nano)
	for filter, want := range map[string]int64{
		"--reason=duplicate": 1, "--reason=duplicate,malformed": 5, "--topic=trips": 2, "--detail=§2": 1,
		"--since=" + between: 2, "--until=" + between: 3, "--since=1d": 5, "--until=12h": 0, "--since=9999": 0,
	} {
		assert.Equal(t, want, s.rejectSummary(filter).Total, filter)
	}
	assert.Equal(t, all[:2], decodeLines[rejects.Entry](t, s.ok("rejects", "list", "--limit=2")))

	for _, command := range [][]string{{"rejects"}, {"rejects", "list"}} {
		table := s.ok(append(command, "--format=table")...)
		assert.Contains(t, table, `    \x1b[2J\u202e`)
		assert.False(t, strings.ContainsAny(table, "\x1b\u202e"), table)
	}
	assert.Equal(t, 4, strings.Count(s.ok("rejects", "--format=csv"), "\n"))
	assert.Equal(t, 6, strings.Count(s.ok("rejects", "list", "--format=csv"), "\n"))
	for _, mistake := range []string{"--reason=late", "--topic=tips", "--since=soon", "--limit=-1", "--limit=5000", "x"} {
		s.fails(2, "rejects", mistake)
	}
	s.fails(2, "rejects", "retry", "--since=1h", "--until=2h")
}

func TestARejectedFormulaStaysTextInCSV(t *testing.T) {
	s := newShell(t).withBrokers()
	s.serve("run")
	s.produce(event.Trips, "", "=1+1")
	s.awaitRejects(1)
	assert.Contains(t, s.ok("rejects", "list", "--format=csv"), ",'=1+1,")
	assert.Equal(t, "=1+1", decodeLines[rejects.Entry](t, s.ok("rejects", "list"))[0].Record)
}

func TestMendedRecordsAreRetriedFromAFile(t *testing.T) {
	s := newShell(t).withBrokers()
	s.serve("run")
	s.produce(event.Trips, "", halfOf("A", aTrip), halfOf("B", aTrip), halfOf("C", aTrip), halfOf("C", aTrip))
	s.produce(event.Fares, "", fareOf("A", `"§1"`), fareOf("B", `"§2"`), fareOf("C", `"§3"`))
	s.awaitRejects(4)
	assert.Equal(t, "0 trips, 0 fares, 3 malformed, 1 duplicate", s.retry(1, ""))
	assert.Contains(t, s.fails(1, "rejects", "retry"), "3 records must be mended first")

	// Meanwhile, the producer has sent a newer fare of one ride.
	s.produce(event.Fares, "", fareOf("C", "30"))
	s.awaitPredictions(1)
	mended := strings.ReplaceAll(s.ok("rejects", "list", "--reason=malformed"), "§", "")
	s.write("mended.jsonl", mended)
	s.write("broken.jsonl", mended+"{oops\n")
	assert.Contains(t, s.fails(1, "rejects", "retry", "broken.jsonl"), "reject 4 of the file")
	assert.Equal(t, "0 trips, 2 fares, 1 superseded", s.retry(0, "", "mended.jsonl", "--dry-run"))
	object := testbed.MemoryS3(t).Address("mended.jsonl")
	require.NoError(t, storage.Copy(t.Context(), s.path("mended.jsonl"), object))
	assert.Equal(t, "0 trips, 3 fares", s.retry(0, "", object, "--dry-run", "--force"))
	assert.Contains(t, s.ok("rejects", "retry", "mended.jsonl", "--dry-run", "--format=table"), "Would send 0 trips")
	assert.Contains(t, s.ok("rejects", "retry", "mended.jsonl", "--dry-run", "--format=csv"), ".fares,2,,\n")
	assert.EqualValues(t, 4, s.awaitPredictions(1).Fares.Read, "nothing has been sent")

	assert.Equal(t, "0 trips, 1 fares", s.retry(0, mended, "-", "--limit=1"))
	s.awaitPredictions(2)
	assert.Equal(t, "0 trips, 1 fares, 1 superseded, 1 known", s.retry(0, "", "mended.jsonl"))
	s.awaitPredictions(3)
	assert.Equal(t, "0 trips, 0 fares, 1 superseded, 2 known", s.retry(0, "", "mended.jsonl"))
	ride := decodeLines[event.Prediction](t, s.ok("subscribe", "--medallion=B", "--count=1"))[0]
	assert.Equal(t, event.Cents(200), ride.Fare.Amount)
}

func TestMisplacedHalvesJoinWhenRetried(t *testing.T) {
	s := newShell(t).withBrokers()
	worker := s.serve("run", "--shards=2", "--window=1s")
	shardOf := func(key string) int32 { return broker.Partitioner(4)(key) % 2 }
	wrongKey := "x"
	for shardOf(wrongKey) == shardOf("7A21") {
		wrongKey += "x"
	}
	s.produce(event.Trips, "7A21", aTrip)
	s.produce(event.Fares, wrongKey, aFare)
	s.awaitRejects(2)
	assert.Equal(t, "1 trips, 0 fares", s.retry(0, "", "--topic=trips"))
	s.awaitRejects(3)
	s.interrupt(0, worker)

	s.serve("run", "--shards=2", "--accept=settings")
	assert.Equal(t, "1 trips, 1 fares, 1 known", s.retry(0, ""))
	s.awaitPredictions(1)
	assert.Equal(t, "0 trips, 0 fares, 3 known", s.retry(0, ""))
}

func TestTheHalvesOfAForgottenRideAreNotRetried(t *testing.T) {
	s := newShell(t).withBrokers()
	s.serve("run", "--remember=1ms")
	with := func(half, fields string) string { return strings.Replace(half, "}", ","+fields+"}", 1) }
	s.produce(event.Trips, "", aTrip, with(aTrip, `"trip_time_in_secs":"§2"`))
	s.produce(event.Fares, "", with(aFare, `"tip_amount":1`), with(aFare, `"tolls_amount":"§5"`))
	s.awaitRejects(2)
	s.awaitStatus(func(status stream.Status) bool { return status.Settled == 1 && status.Remembered.Rides == 0 })

	mended := strings.ReplaceAll(s.ok("rejects", "list"), "§", "")
	assert.Equal(t, "0 trips, 0 fares, 2 forgotten", s.retry(0, mended, "-"))
	assert.Equal(t, "1 trips, 1 fares", s.retry(0, mended, "-", "--force", "--dry-run"))
}

func TestATruncatedRecordIsSentWholeOrNotAtAll(t *testing.T) {
	s := newShell(t).withBrokers()
	s.serve("run")
	long := aFare + strings.Repeat(" ", event.MaxRejectedBytes)
	s.produce(event.Fares, "", long+"and more")
	s.awaitRejects(1)
	assert.Equal(t, "0 trips, 0 fares, 1 malformed", s.retry(1, ""), "though its start is a sound fare")

	entry := decodeLines[rejects.Entry](t, s.ok("rejects", "list"))[0]
	require.True(t, entry.Truncated)
	retryAt := func(code int, offset int64) string {
		entry.Offset = offset
		line, err := json.Marshal(entry)
		require.NoError(t, err)
		return s.retry(code, string(line), "-", "--dry-run")
	}
	s.produce(event.Fares, "", long, fareOf("another", "1"))
	assert.Equal(t, "0 trips, 1 fares", retryAt(0, 1))
	for _, offset := range []int64{-1, 2, 3, 99} {
		assert.Equal(t, "0 trips, 0 fares, 1 truncated", retryAt(1, offset), offset)
	}
}

func TestRejectsOfAStoppedPipelineStayHistoryWhenRetried(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	assert.Contains(t, s.fails(1, "rejects"), "nothing has run in the folder data")
	const key = "medallion,hack_license,pickup_datetime,"
	row := func(medallion string) string { return medallion + ",D1,2013-01-01 15:11:48,5\n" }
	s.write("trips.csv", key+"trip_distance\n"+row("A")+row("B")+row("C"))
	s.write("fares.csv", key+"fare_amount\n"+row("A")+row("B")+row("c"))
	s.ok("run", "trips.csv", "fares.csv")
	assert.EqualValues(t, 2, s.rejectSummary("--reason=unmatched").Total)

	mended := strings.ReplaceAll(s.ok("rejects", "list"), `\"c\"`, `\"C\"`)
	assert.Equal(t, "1 trips, 1 fares", s.retry(0, mended, "-"))
	s.serve("run")
	s.awaitPredictions(3)
	ride := decodeLines[event.Prediction](t, s.ok("subscribe", "--medallion=C", "--count=1"))[0]
	assert.True(t, ride.Replay.Value)
}

func TestTheCorrectionsOfAFileAreRetriedLive(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	rides := func(tipOfB string) string {
		return "medallion,hack_license,pickup_datetime,trip_distance,fare_amount,tip_amount\n" +
			"A,D1,2013-01-01 15:11:48,2,10,1\nB,D1,2013-01-01 15:11:48,2,10," + tipOfB + "\n"
	}
	s.write("first.csv", rides("2"))
	s.write("second.csv", rides("3"))
	s.ok("run", "first.csv")
	s.ok("run", "second.csv")
	s.serve("run")

	corrections := []string{"--reason=duplicate", "--detail=a file does not revise it", "--live"}
	assert.Equal(t, "0 trips, 1 fares", s.retry(0, "", corrections...))
	ride := decodeLines[event.Prediction](t, s.ok("subscribe", "revised", "--count=1"))[0]
	assert.Equal(t, "B", ride.Trip.Medallion)
	assert.Equal(t, event.Cents(300), ride.Fare.Tip)
	assert.Equal(t, "0 trips, 0 fares, 4 known", s.retry(0, "", "--reason=duplicate", "--live"))
	s.awaitPredictions(2)
}

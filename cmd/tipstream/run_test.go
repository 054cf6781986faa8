package main

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestTheRealPair(t *testing.T) {
	trips, fares := fixture.Shared(t, "data/2013/trip_data_1.csv"), fixture.Shared(t, "data/2013/trip_fare_1.csv")
	s := newShell(t)
	if testbed.Integration {
		s.withBrokers()
	}
	result := decodeLines[summary](t, s.ok("run", trips, fares, "--out", "predictions.jsonl"))[0]
	all := operators.Account{Read: 10_000, Joined: 10_000}
	assert.Equal(t, operators.Ledger{Trips: all, Fares: all, Predictions: 10_000, Settled: 10_000}, result.Ledger)
	assert.Equal(t, totals{10_000, 10_000, event.Cents(148389_14)}, totalsOf(t, s.read("predictions.jsonl")))

	assert.Contains(t, s.fails(1, "run", trips, fixture.Shared(t, "data/2013/trip_fare_8.csv")), "(pickups 2013-08 against 2013-01): are these the same month?")
}

func TestRunningFilesAgainCountsNothingTwice(t *testing.T) {
	s := newShell(t)
	s.ok("generate", "--rides=3000", "--out=.", "--late=0.2", "--repeats=0.05", "--missing=0.05")
	first := decodeLines[summary](t, s.ok("run", "trip_data.csv", "trip_fare.csv", "--out=first.jsonl"))[0]
	assert.EqualValues(t, 3000, first.Predictions+first.Trips.Unmatched+first.Fares.Unmatched)
	assert.True(t, first.Trips.Unmatched > 0 && first.Fares.Duplicate > 0 && first.Accuracy[0].Synthetic > 0, "%+v", first)

	require.NoError(t, os.Rename(s.path("trip_data.csv"), s.path("renamed.csv")))
	again := s.ends(0, s.start("run", "trip_fare.csv", "renamed.csv", "--out=again.jsonl"))
	assert.Contains(t, again.stderr.String(), "renamed.csv is not counted twice: it was already loaded")
	assert.Equal(t, s.read("first.jsonl"), s.read("again.jsonl"))
	assert.Equal(t, first.Ledger, s.status("--data=tipstream-data").Ledger)

	scored := decodeLines[summary](t, s.ok("score", "renamed.csv", "trip_fare.csv", "--out=scored.jsonl"))[0]
	assert.Equal(t, first.Ledger, scored.Ledger)
	assert.Equal(t, sortedLines(s.read("first.jsonl")), sortedLines(s.read("scored.jsonl")))
}

func TestPublishSubscribeAndStop(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	server := s.serve("run", "--out=all.csv")

	bad := s.ends(1, s.pipe("{oops\n\n"+strings.Repeat("x", 3<<20)+"\n"+aTrip, "publish", "trips")).stderr.String()
	assert.Contains(t, bad, "line 1: not a JSON object")
	assert.Contains(t, bad, "line 3: record is over the limit")
	s.ends(0, s.pipe("\ufeff"+aFare+"\r\n"+aFare, "publish", "fares"))

	assert.Equal(t, "7A21", decodeLines[event.Prediction](t, s.ok("subscribe", "--count=1", "--medallion=7A21"))[0].Trip.Medallion)
	assert.Contains(t, s.ok("subscribe", "--count=1", "--format=table"), "2013-01-01 15:11:48  7A21")
	assert.Equal(t, aFare, decodeLines[event.Reject](t, s.ok("subscribe", "rejects", "--count=1"))[0].Record)
	assert.Contains(t, s.fails(1, "run"), "the folder data is in use by another tipstream")

	last := decodeLines[stream.Status](t, s.interrupt(0, server).stdout.String())[0]
	assert.Equal(t, operators.Account{Read: 2, Joined: 1, Duplicate: 1}, last.Fares)
	assert.Equal(t, 2, strings.Count(s.read("all.csv"), "\n"))
	assert.Equal(t, last.Ledger, s.status().Ledger)

	// The open ride is in the checkpoint.
	s.serve("run")
	s.ends(0, s.pipe(strings.Replace(aFare, "}", `,"tip_amount":1.3}`, 1), "publish", "fares"))
	assert.Equal(t, event.Cents(130), decodeLines[event.Prediction](t, s.ok("subscribe", "settled", "--count=1"))[0].Fare.Tip)
}

func TestOneSideAtATime(t *testing.T) {
	s := newShell(t).withBrokers()
	s.ok("generate", "--rides=2000", "--out=.")
	assert.Contains(t, s.fails(1, "run", "trip_data.csv"), "trip_data.csv holds trips, but no file holds their fares")
	s.serve("run", "--budget=300")
	assert.Contains(t, s.ends(0, s.start("replay", "trip_data.csv")).stderr.String(), "comes without its fare file")
	s.ok("replay", "trip_fare.csv", "--wait")
	assert.Len(t, s.awaitStatus(func(status stream.Status) bool { return status.Predictions == 2000 }).Replays, 2)
}

func TestAnInterruptedReplayResumes(t *testing.T) {
	s := newShell(t).withBrokers()
	s.ok("generate", "--rides=3000", "--out=.")
	s.serve("run")
	for _, signal := range []os.Signal{os.Kill, os.Interrupt, os.Kill} {
		before := s.status().Predictions
		slow := s.start("replay", "trip_data.csv", "trip_fare.csv", "--speed=5000")
		s.awaitStatus(func(status stream.Status) bool { return status.Predictions > before+20 })
		require.NoError(t, slow.Process.Signal(signal))
		require.NotZero(t, slow.wait())
	}
	assert.Contains(t, s.fails(1, "replay", "trip_data.csv"), "partly sent by a replay that was interrupted")
	last := s.ends(0, s.start("replay", "trip_fare.csv", "trip_data.csv", "--wait"))
	assert.Contains(t, last.stderr.String(), "resuming")
	status := decodeLines[stream.Status](t, last.stdout.String())[0]
	assert.Equal(t, [2]operators.Account{{Read: 3000, Joined: 3000}, {Read: 3000, Joined: 3000}}, [2]operators.Account{status.Trips, status.Fares})
}

// The whole process dies. With embedded brokers, they die with it.
func TestKillAndRestart(t *testing.T) {
	s, rides := newShell(t), 60_000
	if testbed.Integration {
		s, rides = s.withBrokers(), 1_000_000
	} else {
		s.env = append(s.env, "TIPSTREAM_DATA=data")
	}
	connect := func() *broker.NATS {
		config := s.brokers
		if !testbed.Integration {
			config.NATS = decodeLines[struct{ NATS string }](t, s.read("data/addresses.json"))[0].NATS
		}
		nats, err := broker.DialNATS(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(nats.Close)
		return nats
	}
	s.ok("generate", fmt.Sprint("--rides=", rides), "--out=.")
	server := s.serve("run", "--checkpoint-every=500ms")
	nats := connect()
	replay := s.start("replay", "trip_data.csv", "trip_fare.csv")
	var published uint64
	testbed.Eventually(t, "a third of the rides", func() bool {
		published, _ = nats.LastSequence(t.Context())
		return published > uint64(rides/3)
	})
	require.NoError(t, server.Process.Kill())
	require.Less(t, published, uint64(rides), "the kill came too late to show anything")
	_ = replay.Process.Kill() // It may have finished.
	server.wait()
	replay.wait()
	time.Sleep(200 * time.Millisecond) // past the duplicate window

	s.serve("run")
	status := decodeLines[stream.Status](t, s.ok("replay", "trip_data.csv", "trip_fare.csv", "--wait"))[0]
	assert.Equal(t, operators.Account{Read: int64(rides), Joined: int64(rides)}, status.Fares)
	messages, ids := 0, map[string]bool{}
	for message, err := range connect().Read(t.Context(), broker.Span{Subject: nats.Subject(broker.Predictions)}) {
		require.NoError(t, err)
		messages++
		ids[string(message.Data[:len(`{"id":"`)+32])] = true
	}
	assert.Equal(t, [2]int{rides, rides}, [2]int{messages, len(ids)})
}

func TestDemo(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TMPDIR="+s.dir, "TIPSTREAM_SINK=one that would be refused, if the demo took it")
	demo := s.ends(0, s.serve("demo", "--rides=1500", "--rate=3000", "--format=table"))
	assert.Contains(t, demo.stdout.String(), "SYNTHETIC")
	assert.Contains(t, demo.stdout.String(), "synthetic card rides")
	left, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestFailuresSayWhatToDo(t *testing.T) {
	s := newShell(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())

	for _, c := range []struct {
		code       int
		args, want string
	}{
		{1, "run --nats-listen=127.0.0.1:0 --kafka-listen=" + taken.Addr().String(), "choose another with --kafka-listen"},
		{1, "run --kafka-listen=127.0.0.1:0 --nats-listen=" + taken.Addr().String(), "choose another with --nats-listen"},
		{1, "run --kafka-listen=0.0.0.0:0", "use a loopback address"},
		{1, "publish trips --kafka=" + free.Addr().String(), "cannot reach Kafka at " + free.Addr().String() + " (connection refused)"},
		{1, "subscribe --nats=nats://user:secret@" + free.Addr().String(), "cannot reach NATS at " + free.Addr().String()},
		{1, "status --data=nowhere", "nothing has run in the folder nowhere"},
		{1, "publish trips --data=nowhere", "nothing is running in the folder nowhere"},
		{1, "run absent.csv", "absent.csv: no such file"},
		{2, "run --out=predictions.txt", "must end in .jsonl, .csv or .parquet"},
		{2, "run --budget=0", "--budget"},
		{2, "run --name=a.b", "letters, digits"},
		{2, "publish tips", `invalid argument "tips"`},
		{2, "subscribe --from=then", "one of start|now"},
		{2, "generate", `"out" not set`},
		{2, "fly", "unknown command"},
	} {
		complaint := s.fails(c.code, strings.Fields(c.args)...)
		assert.Contains(t, complaint, c.want)
		assert.NotContains(t, complaint, "secret")
		if c.code == 1 {
			assert.Equal(t, 1, strings.Count(complaint, "\n"), complaint)
		}
	}
}

func TestOutHasEveryRideOfTheFilesEvenIfSomeCameBefore(t *testing.T) {
	s := newShell(t)
	s.write("sample.csv", strings.Join(strings.SplitAfter(tlcRows, "\n")[:3], ""))
	s.write("all.csv", tlcRows)
	s.ok("run", "sample.csv")
	s.ok("run", "all.csv", "--out=out.jsonl")
	assert.Equal(t, sortedLines(s.ok("score", "all.csv")), sortedLines(s.read("out.jsonl")))
}

func TestClientsFindAPipelinesOwnTopics(t *testing.T) {
	s := newShell(t).withBrokers()
	s.write("tlc.csv", tlcRows)
	s.serve("run", "--trips-topic", s.brokers.Name+"-t", "--fares-topic", s.brokers.Name+"-f")
	assert.Contains(t, s.fails(1, "replay", "tlc.csv", "--trips-topic=other"), "name those topics or none")
	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	assert.EqualValues(t, 5, decodeLines[stream.Status](t, s.ok("replay", "tlc.csv", "--wait"))[0].Trips.Read)
}

package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/stream"
)

func TestOutTakesFromTheLakeWhatTheStreamHasDropped(t *testing.T) {
	s := newShell(t)
	s.ok("generate", "--rides=300", "--out=first", "--repeats=0.05", "--missing=0.05")
	s.ok("generate", "--rides=1500", "--out=second", "--seed=2")
	first := func(more ...string) []string {
		return append([]string{"run", "first/trip_data.csv", "first/trip_fare.csv"}, more...)
	}
	s.ok(first("--out=stream.jsonl")...)
	s.ok("run", "second/trip_data.csv", "second/trip_fare.csv", "--max-stream-size=1MB")
	require.Greater(t, s.status("--data=tipstream-data").Dropped, uint64(400))

	s.ok(first("--out=lake.jsonl")...)
	assert.Equal(t, sortedLines(s.read("stream.jsonl")), sortedLines(s.read("lake.jsonl")))

	complaint := s.fails(1, first("--out=none.jsonl", "--lake=another", "--accept=lake")...)
	assert.Contains(t, complaint, "the lake lacks")
	assert.NoFileExists(t, s.path("none.jsonl"))
}

func TestTheStatusOfAStoppedFolderHasItsLagAndLeavesKafkaAlone(t *testing.T) {
	s := newShell(t)
	worker := s.serve("run", "--window=1ms", "--checkpoint-every=100ms")
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	s.awaitStatus(func(status stream.Status) bool { return status.Trips.Unmatched == 1 })
	s.interrupt(0, worker)
	s.ok("rejects", "retry", "--reason=unmatched")

	const savedAtEachStop = "tipstream-data/kafka/meta.json"
	before, err := os.Stat(s.path(savedAtEachStop))
	require.NoError(t, err)
	assert.EqualValues(t, 1, s.status().Lag)
	after, err := os.Stat(s.path(savedAtEachStop))
	require.NoError(t, err)
	assert.Equal(t, before.ModTime(), after.ModTime())
}

func TestAReplayMayComeBeforeTheFirstWorker(t *testing.T) {
	s := newShell(t).withBrokers()
	s.ok("generate", "--rides=50", "--out=.")
	s.ok("replay", "trip_data.csv", "trip_fare.csv")
	s.ok("run", "trip_data.csv", "trip_fare.csv", "--out=out.jsonl")
	assert.Equal(t, 50, totalsOf(t, s.read("out.jsonl")).ids)
}

package main

import (
	"os"
	"strings"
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

// dropStream pushes all that a folder's stream has out of it.
func (s *shell) dropStream() {
	s.ok("generate", "--rides=1500", "--out=filler")
	s.ok("run", "filler", "--max-stream-size=1MB")
	require.Greater(s.t, s.status("--data=tipstream-data").Dropped, uint64(400))
}

func TestRetryComparesWithTheLakeWhatTheStreamHasDropped(t *testing.T) {
	s := newShell(t)
	s.write("first.jsonl", wholeRide("A", "10")+wholeRide("B", "10")+wholeRide("C", "10"))
	s.write("reissued.jsonl", wholeRide("A", "11")+wholeRide("B", "11"))
	s.ok("run", "first.jsonl")
	s.ok("run", "reissued.jsonl")
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
	corrections := s.ok("rejects", "list", "--topic=fares")
	worker := s.serve("run")
	s.ends(0, s.pipe(fareOf("B", "12"), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Fares.Revising == 1 })
	s.interrupt(0, worker)
	s.dropStream()

	retry := []string{"-", "--live", "--dry-run"}
	assert.Equal(t, "0 trips, 1 fares, 1 superseded", s.retry(0, corrections, append(retry, "--reason=duplicate")...))
	unmatched := strings.ReplaceAll(corrections, `"duplicate"`, `"unmatched"`)
	assert.Equal(t, "0 trips, 0 fares, 2 superseded", s.retry(0, unmatched, retry...))
	assert.Equal(t, "0 trips, 2 fares", s.retry(0, unmatched, append(retry, "--lake=off")...))

	require.NoError(t, os.Rename(s.path("tipstream-data/lake"), s.path("moved")))
	s.write("unmatched.jsonl", unmatched)
	assert.Contains(t, s.fails(1, "rejects", "retry", "unmatched.jsonl"), "name it with --lake")
	assert.Equal(t, "0 trips, 0 fares, 2 superseded", s.retry(0, unmatched, append(retry, "--lake=moved")...))
}

func TestRetryComparesWithTheJoinAnOpenRideThatTheStreamHasDropped(t *testing.T) {
	s := newShell(t)
	worker := s.serve("run")
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
	s.ends(0, s.pipe(halfOf("A", aTrip)+"\n"+halfOf("B", aTrip), "publish", "trips"))
	s.ends(0, s.pipe(fareOf("A", "10")+"\n"+fareOf("B", "10"), "publish", "fares"))
	s.awaitPredictions(2)
	s.ends(0, s.pipe(fareOf("A", "10")+"\n"+fareOf("B", "10"), "publish", "fares"))
	s.awaitRejects(2)
	repeats := s.ok("rejects", "list")
	s.ends(0, s.pipe(fareOf("B", "12"), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Fares.Revising == 1 })
	s.interrupt(0, worker)
	s.dropStream()

	rejected := strings.ReplaceAll(repeats, `"duplicate"`, `"unmatched"`)
	const want = "0 trips, 0 fares, 1 superseded, 1 known"
	assert.Equal(t, want, s.retry(0, rejected, "-", "--dry-run"), "from the checkpoint")
	s.serve("run")
	s.awaitStatus(func(status stream.Status) bool { return status.Shards[0].Worker != "" })
	assert.Equal(t, want, s.retry(0, rejected, "-", "--dry-run"), "from the worker")
}

func wholeRide(medallion, amount string) string {
	return strings.Replace(fareOf(medallion, amount), "}", `,"trip_distance":1,"tip_amount":1}`, 1) + "\n"
}

func TestSubscribeSaysWhatIsDroppedOnlyToThoseWhoMissIt(t *testing.T) {
	s := newShell(t)
	s.dropStream()
	s.serve("run")
	notes := func(args ...string) string {
		args = append([]string{"subscribe", "--data=tipstream-data", "--count=1"}, args...)
		return s.ends(0, s.start(args...)).stderr.String()
	}
	assert.Contains(t, notes("--durable=billing"), "still in the lake")
	assert.NotContains(t, notes("--durable=billing"), "dropped")
	assert.Contains(t, notes("hourly"), "tipstream report hourly")
}

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/catalog"
)

const countRides = "SELECT count(*) FROM rides"

// newFolderShell has embedded brokers, and the folders "few" and "many" with 30 and 50 rides.
func newFolderShell(t *testing.T) *shell {
	needSQL(t)
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
	s.generateFewAndMany()
	return s
}

func (s *shell) generateFewAndMany() {
	s.ok("generate", "--rides=30", "--out=few", "--start=2013-03-01")
	s.ok("generate", "--rides=50", "--out=many", "--start=2013-04-01")
}

func (s *shell) pipelines() map[string]catalog.Pipeline {
	s.t.Helper()
	byName := map[string]catalog.Pipeline{}
	for _, p := range decodeLines[catalog.Pipeline](s.t, s.ok("pipeline", "list")) {
		byName[p.Name] = p
	}
	return byName
}

// planOf returns the lines of what "pipeline delete" has printed, as "delete topic taxi.trips".
func planOf(t *testing.T, printed string) (lines []string) {
	for _, part := range decodeLines[struct{ Action, Kind, Name string }](t, printed) {
		lines = append(lines, part.Action+" "+part.Kind+" "+part.Name)
	}
	return lines
}

func TestThePageOnPipelines(t *testing.T) {
	s := newShell(t)
	output := s.follow("docs/pipelines.md")
	assert.Regexp(t, `trial +stopped +trial.trips trial.fares +1 +1,?000 +\S+/lakes/trial `, output)
	assert.Equal(t, 2, strings.Count(output, `"count_star()":1000}`))
	assert.True(t, strings.HasSuffix(s.pipelines()["trial"].Lake, "trial.2"))
}

func TestADeletedPipelineLeavesOnlyItsLake(t *testing.T) {
	s := newFolderShell(t)
	s.ok("run", "few", "--shards=2", "--sink=kafka:tips")
	s.ok("run", "many", "--name=other")
	assert.Equal(t, []string{"kafka:tips"}, s.pipelines()["taxi"].Sinks)

	shown := s.ends(1, s.start("pipeline", "delete", "taxi"))
	assert.Contains(t, shown.stderr.String(), "add --yes")
	plan := planOf(t, shown.stdout.String())
	assert.Equal(t, []string{
		"delete topic taxi.fares", "delete topic taxi.trips", "delete topic tips", "delete group taxi",
		"delete folder tipstream-data/state/taxi", "delete stream TAXI", "delete stream TAXI_CHECKPOINTS",
		"delete stream OBJ_TAXI_MODELS", "delete stream KV_TAXI_MODELS", "delete stream KV_TAXI_REPLAYS",
		"delete stream KV_TAXI_STATE", "keep lake tipstream-data/lake",
	}, plan)
	assert.EqualValues(t, 30, s.pipelines()["taxi"].Rides)

	// The brokers that delete it are now another pipeline's.
	other := s.serve("run", "--name=other")
	testbed.Eventually(t, "a worker", func() bool { return s.pipelines()["other"].Phase == catalog.Running })
	assert.Contains(t, s.fails(1, "pipeline", "delete", "other", "--yes"), "it is running")
	assert.Equal(t, plan, planOf(t, s.ok("pipeline", "delete", "taxi", "--yes")))
	s.interrupt(0, other)

	assert.Len(t, s.pipelines(), 1)
	assert.Empty(t, s.glob("tipstream-data/nats/jetstream/*/streams/*TAXI*"))
	assert.Empty(t, s.glob("tipstream-data/kafka/partitions/taxi.*"))
	assert.NoDirExists(t, s.path("tipstream-data/state/taxi"))
	assert.Contains(t, s.fails(1, "pipeline", "delete", "taxi", "--yes"), "no such pipeline")
	assert.Contains(t, s.fails(1, "query", countRides), "there is no lake")

	s.ok("run", "many", "--window=1h")
	assert.Equal(t, "50", s.ask(countRides))
	assert.Equal(t, "30", s.ask(countRides, "--lake=tipstream-data/lake"))
	s.ok("pipeline", "delete", "--yes", "--with-lake")
	assert.NoDirExists(t, s.path("tipstream-data/lakes/taxi"))
	assert.Equal(t, "50", s.ask(countRides, "--name=other"))

	s.ok("run", "few", "many", "--lake=tipstream-data/lake")
	assert.Equal(t, "80", s.ask(countRides, "--lake=tipstream-data/lake"), "the old lake takes no ride twice")
}

func TestAKilledPipelineCanBeDeleted(t *testing.T) {
	s := newFolderShell(t)
	worker := s.serve("run")
	testbed.Eventually(t, "a worker", func() bool { return s.pipelines()["taxi"].Phase == catalog.Running })
	require.NoError(t, worker.Process.Kill())
	worker.wait()
	s.ok("pipeline", "delete", "--yes")
	s.ok("run", "few", "--shards=2")
	assert.Equal(t, "30", s.ask(countRides, "--lake=tipstream-data/lake"), "a lake with no rides is not kept")
}

func TestTheTopicsThatAProducerMadeGoWithThePipeline(t *testing.T) {
	s := newShell(t).withBrokers()
	s.generateFewAndMany()
	topic := "delete topic " + s.brokers.Name + ".trips"
	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	assert.Contains(t, planOf(t, s.ok("pipeline", "delete", "--yes")), topic, "before any worker has run")

	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	s.ok("run", "few")
	assert.Contains(t, planOf(t, s.ok("pipeline", "delete", "--yes")), topic, "after the worker's commits")

	s.ok("run", "many", "--shards=2")
	assert.EqualValues(t, 50, s.status().Trips.Read)
	assert.Contains(t, planOf(t, s.ok("pipeline", "delete", "--yes")), topic)
}

func TestAReleasedPipelineKeepsItsTopicsWhenItIsDeleted(t *testing.T) {
	eachRelease(t, func(t *testing.T, s *shell) {
		plan := planOf(t, s.ok("pipeline", "delete", "--yes"))
		assert.Subset(t, plan, []string{
			"keep topic taxi.trips", "keep topic taxi.fares", "keep lake tipstream-data/lake", "delete group taxi",
		})
		assert.Empty(t, s.pipelines())
		s.settleWaitingTrip()
		assert.Equal(t, "21", s.ask(countRides))
		assert.Equal(t, "20", s.ask(countRides, "--lake=tipstream-data/lake"))
	})
}

func TestAReleasedLakeIsOnlyItsOwnPipelines(t *testing.T) {
	eachRelease(t, func(t *testing.T, s *shell) {
		s.generateFewAndMany()
		assert.Contains(t, s.fails(1, "query", countRides, "--name=other"), "there is no lake")
		s.ok("score", "few", "--lake", "--name=scored")
		s.ok("run", "many", "--name=other")
		assert.Equal(t, "30", s.ask(countRides, "--name=scored"))
		assert.Equal(t, "50", s.ask(countRides, "--name=other"))
		assert.Equal(t, "20", s.ask(countRides))
		assert.Equal(t, "20", s.ask(countRides, "--name=taxi"))
		s.ok("score", "few", "--lake", "--name=taxi")
		s.settleWaitingTrip()
		assert.Equal(t, "51", s.ask(countRides, "--lake=tipstream-data/lake"))
	})
}

// The archive is of format 2, before there was a register of lakes. The pipelines "north" and "south" have
// each written 40 synthetic rides to the one lake.
func TestReleasedPipelinesOfAnyNameKeepTheirLake(t *testing.T) {
	needSQL(t)
	s := newShell(t)
	s.unpackRelease("testdata/shared2.zip")
	s.generateFewAndMany()
	assert.Equal(t, "80", s.ask(countRides), "with no name, as before")
	s.ok("run", "few", "--name=north")
	assert.Equal(t, "110", s.ask(countRides, "--name=south"))
	assert.Len(t, sortedLines(s.ok("sample", "--every=1", "--name=south")), 110)
	assert.Contains(t, s.ok("report", "trips-by-cab-type", "--lake", "--name=south"), `"trips":110`)
	s.ok("score", "many", "--lake", "--name=south")
	assert.Equal(t, "160", s.ask(countRides, "--name=north"))
	trained := s.ok("train", "--kind=linear", "--all-payments", "--test-share=0.1", "--out=own.json", "--name=south")
	assert.Contains(t, trained, `"fitted_rides":144`)

	assert.Contains(t, s.fails(1, "pipeline", "delete", "north", "--yes", "--with-lake"), "also writes the lake")
	s.ok("pipeline", "delete", "north", "--yes")
	assert.Equal(t, "160", s.ask(countRides, "--name=south"))
	s.ok("run", "few", "--name=south")
	s.ok("run", "few")
	assert.Equal(t, "30", s.ask(countRides))
	assert.Equal(t, "160", s.ask(countRides, "--name=south"))
}

func TestPipelinesOfOneNameOnOtherBrokersHaveTheirOwnLakes(t *testing.T) {
	s := newFolderShell(t)
	on := func() []string {
		brokers := testbed.Embedded(t)
		return []string{"--kafka=" + brokers.Kafka[0], "--nats=" + brokers.NATS}
	}
	first, second := on(), on()
	s.ok("score", "few", "--lake")
	s.ok(append(first, "run", "many")...)
	assert.Equal(t, "80", s.ask(countRides), "a pipeline goes on with the lake that was filled for its name")
	s.ok(append(second, "run", "few")...)
	assert.Equal(t, "80", s.ask(countRides, first...))
	assert.Equal(t, "30", s.ask(countRides, second...))
	assert.Contains(t, s.fails(1, "query", countRides), "choose one with --nats or --lake")

	// The lake follows its pipeline to another address, and its folder to another place.
	require.NoError(t, os.Rename(s.path("tipstream-data"), s.path("moved")))
	respelled := []string{"--data=moved", second[0], strings.Replace(second[1], "127.0.0.1", "localhost", 1)}
	assert.Equal(t, "30", s.ask(countRides, respelled...))
	s.ok(append(respelled, "run", "many")...)
	assert.Equal(t, "80", s.ask(countRides, "--lake=moved/lakes/taxi"))

	// One that was deleted from another folder leaves its lake to nobody.
	s.ok(append(first, "pipeline", "delete", "--yes", "--data=elsewhere")...)
	s.ok(append(first, "run", "few", "--data=moved")...)
	assert.Equal(t, "30", s.ask(countRides, append(first, "--data=moved")...))
}

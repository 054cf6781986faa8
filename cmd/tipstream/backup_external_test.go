//go:build integration

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream"
)

// site is a pipeline named taxi on a NATS of its own. The steps need nats, rclone and pg_dump on the PATH.
type site struct {
	*shell
	batches int64
}

const ridesInBatch = 500

func newSite(t *testing.T) *site {
	needSQL(t)
	s := &site{shell: newShell(t)}
	s.env = append(s.env, "TIPSTREAM_KAFKA="+testbed.Embedded(t).Kafka[0], "XDG_CONFIG_HOME="+s.dir)
	s.useNewNATS()
	return s
}

func (s *site) useNewNATS() {
	url := testbed.NATSCluster(s.t, 1)
	s.env = append(s.env, "TIPSTREAM_NATS="+url, "NATS_URL="+url)
}

// feed sends a batch of rides, by turns as a live producer and as a replay, and waits for them.
func (s *site) feed() {
	s.batches++
	folder := fmt.Sprint("batch", s.batches)
	start := fmt.Sprintf("2013-%02d-01", s.batches)
	generate := []string{"generate", fmt.Sprint("--rides=", ridesInBatch), "--out", folder, "--start", start}
	if s.batches%2 == 0 {
		s.ok(generate...)
		s.ok("replay", folder)
	} else {
		s.ok(append(generate, "--live")...)
		for _, side := range []string{"trips", "fares"} {
			s.ends(0, s.pipe(s.read(folder+"/"+side+".jsonl"), "publish", side))
		}
	}
	s.awaitRides()
}

func (s *site) awaitRides() stream.Status {
	rides := s.batches * ridesInBatch
	return s.awaitStatus(func(status stream.Status) bool {
		return status.Lag == 0 && status.Settled == rides && status.Lake != nil && status.Lake.Rides == rides
	})
}

// survive backs up NATS and later the results, goes on, loses both, and restores them.
func (s *site) survive(results []string, lose func(), totals func() string) {
	t, run := s.t, []string{"run", "--lake-every=100ms", "--shards=2"}
	worker := s.serve(run...)
	s.feed()
	s.ok("subscribe", "--durable=reader", "--count=1")
	s.ok("train", "--kind=linear", "--model-name=own", "--promote", "--force")
	s.interrupt(0, worker)
	s.followBackupSteps("Back up NATS")
	assert.Len(t, must(os.ReadDir(s.path("backup/nats"))), 7)
	worker = s.serve(run...)
	s.feed()
	for _, result := range results {
		s.followBackupSteps("Back up " + result)
	}
	s.feed()
	ledger := s.awaitRides().Ledger
	s.interrupt(0, worker)
	want := totals()
	require.True(t, strings.HasPrefix(want, "1500,1500,"), want)

	lose()
	require.NoError(t, os.RemoveAll(s.path("tipstream-data")))
	s.useNewNATS()
	s.followBackupSteps("Restore NATS")
	for _, result := range results {
		s.followBackupSteps("Restore " + result)
	}
	assert.Equal(t, "1000", s.ask(countRides))
	worker = s.serve(run...)
	status := s.awaitRides()
	assert.Equal(t, ledger, status.Ledger)
	assert.Equal(t, "own", status.Model)
	s.interrupt(0, worker)
	assert.Equal(t, want, totals())
	assert.Contains(t, s.ok("report", "trips-by-cab-type"), `"trips":1500`)
}

func TestTheStepsOfABackUpOfExternalBrokers(t *testing.T) {
	s := newSite(t)
	database := testbed.Postgres(t)
	s.env = append(s.env, "TIPSTREAM_LAKE=lake", "LAKE=lake", "TIPSTREAM_SINK="+database, "DATABASE="+database)
	lose := func() {
		require.NoError(t, os.RemoveAll(s.path("lake")))
		testbed.ExecPostgres(t, database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
	}
	s.survive([]string{"the lake", "PostgreSQL"}, lose, func() string {
		inLake := s.ask(lakeTotals)
		assert.Equal(t, inLake, s.askPostgres(database))
		return inLake
	})
}

func (s *shell) askPostgres(database string) string {
	statement := strings.Replace(lakeTotals, "FROM rides", "FROM taxi_rides", 1)
	psql := s.launch("", "psql", "--csv", "--tuples-only", "--command", statement, database)
	return strings.TrimSpace(s.ends(0, psql).stdout.String())
}

func TestTheStepsOfABackUpOfALakeInAnObjectStore(t *testing.T) {
	s := newSite(t)
	bucket := testbed.S3(t)
	s.env = append(s.env,
		"TIPSTREAM_LAKE="+bucket.Address("lake"),
		"LAKE=store:"+bucket.Name+"/lake",
		"RCLONE_CONFIG_STORE_TYPE=s3",
		"RCLONE_CONFIG_STORE_PROVIDER=Other",
		"RCLONE_CONFIG_STORE_NO_CHECK_BUCKET=true",
		"RCLONE_CONFIG_STORE_ENDPOINT="+os.Getenv("AWS_ENDPOINT_URL"),
		"RCLONE_CONFIG_STORE_ACCESS_KEY_ID="+os.Getenv("AWS_ACCESS_KEY_ID"),
		"RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY="+os.Getenv("AWS_SECRET_ACCESS_KEY"),
	)
	lose := func() { require.NoError(t, storage.RemoveAll(t.Context(), bucket.Address("lake"))) }
	s.survive([]string{"the lake"}, lose, func() string { return s.ask(lakeTotals) })
}

func TestANewPipelineRepeatsNoRideInTheTableOfADeletedOne(t *testing.T) {
	s := newSite(t)
	database := testbed.Postgres(t)
	s.ok("generate", "--rides=200", "--out=rides")
	s.ok("run", "rides", "--sink", database)
	want := s.askPostgres(database)
	require.True(t, strings.HasPrefix(want, "200,200,"), want)

	assert.Regexp(t, `"action":"keep","kind":"sink","name":"postgres://[^@]*table=taxi_rides"`,
		s.ok("pipeline", "delete", "--yes"))
	assert.Equal(t, want, s.askPostgres(database))
	s.ok("generate", "--rides=100", "--out=more", "--start=2013-02-01")
	s.ok("run", "rides", "more", "--sink", database)
	assert.Equal(t, s.ask(lakeTotals), s.askPostgres(database))
	assert.Equal(t, "300", s.ask(countRides))
}

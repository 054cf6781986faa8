//go:build integration

package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/lake"
)

func TestPythonReadsTheLakeAfterKillsAndCompaction(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_LAKE=lake", "TZ=Asia/Tokyo")
	agree := func(rides int, files ...string) {
		t.Helper()
		want := s.ask("SELECT count(*), count(*), sum(total_amount::DECIMAL(14,2)), min(pickup_datetime), max(pickup_datetime) FROM read_csv(['" + strings.Join(files, "','") + "'])")
		require.True(t, strings.HasPrefix(want, fmt.Sprint(rides, ",")), want)
		got := s.ends(0, s.launch("", fixture.Python(), filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "read_lake.py"), "lake"))
		assert.Equal(t, want, strings.TrimSpace(got.stdout.String()))
	}

	// With commits this often, the writer is nearly always in one.
	s.ok("generate", "--rides=20000", "--out=.", "--start=2013-01-31")
	random := rand.New(rand.NewPCG(1, 1))
	for range 3 {
		commits := func() int { names, _ := filepath.Glob(s.path("lake/_delta_log/*.json")); return len(names) }
		before := commits()
		run := s.start("run", "trip_data.csv", "trip_fare.csv", "--lake-every=20ms", "--speed=30000")
		testbed.Eventually(t, "some commits", func() bool { return commits() > before+3 })
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		require.NoError(t, run.Process.Kill())
		run.wait()
	}
	s.ok("run", "trip_data.csv", "trip_fare.csv")
	files := []string{"trip_fare.csv"}
	agree(20_000, files...)

	for seed := range 25 {
		dir := fmt.Sprint("more", seed)
		s.ok("generate", "--rides=50", "--out", dir, "--start=2013-03-09", fmt.Sprint("--seed=", seed+2))
		s.ok("score", dir)
		files = append(files, dir+"/trip_fare.csv")
	}
	logged := ""
	for _, name := range must(filepath.Glob(s.path("lake/_delta_log/*"))) {
		logged += name + s.read(strings.TrimPrefix(name, s.dir))
	}
	require.True(t, strings.Contains(logged, `"OPTIMIZE"`) && strings.Contains(logged, ".checkpoint.parquet"))
	agree(20_000+25*50, files...)

	// Its files differ from ours, and lack the columns of their partitions.
	s.ends(0, s.launch("", fixture.Python(), "-c", "import deltalake; deltalake.DeltaTable('lake').optimize.compact()"))
	s.ok("convert", "more0", "--out=again.csv")
	s.write("part.csv", strings.Join(slices.Collect(strings.Lines(s.read("again.csv")))[:11], ""))
	s.ok("score", "part.csv")
	assert.Equal(t, "21250,21250", s.ask("SELECT count(*), count(pickup_month) FROM rides"))
	s.ok("train", "--kind=linear", "--features=fare_amount", "--out=model.json")
}

// change runs Python with the lake as t, and the helpers of testdata/change_lake.py.
func (s *shell) change(code string) string {
	s.t.Helper()
	script := filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "change_lake.py")
	return strings.TrimSpace(s.ends(0, s.launch("", fixture.Python(), script, "lake", code)).stdout.String())
}

// shellWithLake has 300 rides in its lake, and 50 others in the folder "more".
func shellWithLake(t *testing.T) *shell {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_LAKE=lake")
	s.ok("generate", "--rides=300", "--out=first")
	s.ok("generate", "--rides=50", "--out=more", "--seed=9")
	s.ok("score", "first")
	return s
}

var trainOnLake = []string{"train", "--kind=linear", "--features=fare_amount", "--out=model.json"}

func ridesIn(t *testing.T, dir string) (rides []event.Prediction) {
	for _, file := range must(lake.Open(dir, lake.Latest)).Files() {
		require.NoError(t, table.ReadParquet(file, event.PredictionColumns, func(ride *event.Prediction) error {
			rides = append(rides, *ride)
			return nil
		}))
	}
	return rides
}

func TestAConstraintStopsOnlyWritingAndAChangeFeedNothing(t *testing.T) {
	s := shellWithLake(t)
	s.change(`t.alter.add_constraint({"sane": "fare_amount > -1000"})`)
	assert.Equal(t, "300", s.ask("SELECT count(*) FROM rides"))
	s.ok(trainOnLake...)
	assert.Contains(t, s.fails(1, "score", "more"), "CHECK constraint sane")

	s.change(`t.alter.drop_constraint("sane"); t.alter.set_table_properties({"delta.enableChangeDataFeed": "true"})`)
	s.ok("score", "more")
	assert.Equal(t, "350", s.ask("SELECT count(*) FROM rides"))
	assert.Equal(t, "50", s.change(`print(t.load_cdf(starting_version=t.version()).read_all().num_rows)`))
}

func TestARepartitionedOrRetypedLakeIsReadButNotWritten(t *testing.T) {
	s := shellWithLake(t)
	const tips = "SELECT payment_type, rate_code, count(*), sum(tip_amount::DECIMAL(14,2)) FROM rides GROUP BY ALL " +
		"ORDER BY ALL"
	wantTips, wantRides := s.ask(tips), ridesIn(t, s.path("lake"))
	readsTheSame := func() {
		t.Helper()
		assert.Equal(t, wantTips, s.ask(tips))
		assert.ElementsMatch(t, wantRides, ridesIn(t, s.path("lake")))
	}

	s.change(`rewrite(partition_by=["payment_type", "rate_code", "pickup_borough"])`)
	readsTheSame()
	assert.Contains(t, s.fails(1, "score", "more"), "partitioned by [payment_type rate_code pickup_borough]")

	s.change(`rewrite(passenger_count=pa.int32(), tip_amount=pa.float64(), fare_amount=pa.decimal128(30, 4),
		medallion=pa.large_string())`)
	readsTheSame()
	s.ok(trainOnLake...)
	assert.Contains(t, s.fails(1, "score", "more"), "passenger_count is integer, not long")

	s.change(`rewrite(tip_amount=pa.bool_())`)
	assert.Contains(t, s.fails(1, trainOnLake...), "its column tip_amount is BOOLEAN")
}

func TestVacuumFindsDeletedFilesAfterOurCheckpoint(t *testing.T) {
	s := shellWithLake(t)
	s.change(`t.delete("passenger_count = 2"); t.alter.set_table_description("Ours"); t.create_checkpoint()`)
	theirs := must(lake.Open(s.path("lake"), lake.Latest)).Files()
	s.change(`t.delete("passenger_count = 1")
t.alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 0 seconds"})`)
	// With no commits before it, their checkpoint must be read.
	require.NoError(t, os.Remove(s.path("lake/_delta_log/00000000000000000000.json")))

	rides := must(lake.Open(s.path("lake"), lake.Latest))
	for range 20 {
		require.NoError(t, rides.Begin(lake.Source{}).CommitFiles(nil))
	}
	require.NoError(t, rides.Maintain())
	require.FileExists(t, s.path(fmt.Sprintf("lake/_delta_log/%020d.checkpoint.parquet", rides.Version)))
	require.FileExists(t, theirs[0])
	assert.Equal(t, "Ours", s.change(`t.vacuum(dry_run=False, full=False); print(t.metadata().description)`))
	assert.NoFileExists(t, theirs[0])
}

func TestRidesDeletedWithPythonStayOutAfterARewind(t *testing.T) {
	s := shellWithLake(t)
	require.NoError(t, os.Rename(s.path("lake"), s.path("fresh")))
	archive := must(zip.OpenReader(filepath.Join("testdata", "format1.zip")))
	defer archive.Close()
	require.NoError(t, os.CopyFS(s.path("lake"), must(fs.Sub(archive, "data/lake"))))
	const stream, released = "QZVDKDAUPHM2DNKHOONVUZOUZ7", 22 // the archive's stream, and its place in it
	old, fresh := ridesIn(t, s.path("lake")), ridesIn(t, s.path("fresh"))
	land := func(held uint64, rides []event.Prediction) {
		t.Helper()
		into := must(lake.Open(s.path("lake"), lake.Latest))
		after := must(into.Resume(lake.Source{Stream: stream}, func(lake.Mark) (uint64, error) { return held, nil }))
		batch := into.Begin(lake.Source{Stream: stream})
		defer batch.Abort()
		for i := range rides {
			require.NoError(t, batch.Add(&rides[i]))
		}
		require.NoError(t, batch.CommitStream(after, lake.Mark{Sequence: held + uint64(len(rides)), Stamp: 1}))
	}
	deleteAndReplay := func(code string, held uint64, rides []event.Prediction) {
		t.Helper()
		before := len(ridesIn(t, s.path("lake")))
		s.change(`t.delete("passenger_count = 2"); ` + code)
		want := ridesIn(t, s.path("lake"))
		require.Less(t, len(want), before)
		land(held, rides)
		assert.ElementsMatch(t, want, ridesIn(t, s.path("lake")))
		assert.Equal(t, fmt.Sprint(len(want)), s.change(`print(rows().num_rows)`))
	}

	deleteAndReplay("", released-uint64(len(old)), old)
	land(released, fresh)
	const vacuum = `t.optimize.compact(); t.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)`
	deleteAndReplay(vacuum, 0, slices.Concat(fresh, old))
}

func TestPythonWritesATableWhoseIDWasReserved(t *testing.T) {
	s := newShell(t)
	id := must(lake.Identify(s.path("lake"), true))
	s.ok("generate", "--rides=50", "--out=.")
	s.ok("score", ".", "--lake=lake")
	assert.Equal(t, id, s.change(`t.delete("passenger_count = 1"); t.cleanup_metadata(); print(t.metadata().id)`))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

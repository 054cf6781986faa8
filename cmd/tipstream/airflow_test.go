//go:build integration

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
)

// airflow runs the DAG of deploy/airflow, with testdata/flaky.sh in place of tipstream.
type airflow struct {
	*shell
	program string
}

func newAirflow(t *testing.T) airflow {
	needSQL(t)
	a := airflow{newShell(t), cmp.Or(os.Getenv("TIPSTREAM_TEST_AIRFLOW"), "airflow")}
	flaky, err := filepath.Abs("testdata/flaky.sh")
	require.NoError(t, err)
	for _, folder := range []string{"bin", "faults", "months"} {
		require.NoError(t, os.Mkdir(a.path(folder), 0o700))
	}
	require.NoError(t, os.Symlink(flaky, a.path("bin/tipstream")))
	a.env = append(a.env,
		"PATH="+a.path("bin")+":"+os.Getenv("PATH"),
		"FLAKY_PROGRAM="+must(os.Executable()),
		"FLAKY_FAULTS="+a.path("faults"),
		"TIPSTREAM_DATA="+a.path("data"),
		"TIPSTREAM_DAG_FOLDER="+a.path("work"),
		"TIPSTREAM_DAG_FILES='"+a.path("months/{month}.parquet")+"'",
		"TIPSTREAM_DAG_FIRST_MONTH=2020-04",
		"AIRFLOW_HOME="+a.path("airflow"),
		"AIRFLOW__CORE__DAGS_FOLDER="+filepath.Join(fixture.Root(), "deploy", "airflow"),
		"AIRFLOW__CORE__LOAD_EXAMPLES=False",
		"AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY=0",
		"AIRFLOW__METRICS__OTEL_ON=False",
		"AIRFLOW__TRACES__OTEL_ON=False",
		"SCARF_ANALYTICS=false",
		"DO_NOT_TRACK=1",
	)
	a.ends(0, a.launch("", a.program, "db", "migrate"))
	return a
}

// runMonth returns the log of a run that ends with an exit code.
func (a airflow) runMonth(code int, month string, args ...string) string {
	a.t.Helper()
	p := a.launch("", a.program, append([]string{"dags", "test", "tipstream_monthly", month + "-01"}, args...)...)
	got := p.wait()
	log := p.stdout.String() + p.stderr.String()
	require.Equal(a.t, code, got, log)
	return log
}

func (a airflow) serving() string {
	return decodeLines[struct{ Name string }](a.t, a.ok("model", "show"))[0].Name
}

func TestTheDAGCountsNothingTwice(t *testing.T) {
	history := fixture.Shared(t, "data/history/green")
	a := newAirflow(t)
	months := []string{"2020-04", "2020-05"}
	for _, month := range months {
		file := filepath.Join(history, "green_tripdata_"+month+".parquet")
		require.NoError(t, os.Symlink(file, a.path("months/"+month+".parquet")))
	}
	const totals = "SELECT count(*), count(DISTINCT id), sum(total_amount) FROM rides"
	const ofFiles = "SELECT count(*), count(*), sum(total_amount::DECIMAL(14,2)) FROM 'months/*.parquet'"
	want := a.ask(ofFiles)
	require.True(t, strings.HasPrefix(want, "93004,93004,"), want)
	a.ok("train", "months/2020-04.parquet", "--kind=linear", "--features=passenger_count", "--model-name=poor",
		"--promote", "--force")

	for _, fault := range []string{"score.killed", "score.unanswered", "train.unanswered", "promote.unanswered"} {
		a.write("faults/"+fault, "")
	}
	log := a.runMonth(0, months[0])
	assert.Empty(t, must(os.ReadDir(a.path("faults"))), "every fault struck")
	assert.Contains(t, log, "tipstream score exited with 137")
	april := a.serving()
	assert.NotEqual(t, "poor", april, "a better model is promoted")
	assert.Len(t, sortedLines(a.ok("model", "list")), 3, "the built-in one, the poor one and April's")

	// The built-in model was trained on these months among many, so the two alone do not beat it.
	a.ok("model", "promote", "builtin")
	assert.Contains(t, a.runMonth(0, months[1]), "is not clearly better, so builtin goes on serving")
	assert.Equal(t, want, a.ask(totals))
	models := a.ok("model", "list")

	for _, month := range months {
		a.runMonth(0, month)
	}
	assert.Equal(t, want, a.ask(totals))
	assert.Equal(t, models, a.ok("model", "list"))
	assert.Equal(t, "builtin", a.serving())
}

func TestTheDAGStopsAtABadMonthUntilItIsReplaced(t *testing.T) {
	a := newAirflow(t)
	a.env = append(a.env, "TIPSTREAM_DAG_FILES=../months/{month}/trip_data.csv ../months/{month}/trip_fare.csv")
	generate := []string{"generate", "--rides=3000", "--start=2020-04-23", "--out=months/2020-04"}
	a.ok(append(generate, "--missing=0.2")...)

	assert.Regexp(t, `\d+ of \d+ trips were rejected`, a.runMonth(1, "2020-04"))
	assert.NoFileExists(t, a.path("work/2020-04.html"), "no model was trained")

	require.NoError(t, os.RemoveAll(a.path("months/2020-04")))
	a.ok(generate...)
	a.runMonth(0, "2020-04", `--conf={"replace": true}`)
	assert.Equal(t, "3000,3000", a.ask("SELECT count(*), count(DISTINCT id) FROM rides"))
}

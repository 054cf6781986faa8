//go:build integration

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/state/lake"
)

func TestPythonSkipsFilesByOurStatistics(t *testing.T) {
	s := newShell(t)
	for day := 1; day <= 3; day++ {
		s.ok("generate", "--rides=200", "--out=day", fmt.Sprint("--seed=", day), fmt.Sprint("--start=2013-01-0", day))
		s.ok("score", "day", "--lake=lake")
		require.NoError(t, os.RemoveAll(s.path("day")))
	}
	script := filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "skip_files.py")
	got := s.ends(0, s.launch("", fixture.Python(), script, "lake"))
	assert.Equal(t, "15 columns; 1 of 3 files", strings.TrimSpace(got.stdout.String()))
}

func TestADeleteInPythonPassesOurAppend(t *testing.T) {
	s := shellWithLake(t)
	s.ok("score", "more")
	// It begins from before the append, as a long DELETE does.
	const remove = `
t.load_as_version(0)
try:
    print(t.delete("passenger_count = 1")["num_deleted_rows"] > 0)
except Exception as error:
    print(type(error).__name__)`
	const commit = "lake/_delta_log/00000000000000000001.json"
	blind := s.read(commit)
	s.write(commit, strings.Replace(blind, `"isBlindAppend":true`, `"isBlindAppend":false`, 1))
	assert.Equal(t, "CommitFailedError", s.change(remove))
	s.write(commit, blind)
	assert.Equal(t, "True", s.change(remove))
	assert.Equal(t, "2", s.change(`print(t.version())`))
}

func TestADriverIsForgottenInWhatPythonWrote(t *testing.T) {
	s := shellWithLake(t)
	s.change(`t.alter.set_table_properties({"delta.dataSkippingStatsColumns": "medallion,pickup_datetime",
"delta.enableChangeDataFeed": "true"})`)
	first := s.change(`print(min(rows()["medallion"].to_pylist()))`)
	s.change(fmt.Sprintf(`t.update(new_values={"rate_code": 5}, predicate="medallion = '%s'"); t.create_checkpoint()`, first))
	s.ok("score", "more")

	done := must(lake.Forget(t.Context(), s.path("lake"), event.Driver{Medallion: first}))
	require.Positive(t, done.Rides)
	assert.Equal(t, fmt.Sprint(350-done.Rides), s.change(`print(rows().num_rows)`))
	assert.Equal(t, "[]", s.change(fmt.Sprintf(`
import pathlib, pyarrow.parquet as pq
def text(p): return str(pq.ParquetFile(p).read().to_pylist()).encode() if p.suffix == ".parquet" else p.read_bytes()
print([str(p) for p in pathlib.Path("lake").rglob("*") if p.is_file() and b"%s" in text(p)])`, first)))

	s.ok("score", "first", "--replace")
	const vacuum = `t.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)`
	assert.Equal(t, "350", s.change(vacuum+"; print(rows().num_rows)"))
	assert.DirExists(t, s.path("lake/_loads"))
}

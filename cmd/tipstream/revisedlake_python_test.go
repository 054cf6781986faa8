//go:build integration

package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/lake"
)

// askPython returns the rows that deltalake gives for a query, as ask does.
func (s *shell) askPython(statement string) string {
	s.t.Helper()
	return s.change(fmt.Sprintf(`from deltalake import QueryBuilder
found = pa.table(QueryBuilder().register("rides", t).execute(%q).read_all())
for row in found.to_pylist(): print(*row.values(), sep=",")`, statement))
}

// reviseTips commits a first revision of some rides, with a tip of $77, and tidies the lake.
func (s *shell) reviseTips(rides ...event.Prediction) {
	s.t.Helper()
	into := must(lake.Open(s.path("lake"), lake.Latest))
	after := must(into.Resume(lake.Source{Stream: "test"}, func(mark lake.Mark) (uint64, error) { return mark.Sequence, nil }))
	batch := into.Begin(lake.Source{Stream: "test"})
	defer batch.Abort()
	for _, ride := range rides {
		ride.Revision, ride.Fare.Tip = event.IntOf(1), event.Dollars(77)
		require.NoError(s.t, batch.Replace(&ride))
	}
	require.NoError(s.t, batch.CommitStream(after, lake.Mark{Sequence: after.Sequence + 1, Stamp: 1}))
	require.NoError(s.t, into.Maintain())
}

const countRevised = "SELECT count(*) a, count(DISTINCT id) b, " +
	"count(*) FILTER (WHERE revision = 1 AND tip_amount = 77) c FROM rides"

func TestPythonReadsEachRideAtItsLastRevision(t *testing.T) {
	s, load := newShell(t), newRevisedLoad(*revisedLakeRides)
	s.runWithRevisions(load)
	load.requireRows(t, s.askPython("SELECT "+lastRevisions+" FROM rides"))

	// Python skips files by their statistics, so those must hold even the first and the last pickup.
	for _, end := range []string{"min", "max"} {
		at := s.ask("SELECT " + end + "(pickup_datetime) FROM rides")
		count := "SELECT count(*) FROM rides WHERE pickup_datetime = TIMESTAMP '" + at + "'"
		assert.Equal(t, s.ask(count), s.askPython(count))
	}
}

func TestALakeOfTheFirstReleaseIsRevised(t *testing.T) {
	s := newShell(t)
	archive := must(zip.OpenReader(filepath.Join("testdata", "format1.zip")))
	defer archive.Close()
	require.NoError(t, os.CopyFS(s.path("lake"), must(fs.Sub(archive, "data/lake"))))
	require.Equal(t, "False", s.change(`print("revision" in rows().column_names)`))
	s.reviseTips(ridesIn(t, s.path("lake"))[3])
	assert.Equal(t, "20,20,1", s.askPython(countRevised))
	assert.Equal(t, "20,20,1", s.ask(countRevised, "--lake=lake"))
}

func TestARevisionKeepsWhatPythonHasChanged(t *testing.T) {
	s := shellWithLake(t)
	rides := ridesIn(t, s.path("lake"))
	s.change(fmt.Sprintf(`from deltalake import Field
from deltalake.schema import ArrayType, PrimitiveType
t.alter.add_columns([Field("note", "string"), Field("seen", "timestamp_ntz"),
    Field("cost", PrimitiveType("decimal(20,3)")), Field("labels", ArrayType(PrimitiveType("string")))])
t.update({"note": "id", "seen": "pickup_datetime", "cost": "fare_amount", "labels": "make_array(id, medallion)"})
t.delete("id = '%s'")
t.alter.set_table_properties({"delta.enableChangeDataFeed": "true"})`, rides[0].ID))
	const others = "SELECT id, note, seen, cost, labels, flags, pickup_datetime, fare_amount FROM rides ORDER BY id"
	want := s.askPython(others)

	s.reviseTips(rides[0], rides[1])
	s.reviseTips(rides[2]) // in a file that is now ours
	assert.Equal(t, want, s.askPython(others))
	assert.Equal(t, "299,299,2", s.askPython(countRevised))
	assert.Equal(t, "299,299,2", s.ask(countRevised))
	assert.Equal(t, "299 299", s.change(`feed = pa.table(t.load_cdf(starting_version=t.version()).read_all())
print(*(feed["_change_type"].to_pylist().count(kind) for kind in ("delete", "insert")))`))

	s.change(`t.create_checkpoint(); t.vacuum(0, dry_run=False, enforce_retention_duration=False)`)
	assert.Equal(t, want, s.askPython(others))
}

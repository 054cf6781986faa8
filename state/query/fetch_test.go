//go:build cgo

package query

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
)

func TestObjectsAreTables(t *testing.T) {
	bucket, temporary := testbed.MemoryS3(t), t.TempDir()
	for name, content := range map[string]string{"y=1/a.csv": "n\n1\n", "y=2/b.csv": "n\n2\n", "bad.parquet": "text"} {
		require.NoError(t, storage.WriteFile(t.Context(), bucket.Address("in", name), []byte(content)))
	}
	lake := &Rides{[]string{bucket.Address("lake/rides.parquet")}, withOwn}
	require.NoError(t, storage.Copy(t.Context(), fileOf(t, withOwn, event.Prediction{}), lake.Files[0]))
	t.Setenv("TMPDIR", temporary)
	at := func(name string) string { return Literal(bucket.Address(name)) }

	assert.Equal(t, []string{"[1,1]", "[2,2]"}, ask(t, nil, "UTC", "SELECT n, y FROM "+at("in/**/*.csv")+" ORDER BY n"))
	assert.Equal(t, []string{`[1,"` + bucket.Address("in/y=1/a.csv") + `"]`},
		ask(t, lake, "UTC", "SELECT a.n, "+at("in/y=1/a.csv")+" FROM rides, "+at("in/y=1/a.csv")))

	db, err := Open(t.Context(), nil, "UTC", nil)
	require.NoError(t, err)
	for statement, want := range map[string]string{
		"FROM " + at("in/none.csv"):         bucket.Address("in/none.csv") + ": no such file",
		"FROM " + at("in"):                  "is a folder: name its files",
		"FROM " + at("in/bad.parquet"):      "File " + at("in/bad.parquet"),
		"FROM 'gs://bucket/a.csv'":          "gs:// addresses are not supported",
		"COPY (SELECT 1) TO " + at("a.csv"): "give that to --out",
	} {
		assert.ErrorContains(t, db.Query(t.Context(), statement, nil, nil), want)
	}
	huge := storage.Info{Address: bucket.Address("huge"), Size: math.MaxInt64}
	assert.ErrorContains(t, db.fetch(t.Context(), []storage.Info{huge}), "set TMPDIR to a folder on a larger disk")
	db.Close()

	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestCopiesOfKilledQueryAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	longAgo := func() *scratch {
		s, err := newScratch()
		require.NoError(t, err)
		t.Cleanup(s.remove)
		require.NoError(t, os.Chtimes(filepath.Join(s.dir, lockName), time.Time{}, time.Now().Add(-time.Hour)))
		return s
	}
	running, killed := longAgo(), longAgo()
	require.NoError(t, killed.lock.Close())
	longAgo()
	assert.DirExists(t, running.dir)
	assert.NoDirExists(t, killed.dir)
}

func TestAVersionWhoseFileIsGoneSaysSo(t *testing.T) {
	for _, gone := range []string{filepath.Join(t.TempDir(), "a.parquet"), testbed.MemoryS3(t).Address("a.parquet")} {
		_, err := Open(t.Context(), &Rides{[]string{gone}, withOwn}, "UTC", nil)
		assert.ErrorContains(t, err, "this version of the lake cannot be read, since "+gone+" is gone")
	}
}

package lake

import (
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runFor moves a table's clock ahead of the real one, and commits until it has made a checkpoint.
func runFor(t *testing.T, table *Table, ahead time.Duration) {
	t.Helper()
	table.now = func() time.Time { return time.Now().Add(ahead) }
	for last := checkpointOf(t, table); checkpointOf(t, table) == last; {
		land(t, table, table.mark(whole).Sequence+1)
	}
}

func TestTheTablesOwnRetentionIsHonoured(t *testing.T) {
	for name, c := range map[string]struct {
		properties          map[string]string
		after               time.Duration
		keepsLog, keepsFile bool
	}{
		"long log":    {map[string]string{logRetentionKey: "interval 90 days"}, 8 * day, true, false},
		"long files":  {map[string]string{fileRetentionKey: "interval 2 weeks"}, 8 * day, false, true},
		"no cleanup":  {map[string]string{logCleanupKey: "false"}, 8 * day, true, false},
		"short log":   {map[string]string{logRetentionKey: "interval 1 hour"}, day, false, true},
		"short files": {map[string]string{fileRetentionKey: "interval 1 hour"}, day, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			table := open(t, dir, Latest)
			land(t, table, 1)
			compacted := table.Files()[0]
			setProperties(t, dir, c.properties)
			runFor(t, table, 0)
			runFor(t, table, c.after)
			assert.Equal(t, c.keepsLog, exists(table.commitPath(0)))
			assert.Equal(t, c.keepsFile, exists(compacted))
		})
	}
}

func TestARetentionThatCannotBeReadRemovesNothing(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	runFor(t, table, 0)
	setProperties(t, dir, map[string]string{fileRetentionKey: "interval 3 months"})
	for range checkpointEvery {
		require.NoError(t, table.Begin(Source{}).CommitFiles(nil))
	}
	before := filesUnder(dir)
	table.now = func() time.Time { return time.Now().Add(100 * week) }
	require.ErrorContains(t, table.Maintain(), `"interval 3 months"`)
	assert.Subset(t, filesUnder(dir), before)
	assert.Equal(t, table.Version, checkpointOf(t, table))
}

func TestCheckpointsKeepOtherWritersTombstonesUntilVacuumed(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 1)
	tombstone := &removeFile{
		Path:              "pickup_year=2013/pickup_month=1/part-0.parquet",
		DeletionTimestamp: time.Now().UnixMilli(),
		DataChange:        true,
		Extended:          true,
		PartitionValues:   map[string]string{"pickup_year": "2013", "pickup_month": "1"},
		Size:              4,
		Stats:             `{"numRecords":1}`,
		Tags:              map[string]string{"by": "them"},
	}
	require.NoError(t, os.WriteFile(table.filePath(tombstone.Path), []byte("PAR1"), 0o600))
	meta := open(t, dir, Latest).metaData
	meta.Description = "Our rides"
	commitAsOther(t, dir, action{Remove: tombstone}, action{MetaData: meta})

	runFor(t, table, 2*week)
	reopened := open(t, dir, Latest)
	assert.Equal(t, tombstone, reopened.removed[tombstone.Path])
	assert.Equal(t, "Our rides", reopened.metaData.Description)

	require.NoError(t, os.Remove(table.filePath(tombstone.Path)))
	runFor(t, table, 2*week)
	assert.NotContains(t, open(t, dir, Latest).removed, tombstone.Path)
}

func TestIntervals(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"interval 168 hours":   week,
		"INTERVAL 1 Week":      week,
		"2 days 12 hours":      60 * time.Hour,
		"interval 365000 days": math.MaxInt64,
	} {
		got, ok := parseInterval(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "interval", "7", "interval -1 days", "interval 1 year"} {
		_, ok := parseInterval(text)
		assert.False(t, ok, text)
	}
}

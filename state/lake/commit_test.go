package lake

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/state/storage"
)

// failWith has a table's commits refused.
func failWith(table *Table, err error) { table.place = func(*storage.Writer) error { return err } }

// holdBack has a table's next commit end in doubt. It is made when arrive is called.
func holdBack(t *testing.T, table *Table) (arrive func()) {
	commit := table.commitPath(table.Version + 1)
	table.place = func(file *storage.Writer) error {
		require.NoError(t, file.CommitNew())
		require.NoError(t, os.Rename(commit, commit+".late"))
		return storage.ErrUncertain
	}
	return func() { require.NoError(t, os.Rename(commit+".late", commit)) }
}

func TestALinkThatIsMadeLateFindsItsFiles(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 5)
	arrive := holdBack(t, table)
	batch := batchOf(t, table, 5, 10, 1)
	require.ErrorIs(t, batch.CommitFiles(nil), storage.ErrUncertain)
	batch.Abort()
	arrive()
	requireRides(t, open(t, dir, Latest), 10)
}

func TestARefusedLinkLeavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 5)
	before := filesUnder(dir)
	failWith(table, syscall.ENOSPC)
	batch := batchFrom(t, table, "s", 5, 10, 1)
	require.ErrorIs(t, batch.CommitStream(table.mark(whole), Mark{10, 10}), syscall.ENOSPC)
	batch.Abort()
	assert.Equal(t, before, filesUnder(dir))
}

func TestTablesThatWouldBeDamagedAreReadButNotWritten(t *testing.T) {
	const id = `{"name":"id","type":"string","nullable":true,"metadata":{}}`
	changeID := func(from, to string) func(*Table) {
		return func(t *Table) {
			t.metaData.SchemaString = strings.Replace(t.metaData.SchemaString, id, strings.Replace(id, from, to, 1), 1)
		}
	}
	for want, change := range map[string]func(*Table){
		"partitioned by [vendor_id]":      func(t *Table) { t.metaData.PartitionColumns = []string{"vendor_id"} },
		"column id is binary, not string": changeID("string", "binary"),
		"column id is NOT NULL":           changeID("true", "false"),
		"a rule in delta.invariants":      changeID("{}", `{"delta.invariants":"x"}`),
		"CHECK constraint paid (fare > 0)": func(t *Table) {
			t.metaData.Configuration["delta.constraints.paid"] = "fare > 0"
		},
		"rowTracking": func(t *Table) { t.protocol.WriterFeatures = []string{wallClock, "rowTracking"} },
	} {
		dir := t.TempDir()
		table := open(t, dir, Latest)
		land(t, table, 5)
		batch := batchOf(t, table, 5, 10, 1)
		changed := open(t, dir, Latest)
		change(changed)
		commitAsOther(t, dir, action{Protocol: changed.protocol}, action{MetaData: changed.metaData})

		_, resumed := table.Resume(whole, holdingUpTo(5))
		for _, err := range []error{batch.CommitFiles(nil), resumed, table.Maintain()} {
			require.ErrorIs(t, err, ErrUnwritable)
			require.ErrorContains(t, err, want)
		}
		requireRides(t, open(t, dir, Latest), 5)
	}
}

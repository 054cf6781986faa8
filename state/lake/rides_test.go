package lake

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// landing is all that a commit of some rides leaves behind.
type landing struct {
	rows, statistics []string
	journal          []event.ID
	repeats          int64
	own              []string
}

// landRuns commits runs of rides to a table that has the rides 0 to 9 from a file.
func landRuns(t *testing.T, runs [][]*event.Prediction, add func(*Batch, []*event.Prediction)) (l landing) {
	table := open(t, t.TempDir(), Latest)
	require.NoError(t, batchOf(t, table, 0, 10, 1).CommitFiles([]uint64{1}))
	batch := table.Begin(whole)
	defer batch.Abort()
	for _, run := range runs {
		add(batch, run)
	}
	journal := table.journalPath(batch.journal.name)
	require.NoError(t, batch.CommitStream(Mark{}, Mark{1, 1}))

	require.NoError(t, table.idsInFile(journal, journalHeaderBytes)(func(id *event.ID) error {
		l.journal = append(l.journal, *id)
		return nil
	}))
	for name, f := range table.files {
		l.statistics = append(l.statistics, f.Stats)
		require.NoError(t, readRows(table, name, event.AllPredictionColumns, func(ride *event.Prediction) error {
			l.rows = append(l.rows, path.Dir(name)+string(ride.AppendJSON(nil)))
			return nil
		}))
	}
	slices.Sort(l.rows)
	slices.Sort(l.statistics)
	l.repeats, l.own = batch.Repeats, table.OwnColumns()
	return l
}

func TestRidesLandAsColumnsAsTheyDoSingly(t *testing.T) {
	run := func(from, to, month int64) (rides []*event.Prediction) {
		for n := from; n < to; n++ {
			rides = append(rides, rideOf(n, month))
		}
		return rides
	}
	withOwnColumn, withTip, withoutMonth := run(20, 30, 1), run(5, 15, 1), run(30, 35, 1)
	withOwnColumn[4].Trip.Attributes = event.AttributesOf(map[string]string{"fleet": "a"})
	withTip[0].Fare.Tip, withoutMonth[2].From.Month = event.Cents(100), event.Int{}
	for name, runs := range map[string][][]*event.Prediction{
		"new":                       {run(10, 20, 1), nil, run(20, 30, 1)},
		"of two months":             {run(10, 20, 1), append(run(20, 25, 1), run(25, 30, 2)...)},
		"of no month":               {run(20, 30, 1), withoutMonth},
		"in more months than files": {run(10, 20, 2), run(20, 30, 3), run(30, 40, 4), run(40, 50, 5), run(50, 60, 6)},
		"with a new column":         {run(10, 20, 1), withOwnColumn, run(30, 40, 1)},
		"landed before":             {run(20, 30, 1), withTip},
	} {
		want := landRuns(t, runs, func(batch *Batch, run []*event.Prediction) {
			for _, ride := range run {
				require.NoError(t, batch.Add(ride))
			}
		})
		got := landRuns(t, runs, func(batch *Batch, run []*event.Prediction) {
			rides := NewRides()
			for _, ride := range run {
				rides.Append(ride)
			}
			require.NoError(t, batch.AddAll(rides))
		})
		if len(want.own) > 0 { // The file that gains the column begins with the whole run.
			want.statistics, got.statistics = nil, nil
		}
		assert.Equal(t, want, got, name)
	}
}

func TestFilesNamedByEarlierReleasesAreStillMerged(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 1)
	for name, f := range table.files {
		former := *f
		former.Path = strings.TrimSuffix(name, dataSuffix) + formerSuffix
		require.NoError(t, os.Rename(table.filePath(name), table.filePath(former.Path)))
		commitAsOther(t, dir, action{Remove: &removeFile{Path: name}}, action{Add: &former})
	}
	table = open(t, dir, Latest)
	for through := range uint64(compactAt - 1) {
		land(t, table, through+2)
	}
	assert.Len(t, table.files, 1)
	requireRides(t, table, compactAt)
}

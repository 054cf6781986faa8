package lake

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// trips returns numbered rides of files, which begin on the days from first on, in turn.
func trips(from, to int64, cab, first string, days int) (rides []*event.Prediction) {
	start, _ := time.Parse(time.DateOnly, first)
	for n := from; n < to; n++ {
		pickup := start.AddDate(0, 0, int(n)%days).Add(time.Duration(n) * time.Second)
		ride := rideOf(n, int64(pickup.Month()))
		ride.Trip.Pickup, ride.Trip.CabType, ride.Replay = event.Wall(pickup), cab, event.Bool{Value: true, Valid: true}
		ride.ID = ride.Trip.ID()
		rides = append(rides, ride)
	}
	return rides
}

func january(from, to int64) []*event.Prediction { return trips(from, to, "yellow", "2013-01-01", 2) }

// file is rides with a name, and a digest of their numbers.
type file struct {
	name  string
	rides []*event.Prediction
}

func (f file) digests() []uint64 {
	var digest uint64
	for _, ride := range f.rides {
		digest = 31*digest + uint64(ride.Trip.Passengers.Value)
	}
	return []uint64{digest}
}

func (f file) fill(t *testing.T, batch *Batch, recorded bool) *Batch {
	t.Cleanup(batch.Abort)
	if recorded {
		require.NoError(t, batch.Record([]Input{{Name: f.name, Digests: f.digests()}}))
	}
	for _, ride := range f.rides {
		if recorded {
			require.NoError(t, batch.Offered(0, &ride.Trip))
		}
		require.NoError(t, batch.Add(ride))
	}
	return batch
}

// load is as an earlier release did it, if the file has no name.
func (f file) load(t *testing.T, table *Table) {
	require.NoError(t, f.fill(t, table.Begin(Source{}), f.name != "").CommitFiles(f.digests()))
}

func (f file) reload(t *testing.T, table *Table) Reloaded {
	before := table.Version
	done, err := f.fill(t, table.BeginReload(), true).CommitReload(f.digests(), false)
	require.NoError(t, err)
	require.Equal(t, before+1, table.Version)
	return done
}

func TestWhatAReloadReplaces(t *testing.T) {
	stray := trips(100, 101, "yellow", "2013-03-09", 1)
	february := slices.Concat(trips(200, 300, "yellow", "2013-02-01", 2), january(300, 301))
	live := january(500, 502)
	for _, ride := range live {
		ride.Replay = event.Bool{}
	}
	for name, c := range map[string]struct {
		before []file
		with   file
		want   Reloaded
		left   []int64
	}{
		"a corrected file, among others": {
			[]file{
				{"jan", slices.Concat(january(0, 100), stray)}, {"feb", february},
				{"green", trips(400, 410, "green", "2013-01-01", 2)}, {"", live},
			},
			file{"fixed", slices.Concat(january(10, 100), january(600, 605), january(501, 502))},
			Reloaded{Replaced: 91, Live: 1, Removed: 11, Kept: 2, Files: []string{"jan"}},
			slices.Concat(span(10, 100), span(200, 301), span(400, 410), span(500, 502), span(600, 605)),
		},
		"one part of a month": {
			[]file{{"part", january(0, 100)}, {"part", january(100, 200)}},
			file{"part", january(0, 90)},
			Reloaded{Replaced: 90, Removed: 10, Kept: 100, Files: []string{"part"}},
			slices.Concat(span(0, 90), span(100, 200)),
		},
		"a ride that another file has too": {
			[]file{{"a", january(0, 100)}, {"b", january(95, 200)}},
			file{"a", january(0, 90)},
			Reloaded{Replaced: 90, Removed: 5, Kept: 105, Files: []string{"a"}},
			slices.Concat(span(0, 90), span(95, 200)),
		},
		"new ids under the old name": {
			[]file{{"a", january(0, 100)}, {"b", january(100, 200)}},
			file{"a", january(200, 300)},
			Reloaded{Removed: 100, Kept: 100, Files: []string{"a"}},
			span(100, 300),
		},
		"new ids under a new name": {
			[]file{{"a", january(0, 100)}, {"feb", february}},
			file{"fixed", january(600, 700)},
			Reloaded{Removed: 100, Kept: 1, Files: []string{"a"}},
			slices.Concat(span(200, 301), span(600, 700)),
		},
		"the same name on other days": {
			[]file{{"today", january(0, 100)}},
			file{"today", trips(100, 200, "yellow", "2013-01-03", 1)},
			Reloaded{},
			span(0, 200),
		},
		"a few corrected rides": {
			[]file{{"a", january(0, 100)}, {"", january(100, 200)}},
			file{"patch", slices.Concat(january(0, 2), january(200, 206))},
			Reloaded{Replaced: 2, Kept: 198},
			span(0, 206),
		},
		"a lake with no records": {
			[]file{{"", slices.Concat(
				january(0, 100), trips(100, 110, "green", "2013-01-01", 2), trips(110, 120, "yellow", "2013-01-20", 1),
				trips(120, 121, "yellow", "2013-03-09", 1),
			)}, {"", live}, {"later", january(200, 300)}},
			file{"fixed", slices.Concat(january(10, 100), trips(121, 122, "yellow", "2013-03-09", 1))},
			Reloaded{Replaced: 90, Removed: 10, Unrecorded: 10, Kept: 102},
			slices.Concat(span(10, 122), span(200, 300), span(500, 502)),
		},
		"an unchanged file in a lake with no records": {
			[]file{{"", january(0, 100)}, {"", january(100, 200)}},
			file{"a", january(0, 100)},
			Reloaded{Replaced: 100, Kept: 100},
			span(0, 200),
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := open(t, t.TempDir(), Latest)
			for _, f := range c.before {
				f.load(t, table)
			}
			assert.Equal(t, c.want, c.with.reload(t, table))
			assert.Equal(t, c.left, numbers(t, table))

			again := c.with.reload(t, open(t, table.dir, Latest))
			assert.Equal(t, [2]int64{int64(len(c.with.rides)), 0}, [2]int64{again.Replaced, again.Removed})
			assert.Equal(t, c.left, numbers(t, open(t, table.dir, Latest)))
		})
	}
}

func TestAReloadThatLacksMostOfADayMustBeForced(t *testing.T) {
	early, late := trips(0, 60, "yellow", "2013-01-01", 3), trips(60, 100, "yellow", "2013-01-04", 2)
	whole := file{"a", slices.Concat(early, late)}
	days := []string{"2013-01-01", "2013-01-02", "2013-01-03", "2013-01-04", "2013-01-05"}
	for name, c := range map[string]struct {
		with     file
		noFares  []*event.Prediction
		removed  int64
		wantDays []string
	}{
		"the first days":                 {file{"early", early}, nil, 40, days[3:]},
		"a few rides under the old name": {file{"a", early[:3]}, nil, 97, days},
		"fares that were cut off":        {file{"a", early}, late, 40, days[3:]},
	} {
		t.Run(name, func(t *testing.T) {
			table := open(t, t.TempDir(), Latest)
			whole.load(t, table)
			reload := func(force bool) error {
				batch := c.with.fill(t, table.BeginReload(), true)
				defer batch.Abort()
				for _, ride := range c.noFares {
					require.NoError(t, batch.Offered(0, &ride.Trip))
				}
				_, err := batch.CommitReload(c.with.digests(), force)
				return err
			}
			assert.Equal(t, &ShortfallError{Removed: c.removed, Days: c.wantDays, Files: []string{"a"}}, reload(false))
			requireRides(t, open(t, table.dir, Latest), 100)
			assert.Len(t, dataFilesIn(table.dir), 1)

			require.NoError(t, reload(true))
			requireRides(t, table, 100-c.removed)
		})
	}
}

func TestAReloadCanBeUndoneLongAfter(t *testing.T) {
	onEachStore(t, "", func(t *testing.T, dir string) {
		table := open(t, dir, Latest)
		original := file{"a", january(0, 100)}
		original.load(t, table)
		file{"b", january(100, 200)}.reload(t, table)
		require.NoError(t, table.sweepUnlogged(time.Now().Add(time.Hour)))
		assert.Len(t, filesUnder(storage.Join(dir, loadsFolder)), 2)
		assert.Equal(t, []string{"b"}, original.reload(t, table).Files)
		requireRides(t, table, 100)
	})
}

func TestOfTwoReloadsThatRaceTheLastStays(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	file{"a", january(0, 100)}.load(t, table)
	table.place = func(commit *storage.Writer) error {
		table.place = (*storage.Writer).CommitNew
		file{"a", january(10, 110)}.reload(t, open(t, dir, Latest))
		return commit.CommitNew()
	}
	last := file{"a", january(0, 90)}
	_, err := last.fill(t, table.BeginReload(), true).CommitReload(last.digests(), false)
	require.NoError(t, err)
	requireRides(t, open(t, dir, Latest), 90)
	assert.Len(t, dataFilesIn(dir), len(table.files)+len(table.removed))
}

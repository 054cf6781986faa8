package report

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// setOf returns a set of one report, with a bound of its own.
func setOf(t *testing.T, name string, mostRows int) (*Set, *Report) {
	r, err := Find(name)
	require.NoError(t, err)
	only := newTable(r)
	only.mostRows = mostRows
	return &Set{tables: []*table{only}}, r
}

func rideOf(vendor, medallion string, miles float64) *ride {
	r := &ride{}
	r.Trip.Vendor, r.Trip.Medallion, r.Trip.Miles = vendor, medallion, event.FloatOf(miles)
	return r
}

func TestGroupsPastTheBoundShareARow(t *testing.T) {
	set, busy := setOf(t, "busy-medallions", 2)
	for _, medallion := range []string{"A", "B", "A"} {
		set.Add(rideOf("", medallion, 1))
	}
	exact := Result{[]string{"medallion", "trips"}, [][]any{{"A", int64(2)}, {"B", int64(1)}}}
	require.Equal(t, exact, set.Result(busy, 0))

	for _, medallion := range []string{"C", "A", "D"} {
		set.Add(rideOf("", medallion, 1))
	}
	assert.Equal(t, Result{[]string{"medallion", "trips", "inexact"}, [][]any{
		{"A", int64(3), "may lack trips that are in (other)"},
		{"(other)", int64(2), "the groups that the report has no room for"},
	}}, set.Result(busy, 3))
}

func TestAGroupKeepsItsTotalsWhenItsDetailsDoNotFit(t *testing.T) {
	set, quality := setOf(t, Quality, 3)
	set.Add(rideOf("CMT", "A", 1))
	for _, medallion := range []string{"B", "C", "D", "E", "B"} {
		set.Add(rideOf("VTS", medallion, 1))
	}
	set.AddMissingMedallions("DDS", 4)
	const none = int64(0)
	assert.Equal(t, [][]any{
		{"CMT", int64(1), int64(1), none, none, none, nil},
		{"DDS", none, none, none, none, int64(4), nil},
		{"VTS", int64(5), int64(2), none, none, none, "medallions: without 2 of the trips"},
	}, set.Result(quality, 0).Rows)
}

func TestDistancesPastTheBoundAreRounded(t *testing.T) {
	set, distances := setOf(t, "distance-by-vendor", 1)
	for _, miles := range []float64{1.23456, 2.34567, 34.5678} {
		set.Add(rideOf("VTS", "A", miles))
	}
	const note = "min, max, p25, p50, p75: miles rounded to 3 digits in 2 of the trips"
	want := []any{"VTS", int64(3), 1.23456, 34.6, 12.71601, 1.79228, 2.35, 18.475, note}
	assert.Equal(t, [][]any{want}, set.Result(distances, 0).Rows)
}

func TestTheHourlyRowForTheRestIsPublished(t *testing.T) {
	set, _ := setOf(t, Hourly, 1)
	r := rideOf("", "", 1)
	set.Add(r)
	r.From.Zone.Borough = "Queens"
	set.Add(r)
	changes := set.Changes()
	require.Len(t, changes.Rows, 2)
	assert.Equal(t, []any{Other, Other, int64(1)}, changes.Rows[1][:3])
}

// unruly returns rides in which every value that a report groups by keeps changing.
func unruly(n int) (rides []*ride) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		r := rideOf(fmt.Sprint("V", random.IntN(1+i/10)), fmt.Sprint("M", i), 100*random.Float64())
		r.Trip.Passengers, r.From.Year = event.IntOf(int64(i)), event.IntOf(random.Int64N(9999))
		r.Trip.CabType, r.From.Zone.Borough, r.Fare.Tip = r.Trip.Medallion, r.Trip.Vendor, event.Cents(int64(i))
		rides = append(rides, r)
	}
	return rides
}

func totalTrips(result Result) (total int64) {
	column := slices.Index(result.Columns, "trips")
	for _, row := range result.Rows {
		total += row[column].(int64)
	}
	return total
}

func TestFullReportsAddUpAndRidesLeaveTheRowsTheyEntered(t *testing.T) {
	const mostRows = 100
	rides := unruly(30_000)
	for _, name := range []string{"medallions-by-month", "busy-medallions", "distance-by-vendor", "zones"} {
		first, r := setOf(t, name, mostRows)
		second, _ := setOf(t, name, mostRows)
		for i, ride := range rides {
			first.Add(ride)
			second.Add(rides[len(rides)-1-i])
		}
		require.LessOrEqual(t, first.tables[0].len(), mostRows+roomForRounded+roomForGroups+1, name)

		merged, _ := setOf(t, name, mostRows)
		require.NoError(t, merged.Merge(first.Append(nil)))
		require.Equal(t, first.Append(nil), merged.Append(nil), "%s is restored as it was", name)
		require.NoError(t, merged.Merge(second.Append(nil)))
		result := merged.Result(r, 0)
		require.EqualValues(t, 2*len(rides), totalTrips(result), name)
		require.Contains(t, result.Columns, InexactColumn, name)

		for _, ride := range rides {
			first.Remove(ride)
		}
		requireNoSums(t, first)
	}
}

func requireNoSums(t *testing.T, set *Set) {
	table := set.tables[0]
	require.True(t, allZero(table.sums), table.Name)
}

// Version 1 had no bounds, and stored its rows as a set that is not full does.
func TestSumsOverTheBoundLoadAndTheirRidesCanLeave(t *testing.T) {
	rides := unruly(30_000)
	for _, name := range []string{"busy-medallions", Quality, "distance-by-vendor"} {
		unbounded, r := setOf(t, name, len(rides))
		for _, ride := range rides {
			unbounded.Add(ride)
		}
		loaded, _ := setOf(t, name, 100)
		require.NoError(t, loaded.Merge(unbounded.Append(nil)))
		require.Less(t, loaded.tables[0].len(), unbounded.tables[0].len())
		require.EqualValues(t, len(rides), totalTrips(loaded.Result(r, 0)))
		for _, ride := range rides {
			loaded.Remove(ride)
		}
		requireNoSums(t, loaded)
	}
}

func TestARealYearIsExactAndMoreIsBounded(t *testing.T) {
	const cabs = 14_000
	set := NewSet()
	for i := range 12 * cabs {
		r := rideOf([]string{"CMT", "VTS"}[i/cabs%2], fmt.Sprint(i%cabs), float64(i%10_000)/100)
		r.From.Month = event.IntOf(int64(1 + i/cabs))
		set.Add(r)
	}
	for _, r := range Catalogue {
		require.NotContains(t, set.Result(r, 0).Columns, InexactColumn, r.Name)
	}
	for i := range defaultMostRows {
		set.Add(rideOf("VTS", fmt.Sprint("new", i), 1))
	}
	assert.Equal(t, defaultMostRows+1, set.table("busy-medallions").len())
}

func TestStoredKeysAreChecked(t *testing.T) {
	for key, want := range map[string]error{
		"":              codec.ErrDamaged,
		"\x01\x05AB":    codec.ErrDamaged, // text that is cut short
		"\x02\x02":      codec.ErrDamaged, // a number for a medallion
		"\x01\x01A\x00": codec.ErrDamaged, // two values
		"\x63":          codec.ErrNewer,
	} {
		var row, sums codec.Writer
		row.Text(key)
		row.Int(0)
		row.Int(1)
		sums.Text("busy-medallions")
		sums.Count(1)
		sums.Block(row.Bytes)
		assert.ErrorIs(t, NewSet().Merge(sums.Bytes), want, "%q", key)
	}
}

package lake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

type loggedStatistics struct {
	NumRecords           int64
	MinValues, MaxValues map[string]any
	NullCount            map[string]int64
}

func parseStatistics(t *testing.T, text string) (stats loggedStatistics) {
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	require.NoError(t, in.Decode(&stats))
	return stats
}

func statisticsOf(t *testing.T, rides ...event.Prediction) loggedStatistics {
	file, err := table.NewParquetWriter(io.Discard, event.PredictionColumns.Only(skippingColumns...))
	require.NoError(t, err)
	for i := range rides {
		require.NoError(t, file.Write(&rides[i]))
	}
	require.NoError(t, file.Close())
	return parseStatistics(t, encodeStatistics(file, skippingColumns))
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func setAwkwardValue(random *rand.Rand, field event.Value) {
	switch field := field.(type) {
	case *event.Int:
		*field = event.IntOf(pick(random, 0, -1, math.MaxInt64, math.MinInt64, random.Int64()))
	case *event.Money:
		*field = event.Cents(pick(random, 0, -5, 99, -100, 1e14-1, random.Int64N(1e12)))
	case *event.Float:
		*field = event.FloatOf(pick(random, 0, math.Copysign(0, -1), 1e21, 5e-324, 0.1+0.2, random.NormFloat64()))
	case *event.Time:
		*field = event.Wall(time.Unix(random.Int64N(4e9)-1e9, 0).UTC())
	case *event.Text:
		text := strings.Repeat("é", pick(random, 1, 30, 31, 32))
		for range random.IntN(5) {
			text += pick(random, "a", "\x7f", "\x00", `"`, "\uffff", "😀", "\U0010ffff")
		}
		*field = event.Text(text)
	}
}

// compareWithBound compares as a reader of the log would.
func compareWithBound(t *testing.T, field event.Value, bound any) int {
	switch field := field.(type) {
	case *event.Int:
		n, err := bound.(json.Number).Int64()
		require.NoError(t, err)
		return cmp.Compare(field.Value, n)
	case *event.Money:
		require.Regexp(t, `^-?\d{1,12}\.\d\d$`, bound.(json.Number).String())
		cents, err := strconv.ParseInt(strings.Replace(bound.(json.Number).String(), ".", "", 1), 10, 64)
		require.NoError(t, err)
		return cmp.Compare(field.Cents, cents)
	case *event.Float:
		f, err := bound.(json.Number).Float64()
		require.NoError(t, err)
		return cmp.Or(cmp.Compare(field.Value, f), cmp.Compare(math.Copysign(1, field.Value), math.Copysign(1, f)))
	case *event.Time:
		clock, err := time.Parse("2006-01-02T15:04:05.000", bound.(string))
		require.NoError(t, err)
		return field.Clock().Compare(clock)
	}
	return strings.Compare(string(*field.(*event.Text)), bound.(string))
}

func TestBoundsHoldEveryValue(t *testing.T) {
	columns := event.PredictionColumns.Only(skippingColumns...)
	require.Len(t, columns, len(skippingColumns))
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		rides := make([]event.Prediction, 1+random.IntN(5))
		for i := range rides {
			for _, column := range columns {
				if random.IntN(4) > 0 {
					setAwkwardValue(random, column.Field(&rides[i]))
				}
			}
		}
		stats := statisticsOf(t, rides...)
		require.EqualValues(t, len(rides), stats.NumRecords)
		for _, column := range columns {
			var nulls int64
			least, greatest, isTight := stats.MinValues[column.Name], stats.MaxValues[column.Name], false
			for i := range rides {
				field := column.Field(&rides[i])
				if field.Null() {
					nulls++
					continue
				}
				require.GreaterOrEqual(t, compareWithBound(t, field, least), 0, "seed %d, %s", seed, column.Name)
				require.LessOrEqual(t, compareWithBound(t, field, greatest), 0, "seed %d, %s", seed, column.Name)
				_, isText := field.(*event.Text)
				isTight = isTight || isText || compareWithBound(t, field, greatest) == 0
			}
			require.Equal(t, nulls, stats.NullCount[column.Name])
			require.Equal(t, least != nil, isTight)
		}
	}
}

func TestAColumnWithAValueThatNoBoundHoldsHasNone(t *testing.T) {
	odd, usual := rideAt(0, 0), rideAt(1, 0)
	odd.Trip.Miles, odd.Fare.Tip, odd.Model = event.FloatOf(math.NaN()), event.Cents(1e14), "\xff"
	odd.Trip.Pickup = event.Wall(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC))
	usual.Trip.Miles, usual.Model = event.FloatOf(1), "m"
	stats := statisticsOf(t, *usual, *odd, *usual)
	assert.Equal(t, map[string]any{"passenger_count": json.Number("0")}, stats.MinValues)
	assert.Equal(t, map[string]any{"passenger_count": json.Number("1")}, stats.MaxValues)
}

func TestTheTableSaysWhichColumnsHaveStatistics(t *testing.T) {
	for want, properties := range map[string]map[string]string{
		"pickup_datetime pickup_zone": {statsColumnsKey: "medallion, `Pickup_Zone`,hack_license,flags,pickup_year,theirs"},
		"pickup_datetime vendor_id":   {statsColumnsKey: "", indexedCountKey: "6"},
	} {
		dir := t.TempDir()
		send(t, open(t, dir, Latest), 0, 1, nil)
		setProperties(t, dir, properties)
		table := open(t, dir, Latest)
		batch := batchOf(t, table, 1, 2, 1)
		require.NoError(t, batch.files.finish())
		counted := slices.Sorted(maps.Keys(parseStatistics(t, batch.files.done[0].Stats).NullCount))
		assert.Equal(t, want, strings.Join(counted, " "))
	}
}

func TestOnlyAppendsAreBlind(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	isBlind := func() bool {
		commit, err := os.ReadFile(table.commitPath(table.Version))
		require.NoError(t, err)
		return bytes.Contains(commit, []byte(`"isBlindAppend":true`))
	}
	send(t, table, 0, 10, revised{{5, 1}})
	assert.True(t, isBlind())
	send(t, table, 10, 20, revised{{5, 2}})
	assert.False(t, isBlind())
}

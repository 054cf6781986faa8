package ingest_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/internal/testbed/pgstandin"
)

const cleanColumns = "vendor_id bpchar, pickup_datetime timestamp, trip_distance float4, payment_type text, " +
	"fare_amount numeric, total_amount int4"

func TestATableGivesWhatItsFileWould(t *testing.T) {
	server := pgstandin.Start(t)
	server.Set("rides", cleanColumns, strings.Split(strings.TrimSpace(rows), "\n")...)
	t.Setenv("TMPDIR", t.TempDir())
	got := convertPaths(t, ingest.Options{}, server.Address("rides"), server.Address("rides"))
	assert.Equal(t, outcome{rides: cleanRides}, got)
	assert.Equal(t, 2, server.RowsSent(), "however many passes there are, the server is asked once")
	left, err := os.ReadDir(os.Getenv("TMPDIR"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestATableIsReadThroughTheMapping(t *testing.T) {
	server := pgstandin.Start(t)
	server.Set("rides", "began timestamptz, due numeric", "2013-01-02 20:11:48+00,6.5", ",7")
	fields := map[string]decode.Formula{
		"pickup_datetime": {Inputs: []string{"began"}},
		"fare_amount":     {Inputs: []string{"due"}},
	}
	got, _ := withNotes(t, decode.Mapping{Fields: fields}, server.Address("rides"))
	assert.Equal(t, []string{"2: pickup_datetime is missing"}, got.bad)
	got.bad = nil
	assert.Equal(t, "2013-01-02 15:11:48 6.50", got.column(t, "pickup_datetime", "fare_amount"))
}

func TestTripsAndFaresComeFromAnywhere(t *testing.T) {
	server := pgstandin.Start(t)
	server.Set("trips", tripColumns, half(1, "A"), half(2, "B"))
	fares := writeFiles(t, "medallion,hack_license,pickup_datetime,fare_amount\nB,L,2013-01-02 15:11:48,7\n")[0]
	got := convertPaths(t, ingest.Options{}, server.Address("trips"), fares)
	assert.Equal(t, []string{"1: no fare has this medallion, licence and pickup time"}, got.bad)
	got.bad = nil
	assert.Equal(t, "B 7.00", got.column(t, "medallion", "fare_amount"))
}

func TestATableThatCannotBeReadSaysWhy(t *testing.T) {
	server := pgstandin.Start(t)
	server.Set("rides", rideColumns, ride(1, "A"), ride(2, "B"), ride(3, "C"))
	server.Set("empty", rideColumns)
	server.Set("zones", "zone text, borough text", "Midtown,Manhattan")
	server.BreakAfter(2)
	for address, want := range map[string]string{
		server.Address("rides"): "/fleet?table=rides: reading failed after 2 rows",
		server.Address("empty"): "/fleet?table=empty: it has no rows",
		server.Address("zones"): "/fleet?table=zones: not taxi data",
		server.Address("gone"):  `relation "gone" does not exist`,
		strings.Replace(server.Address("rides"), "hunter2", "hunter22", 1): "password authentication failed",
		"jdbc:" + server.Address("rides"):                                  "jdbc:postgres:// addresses are not supported",
		"mssql://" + server.Host + ";password=hunter2":                     "mssql:// addresses are not supported",
		server.Address("rides&since=id"):                                   "--since, which was not given",
	} {
		got := convertPaths(t, ingest.Options{}, address)
		require.ErrorContains(t, got.err, want)
		assert.NotContains(t, got.err.Error(), "hunter2")
		assert.Empty(t, got.rides)
	}
}

func TestOnlyTheFirstRidesAreCopiedIfTheyWillDo(t *testing.T) {
	server := pgstandin.Start(t)
	server.Set("rides", rideColumns, ride(1, "A"), ride(2, "B"), ride(3, "C"))
	got := convertPaths(t, ingest.Options{FirstRides: 2}, server.Address("rides"))
	assert.Len(t, got.rides, 2)
	require.ErrorContains(t, got.err, "its first 2 rows hold too few rides")

	server.Set("trips", tripColumns, half(1, "A"), half(2, "B"), half(3, "C"))
	server.Set("fares", fareColumns, half(1, "C"), half(2, "B"), half(3, "A"))
	got = convertPaths(t, ingest.Options{FirstRides: 2}, server.Address("trips"), server.Address("fares"))
	require.NoError(t, got.err)
	assert.Len(t, got.rides, 3)
}

// BenchmarkDatabase reads whole rides from the stand-in, whose own work counts too.
func BenchmarkDatabase(b *testing.B) {
	const size = 50_000
	server := pgstandin.Start(b)
	rows := make([]string, size)
	for i := range rows {
		rows[i] = ride(i, fmt.Sprint("M", i))
	}
	server.Set("rides", rideColumns, rows...)
	for name, since := range map[string]string{"all": "", "since": "id"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				options := ingest.Options{Since: since, Marks: b.TempDir()}
				inputs, err := ingest.Open(b.Context(), []string{server.Address("rides")}, options)
				require.NoError(b, err)
				require.NoError(b, inputs.TakeNew(b.Context(), ingest.Destination{}))
				sorted, err := inputs.Sort(b.Context())
				require.NoError(b, err)
				require.EqualValues(b, size, sorted.Files[0].Rows)
				sorted.Close()
				inputs.Close()
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

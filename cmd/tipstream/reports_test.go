package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state/query"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// inSQL gives each report again, as a query of the lake.
var inSQL = map[string]string{
	"medallions-by-month": `SELECT pickup_year AS year, pickup_month AS month, count(*) trips, count(DISTINCT medallion) medallions FROM rides GROUP BY ALL ORDER BY ALL`,
	"busy-medallions":     `SELECT medallion, count(*) trips FROM rides WHERE medallion IS NOT NULL GROUP BY ALL HAVING trips > 8 ORDER BY 2 DESC, 1`,
	"quality-by-vendor": `SELECT vendor_id, count(*) trips, count(DISTINCT medallion) medallions, count(*) FILTER (abs(pickup_longitude) > 90) invalid_longitude,
		count(*) FILTER (0 IN (pickup_longitude, pickup_latitude, dropoff_longitude, dropoff_latitude)) zero_coordinates, 0 missing_medallion FROM rides GROUP BY 1 ORDER BY 1`,
	"tipped":      `SELECT tipped::INT tipped, count(*) trips FROM rides WHERE tip_amount IS NOT NULL GROUP BY ALL ORDER BY ALL`,
	"tip-classes": `SELECT tip_class, count(*) trips FROM rides WHERE tip_amount IS NOT NULL GROUP BY ALL ORDER BY ALL`,
	"distance-by-vendor": `SELECT vendor_id, count(*) trips, min(d) AS min, max(d) AS max, avg(d) mean, quantile_cont(d, 0.25) p25, median(d) p50, quantile_cont(d, 0.75) p75
		FROM (SELECT vendor_id, trip_distance d FROM rides) GROUP BY ALL ORDER BY ALL`,
	"tips-by-passengers": `SELECT passenger_count, count(*) trips, avg(tip_amount) mean_tip, var_samp(tip_amount) var_tip, count(*) FILTER (tipped) tipped, avg(tipped::INT) share_tipped
		FROM rides WHERE pickup_longitude IS DISTINCT FROM 0 AND dropoff_longitude IS DISTINCT FROM 0 GROUP BY 1 ORDER BY 1`,
	"vendor-totals": `SELECT vendor_id, sum(passenger_count) passengers, round(sum(coalesce(trip_time_in_secs, duration_seconds)) / 60, 2) AS minutes,
		round(sum(trip_distance), 2) miles, sum(total_amount) total_amount FROM rides GROUP BY ALL ORDER BY ALL`,
	"trips-by-cab-type":        `SELECT cab_type, count(*) trips FROM rides GROUP BY ALL ORDER BY ALL`,
	"total-by-passengers":      `SELECT passenger_count, avg(total_amount) mean_total FROM rides GROUP BY ALL ORDER BY ALL`,
	"trips-by-passengers-year": `SELECT passenger_count, pickup_year AS year, count(*) trips FROM rides GROUP BY ALL ORDER BY ALL`,
	"trips-by-passengers-year-distance": `SELECT passenger_count, pickup_year AS year, round(trip_distance) miles, count(*) trips
		FROM rides GROUP BY ALL ORDER BY 2, 4 DESC, 1, 3`,
	"hourly": `SELECT date_trunc('hour', pickup_datetime) AS hour, pickup_borough borough, ` + tipping,
	"zones":  `SELECT pickup_location_id location_id, pickup_borough borough, pickup_zone AS zone, ` + tipping,
	"grid": `SELECT round(pickup_longitude * 200) / 200 longitude, round(pickup_latitude * 200) / 200 latitude, ` +
		strings.Replace(tipping, "FROM rides", "FROM rides WHERE pickup_longitude BETWEEN -74.3 AND -73.65 AND pickup_latitude BETWEEN 40.45 AND 40.95", 1),
}

const tipping = `count(*) trips, sum(fare_amount) fare_amount, count(card) card_trips, sum(before) card_amount, sum(card) card_tips, sum(card) / sum(before) tip_rate
	FROM (SELECT *, CASE WHEN payment_type = 'CRD' THEN tip_amount END card, CASE WHEN card IS NOT NULL THEN fare_amount + surcharge + mta_tax + tolls_amount END AS before FROM rides)
	GROUP BY ALL ORDER BY ALL`

func needSQL(t *testing.T) {
	if !query.Available {
		t.Skip("this build has no cgo, and so no SQL")
	}
}

func readCSV(t *testing.T, text string) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(t, err)
	return rows
}

// requireTable compares the columns that want has, with numbers to six decimals.
func requireTable(t *testing.T, want, got, name string) {
	t.Helper()
	wantRows, gotRows := readCSV(t, want), readCSV(t, got)
	require.Equal(t, len(wantRows), len(gotRows), name)
	for i, row := range wantRows {
		for j, cell := range row {
			a, errA := strconv.ParseFloat(cell, 64)
			b, errB := strconv.ParseFloat(gotRows[i][j], 64)
			if errA == nil && errB == nil {
				require.InDelta(t, a, b, 1.1e-6, "%s, row %d: %v", name, i, gotRows[i])
			} else {
				require.Equal(t, cell, gotRows[i][j], "%s, row %d", name, i)
			}
		}
	}
}

func (s *shell) report(name string) string {
	s.t.Helper()
	if name == "busy-medallions" {
		return s.ok("report", name, "--format=csv", "--min=8")
	}
	return s.ok("report", name, "--format=csv")
}

func TestReportsAndPlacesOfTheRealPair(t *testing.T) {
	needSQL(t)
	for _, shards := range []string{"--shards=1", "--shards=4"} {
		t.Run(shards, func(t *testing.T) {
			s := newShell(t)
			s.env = append(s.env, "TIPSTREAM_DATA=data")
			s.ok("run", fixture.Shared(t, "data/2013/trip_data_1.csv"), fixture.Shared(t, "data/2013/trip_fare_1.csv"), shards, "--reference", fixture.Shared(t, "data/reference"))
			for _, r := range report.Catalogue[:12] {
				want, err := os.ReadFile(fixture.Shared(t, "expected/reports/"+r.Name+".csv"))
				require.NoError(t, err)
				requireTable(t, string(want), s.report(r.Name), r.Name)
				requireTable(t, string(want), s.ok("query", inSQL[r.Name], "--format=csv"), r.Name+" in SQL")
			}
			got := readCSV(t, s.ok("query", "--format=csv", `SELECT count(*), count(*) FILTER (
				(r.pickup_location_id::TEXT, r.pickup_boroct2010, r.pickup_ntacode) IS NOT DISTINCT FROM (e.pickup_location_id, e.pickup_boroct2010, e.pickup_ntacode)), count(max_temperature)
				FROM rides r JOIN read_csv(`+query.Literal(fixture.Shared(t, "expected/places_2013.csv"))+`, all_varchar = true) e
				ON r.medallion = e.medallion AND r.pickup_datetime = e.pickup_datetime::TIMESTAMP`))[1]
			t.Logf("%s of %s pickups match", got[1], got[0])
			matching, err := strconv.Atoi(got[1])
			require.NoError(t, err)
			assert.GreaterOrEqual(t, matching, 9990)
			assert.Equal(t, []string{"10000", "10000"}, []string{got[0], got[2]})
		})
	}
}

// Tips come late, shards split the rides, and the worker restarts half way.
func TestLiveReportsEqualSQLOnTheLake(t *testing.T) {
	needSQL(t)
	s := newShell(t).withBrokers()
	s.ok("generate", "--rides=4000", "--out=.", "--live", "--late=0.2", "--repeats=0.05")
	reference := fixture.Reference(t)
	fares := s.read("fares.jsonl")
	middle := strings.Index(fares[len(fares)/2:], "\n") + len(fares)/2

	server := s.serve("run", "--shards=3", "--reference", reference)
	s.ends(0, s.pipe(s.read("trips.jsonl"), "publish", "trips"))
	s.ends(0, s.pipe(fares[:middle], "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Lag == 0 })
	s.interrupt(0, server)
	server = s.serve("run", "--reference", reference)
	s.ends(0, s.pipe(fares[middle:], "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Lag == 0 && status.Settled == 4000 })

	live := map[string]string{}
	for _, r := range report.Catalogue {
		live[r.Name] = s.report(r.Name)
	}
	assert.EqualValues(t, 4000, decodeLines[stream.Status](t, s.interrupt(0, server).stdout.String())[0].Lake.Rides)
	for _, r := range report.Catalogue {
		requireTable(t, s.ok("query", inSQL[r.Name], "--format=csv"), live[r.Name], r.Name)
		assert.Equal(t, live[r.Name], s.report(r.Name), "%s from the checkpoint", r.Name)
	}
	assert.Contains(t, live["zones"], "Manhattan,Midtown")

	// The last row of each hour, borough and shard adds up to the report.
	nats, err := broker.DialNATS(t.Context(), s.brokers)
	require.NoError(t, err)
	defer nats.Close()
	last := map[string]float64{}
	for message, err := range nats.Read(t.Context(), broker.Span{Subject: nats.Subject(broker.Hourly)}) {
		require.NoError(t, err)
		row := decodeLines[map[string]any](t, string(message.Data))[0]
		last[fmt.Sprint(row["hour"], row["borough"], row["shard"])] = row["trips"].(float64)
	}
	trips := 0.0
	for _, count := range last {
		trips += count
	}
	assert.InDelta(t, 4000, trips, 0)
	assert.Contains(t, s.ok("subscribe", "hourly", "--count=1", "--format=csv"), "hour,borough,trips,")
}

func TestRowsWithoutAMedallionAreCounted(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	s.write("trips.csv", "medallion,hack_license,vendor_id,pickup_datetime,pickup_longitude\nM,L,CMT,2013-01-01 00:00:00,-740\n,L,VTS,2013-01-01 00:00:00,0\n")
	s.write("fares.csv", "medallion,hack_license,pickup_datetime,fare_amount\nM,L,2013-01-01 00:00:00,5\n")
	s.write("tlc.csv", "vendor_id,pickup_datetime,fare_amount\nCMT,2013-01-01 00:00:00,5\n")
	s.serve("run")
	brokers := decodeLines[struct{ Kafka string }](t, s.read("data/addresses.json"))[0]
	publisher, err := broker.NewPublisher(t.Context(), broker.Config{Kafka: []string{brokers.Kafka}})
	require.NoError(t, err)
	defer publisher.Close()
	require.NoError(t, publisher.Publish(t.Context(), []broker.Record{{Side: event.Trips, JSON: []byte(`{"vendor_id":2}`)}}))
	s.ok("replay", "trips.csv", "fares.csv", "tlc.csv", "--wait")
	assert.Equal(t, "vendor_id,trips,medallions,invalid_longitude,zero_coordinates,missing_medallion\nCMT,2,1,1,0,0\nVTS,0,0,0,0,2\n", s.report("quality-by-vendor"))
}

func TestADayWithoutWeatherIsNamedOnce(t *testing.T) {
	s := newShell(t)
	reference := fixture.Reference(t)
	for day, notes := range map[string]int{"2013-01-13": 0, "2013-02-05": 1} {
		s.write("rides.csv", "pickup_datetime,fare_amount,tip_amount\n"+day+" 10:00:00,5,1\n"+day+" 11:00:00,6,1\n")
		said := s.ends(0, s.start("score", "rides.csv", "--reference", reference)).stderr.String()
		assert.Equal(t, notes, strings.Count(said, "lacks "+day), said)
	}
}

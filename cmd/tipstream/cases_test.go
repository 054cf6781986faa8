package main

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
)

// caseColumns has what the last column of expected.csv says in words: a column's values, in the order of the output.
var caseColumns = map[string]map[string]string{
	"kaggle_fare_utc_suffix.csv":     {"tip_amount": "null null null null"},
	"bigquery_export_utc_suffix.csv": {"dropoff_datetime": "2019-03-14 08:17:10"},
	"hive_by_payment":                {"payment_type": "CRD CRD CSH CSH", "fare_amount": "11.00 31.00 7.50 15.00"},
	"seaborn_raw_color.csv":          {"cab_type": "yellow green yellow green"},
	"concat_yellow_green.csv":        {"cab_type": "yellow yellow green green"},
	"bigquery_imp_surcharge.csv":     {"improvement_surcharge": "0.30 0.30 0.30 0.30"},
	"opensearch_locations.jsonl":     {"pickup_longitude": "-73.9812", "pickup_latitude": "40.7581"},
	"trip_duration_minutes.csv":      {"trip_time_in_secs": "720 480 1800 900"},
	"trip_duration_timedelta.csv":    {"trip_time_in_secs": "720 480 1800 900"},
	"imputed_rate_flex_label.csv":    {"payment_type": "CRD FLEX CRD FLEX", "rate_code": "1 null"},
	"labels_for_codes.csv":           {"rate_code": "1 1 1 1", "vendor_id": "CMT CMT CMT CMT"},
	"seaborn_taxis.csv":              {"cab_type": "yellow green yellow green", "payment_type": "CRD CSH CRD CSH"},
	"python_nan.jsonl":               {"airport_fee": "null null null null"},
	"fhvhv.csv": {
		"trip_distance": "2.1 1.2 8.4 3.3", "trip_time_in_secs": "720 480 1800 900", "cab_type": "for-hire for-hire",
	},
}

// caseRefusals are the messages of the cases that are refused, and caseNotes those of some that are read.
var (
	caseRefusals = map[string]string{
		"lfs_pointer.csv":             "Git LFS pointer",
		"mlnet_no_time.csv":           "taxi data lacks a pickup time",
		"kaggle_duration.csv":         "taxi data lacks a fare",
		"pandas_default_columns.json": `orient="records"`,
	}
	caseNotes = map[string]string{
		"spark_empty_part": "part-00000-c000.snappy.parquet: no rows",
		"with_zone_lookup": "taxi_zone_lookup.csv: not taxi data",
	}
)

func TestEveryFileCase(t *testing.T) {
	expected, err := os.ReadFile(fixture.Shared(t, "cases/expected.csv"))
	require.NoError(t, err)
	cases, err := csv.NewReader(strings.NewReader(string(expected))).ReadAll()
	require.NoError(t, err)
	for _, c := range cases[1:] {
		name, flags, want := c[0], strings.Fields(c[1]), c[2:6]
		if strings.HasPrefix(name, "events/") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			command := append([]string{"convert", fixture.Shared(t, "cases/"+name)}, flags...)
			if refusal, refused := caseRefusals[name]; refused {
				assert.Contains(t, s.fails(1, command...), refusal)
				return
			}
			converted := s.ends(0, s.start(command...))
			lines := converted.stdout.String()
			assert.Equal(t, want, caseResult(t, lines))
			for column, values := range caseColumns[name] {
				assert.Regexp(t, "^"+values+"( |$)", valuesOf(t, lines, column), column)
			}
			if note, noted := caseNotes[name]; noted {
				assert.Contains(t, converted.stderr.String(), note)
			}
		})
	}
}

// caseResult returns the rides, the totals of fares and tips, and the first pickup.
func caseResult(t *testing.T, lines string) []string {
	rides, fares, tips, first := 0, event.Cents(0), event.Money{}, "9"
	for line := range strings.Lines(lines) {
		var ride event.Ride
		require.NoError(t, event.RideColumns.ParseJSON([]byte(line), &ride))
		rides, first = rides+1, min(first, ride.Trip.Pickup.String())
		fares.Cents += ride.Fare.Amount.Cents
		tips.Cents += ride.Fare.Tip.Cents
		tips.Valid = tips.Valid || ride.Fare.Tip.Valid
	}
	return []string{strconv.Itoa(rides), fares.String(), strings.TrimSuffix(tips.String(), "null"), first}
}

// valuesOf returns a field of each JSON line, between spaces.
func valuesOf(t *testing.T, lines, field string) string {
	var values []string
	for _, row := range decodeLines[map[string]json.RawMessage](t, lines) {
		values = append(values, strings.Trim(string(row[field]), `"`))
	}
	return strings.Join(values, " ")
}

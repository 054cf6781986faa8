package decode

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tipstream/tipstream/event"
)

const rideID, unreadable = "ride_id", "unreadable"

type column = event.Column[event.Ride]

// columns are all that a record can set. Those that both halves have are the trip's.
var columns = slices.Concat(event.RideColumns, event.OwnColumns.Only(rideID), event.Columns[event.Ride]{
	event.NewColumn(unreadable, func(r *event.Ride) event.Value { return (*event.Text)(&r.Trip.Unreadable) }),
})

func columnOf(name string) *column { return &columns[columns.Index(name)] }

// aliases lists the other names that people give to our columns. Letter case, spaces and
// punctuation do not count, and our own names need no entry.
var aliases = map[string][]string{
	"ride_id":            {"trip_id"},
	"hack_license":       {"hack_licence"},
	"vendor_id":          {"vendor_name", "vendor"},
	"rate_code":          {"RatecodeID"},
	"store_and_fwd_flag": {"store_and_forward", "store_and_forward_flag"},
	"pickup_datetime": {
		"tpep_pickup_datetime", "lpep_pickup_datetime", "Trip_Pickup_DateTime", "pickup_time", "pickup",
	},
	"dropoff_datetime": {
		"tpep_dropoff_datetime", "lpep_dropoff_datetime", "Trip_Dropoff_DateTime", "dropoff_time", "dropoff",
	},
	"passenger_count":       {"passengers"},
	"trip_time_in_secs":     {"trip_time_in_seconds", "trip_seconds"},
	"trip_distance":         {"distance", "trip_distance_in_miles", "trip_miles"},
	"pickup_longitude":      {"Start_Lon", "pickup_lon"},
	"pickup_latitude":       {"Start_Lat", "pickup_lat"},
	"dropoff_longitude":     {"End_Lon", "dropoff_lon"},
	"dropoff_latitude":      {"End_Lat", "dropoff_lat"},
	"pickup_location_id":    {"PULocationID"},
	"dropoff_location_id":   {"DOLocationID"},
	"cab_type":              {"taxi_type"},
	"payment_type":          {"payment"},
	"fare_amount":           {"Fare_Amt", "fare", "base_passenger_fare"},
	"surcharge":             {"extra"},
	"improvement_surcharge": {"imp_surcharge"},
	"tolls_amount":          {"Tolls_Amt", "tolls"},
	"tip_amount":            {"Tip_Amt", "tip", "tips"},
	"total_amount":          {"Total_Amt", "total"},
}

// vague are the other names that may well mean something else. They count only where there is no better one.
var vague = []string{"pickup", "dropoff", "tips"}

// ranks is how many values [rankOf] has.
const ranks = 3

// rankOf says how surely a name means its column: 0 for our own in another spelling, 2 for a vague one.
func rankOf(name string, c *column) int {
	switch folded := Fold(name); {
	case folded == Fold(c.Name):
		return 0
	case slices.Contains(vague, folded):
		return 2
	}
	return 1
}

var columnsByName = func() map[string]*column {
	byName := map[string]*column{}
	for i, c := range columns {
		for _, name := range append([]string{c.Name}, aliases[c.Name]...) {
			byName[Fold(name)] = &columns[i]
		}
	}
	return byName
}()

// Named returns the column that a name usually means, or nil.
func Named(name string) *event.Column[event.Ride] { return columnsByName[Fold(bareName(name))] }

// bareName leaves out what tools add to a name: the suffix that pandas, R and DuckDB give one that both sides
// of a join have, and the type that Avro's JSON and MongoDB wrap a value in.
func bareName(name string) string { return addedSuffix.ReplaceAllString(strings.TrimSpace(name), "") }

var addedSuffix = regexp.MustCompile(`[._:](x|y|1)$|\.(string|int|long|float|double|boolean|\$date|\$number\w+)$`)

// Fold strips a name of its letter case, spaces and punctuation.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// optionalCodes are the columns whose bad values do not lose a ride, such as a mean that stands in for a
// missing one. The ride is flagged.
var optionalCodes = []string{"rate_code", "trip_type", "passenger_count", "pickup_location_id", "dropoff_location_id"}

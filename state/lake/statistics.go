package lake

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

// The table's properties that say which columns have statistics.
const (
	statsColumnsKey = "delta.dataSkippingStatsColumns"
	indexedCountKey = "delta.dataSkippingNumIndexedCols"
)

const pickupColumn = "pickup_datetime"

// skippingColumns are those that queries filter on, and whose bounds may differ between files.
var skippingColumns = []string{
	pickupColumn, "dropoff_datetime", "vendor_id", "cab_type", "payment_type", "passenger_count", "trip_distance",
	"pickup_location_id", "dropoff_location_id", "fare_amount", "tip_amount", "total_amount",
	"predicted_tip", "model", "revision",
}

// The columns that name a driver never have statistics, since the log outlives the rides.
const medallionColumn, licenseColumn = "medallion", "hack_license"

// columnsWithStatistics follows the table's properties, since engines read no other statistics than those say.
func (t *Table) columnsWithStatistics() []string {
	names := slices.Clone(skippingColumns)
	if listed := t.property(statsColumnsKey); listed != "" {
		names = strings.FieldsFunc(strings.ToLower(listed), func(r rune) bool { return strings.ContainsRune(",` ", r) })
	} else if count, err := strconv.Atoi(t.property(indexedCountKey)); err == nil && count >= 0 {
		fields := t.fields()
		first := fields[:min(count, len(fields))]
		names = slices.DeleteFunc(names, func(name string) bool {
			return !slices.ContainsFunc(first, func(f field) bool { return f.Name == name })
		})
	}
	return slices.DeleteFunc(append(names, pickupColumn), func(name string) bool { // Revisions go by the pickup.
		return name == medallionColumn || name == licenseColumn || slices.Contains(partitionColumns, name)
	})
}

// encodeStatistics describes some columns of a finished file for the log.
func encodeStatistics(file *table.ParquetWriter[event.Prediction], names []string) string {
	stats := struct {
		NumRecords int64            `json:"numRecords"`
		MinValues  map[string]any   `json:"minValues"`
		MaxValues  map[string]any   `json:"maxValues"`
		NullCount  map[string]int64 `json:"nullCount"`
	}{file.Rows(), map[string]any{}, map[string]any{}, map[string]int64{}}
	for _, name := range names {
		column, hasBounds := file.Statistics(name)
		if !hasBounds || event.PredictionColumns.Index(name) < 0 { // A ride_id may name its driver.
			continue
		}
		stats.NullCount[name] = column.Nulls
		if least, greatest, ok := encodeBounds(column); ok {
			stats.MinValues[name], stats.MaxValues[name] = least, greatest
		}
	}
	text, _ := json.Marshal(stats) // It has nothing that can fail.
	return string(text)
}

// statistics is what the log says of a file's rows, as far as we use it.
type statistics struct {
	NumRecords int64             `json:"numRecords"`
	MinValues  ofPickups[string] `json:"minValues"`
	MaxValues  ofPickups[string] `json:"maxValues"`
	NullCount  ofPickups[int64]  `json:"nullCount"`
}

type ofPickups[T any] struct {
	Pickup T `json:"pickup_datetime"`
}

// readStatistics fills in what a file's statistics say. The tables of a process share their text.
func (f *addFile) readStatistics() {
	var stats statistics
	_ = json.Unmarshal([]byte(f.Stats), &stats) // Another writer may leave them out.
	f.rows, f.pickups = stats.NumRecords, stats.pickups()
	f.sharedStats = unique.Make(f.Stats)
	f.Stats = f.sharedStats.Value()
}

// period is the first and the last of some pickup times, in seconds on the wall clock.
type period struct{ first, last int64 }

var (
	never  = period{math.MaxInt64, math.MinInt64}
	always = period{math.MinInt64, math.MaxInt64}
)

func (p period) including(pickup event.Time) period {
	if pickup.Null() {
		return always
	}
	return period{min(p.first, pickup.Seconds()), max(p.last, pickup.Seconds())}
}

// pickups does not trust a bound with a zone, which may have been shifted.
func (s statistics) pickups() period {
	first, errFirst := time.Parse(time.DateTime, strings.Replace(s.MinValues.Pickup, "T", " ", 1))
	last, errLast := time.Parse(time.DateTime, strings.Replace(s.MaxValues.Pickup, "T", " ", 1))
	if errFirst != nil || errLast != nil || s.NullCount.Pickup > 0 {
		return always
	}
	return period{first.Unix(), last.Unix()}
}

package ingest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event/decode"
)

// headerless lists the public files that have no header. Nothing but its order says what a column is,
// so each has a test that a row of another layout would fail.
var headerless = []struct {
	names []string
	fits  func(cells []string) bool
}{
	{ // The DEBS 2015 Grand Challenge
		names: []string{
			"medallion", "hack_license", "pickup_datetime", "dropoff_datetime", "trip_time_in_secs", "trip_distance",
			"pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude",
			"payment_type", "fare_amount", "surcharge", "mta_tax", "tip_amount", "tolls_amount", "total_amount",
		},
		fits: func(cells []string) bool {
			_, isNumber := numberOf(cells[1])
			isVendor := isNumber && len(strings.TrimSpace(cells[1])) == 1 // as in TLC's files, after an index
			return isTime(cells[2]) && isTime(cells[3]) && !isVendor
		},
	},
	{ // Microsoft's sample of 2013, for its tutorials on SQL Server
		names: []string{
			"medallion", "hack_license", "vendor_id", "rate_code", "store_and_fwd_flag", "pickup_datetime",
			"dropoff_datetime", "passenger_count", "trip_time_in_secs", "trip_distance",
			"pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude",
			"payment_type", "fare_amount", "surcharge", "mta_tax", "tolls_amount", "total_amount", "tip_amount",
			"tipped", "tip_class",
		},
		fits: func(cells []string) bool {
			total, _ := numberOf(cells[19])
			unlisted := total - sumOf(cells[15], cells[16], cells[17], cells[18], cells[20])
			return isTime(cells[5]) && isTime(cells[6]) && total > 0 && math.Abs(unlisted) <= 1
		},
	},
}

// headerOfRow returns the names of a row's cells, if it is in one of those layouts, with or without an index.
func headerOfRow(cells []string) []string {
	for _, file := range headerless {
		for _, index := range [][]string{nil, {""}} {
			row := withoutBlankEnd(cells[len(index):], len(file.names))
			if len(row) == len(file.names) && file.fits(row) {
				return slices.Concat(index, file.names)
			}
		}
	}
	return nil
}

func isTime(cell string) bool { return decode.IsTime(strings.TrimSpace(cell)) }

func numberOf(cell string) (number float64, ok bool) {
	number, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(cell), ",", ".", 1), 64)
	return number, err == nil
}

func sumOf(cells ...string) (sum float64) {
	for _, cell := range cells {
		amount, _ := numberOf(cell)
		sum += amount
	}
	return sum
}

// missingHeader returns an error if some lines have rows like rides, and no line above them that names their cells.
func (in *csvReader) missingHeader(lines []string) error {
	for _, in.delimiter = range delimiters {
		widths := map[int]bool{}
		for i, line := range lines {
			cells, _ := in.split(line, nil)
			if !looksLikeARide(cells) {
				widths[len(cells)], widths[len(withoutBlankEnd(cells, 0))] = true, true
				continue
			}
			if widths[len(cells)] || widths[len(withoutBlankEnd(cells, 0))] {
				return nil
			}
			return fmt.Errorf("it has no header: line %d is already a row of values; "+
				"put a line above it that names the columns, such as pickup_datetime and fare_amount", i+1)
		}
	}
	return nil
}

// looksLikeAHeader holds for a line of many names. Whatever those say, the rows below are not in a known order.
func looksLikeAHeader(cells []string) bool {
	const many = 10
	return len(withoutBlankEnd(cells, 0)) >= many && !slices.ContainsFunc(cells, startsWithDigit)
}

func looksLikeARide(cells []string) bool {
	numbers := 0
	for _, cell := range cells {
		if _, ok := numberOf(cell); ok {
			numbers++
		}
	}
	return numbers >= 2 && slices.ContainsFunc(cells, isTime)
}

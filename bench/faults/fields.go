//go:build linux

package main

import (
	"crypto/md5"
	"math"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
)

// The columns that the checker follows. The load changes no others.
var (
	keyColumns = []string{"medallion", "hack_license", "pickup_datetime"}
	// halfColumns are by side.
	halfColumns = [2][]string{
		{
			"vendor_id", "cab_type", "rate_code", "store_and_fwd_flag", "dropoff_datetime", "passenger_count",
			"trip_time_in_secs", "trip_distance",
			"pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude",
		},
		{"payment_type", "fare_amount", "surcharge", "mta_tax", "tolls_amount", "tip_amount", "total_amount"},
	}
	scoreColumns = []string{
		"model", "tip_probability", "predicted_tip", "tip_if_card", "predicted_class", "baseline_tip",
		"expected_tip", "tip_low", "tip_high",
	}
)

// fields holds those of a JSON object that are not null, with each number in one spelling.
type fields map[string]string

func readFields(data []byte) (fields, error) {
	all := make(fields, len(data)/32)
	err := jx.DecodeBytes(data).Obj(func(d *jx.Decoder, name string) (err error) {
		switch d.Next() {
		case jx.String:
			all[name], err = d.Str()
		case jx.Number:
			var number float64
			number, err = d.Float64()
			all[name] = strconv.FormatFloat(number, 'f', -1, 64)
		case jx.Bool:
			var truth bool
			truth, err = d.Bool()
			all[name] = strconv.FormatBool(truth)
		default:
			err = d.Skip()
		}
		return err
	})
	return all, err
}

// ride names a ride by its key, and not by the id that the pipeline gives it.
type ride [16]byte

func (f fields) ride() ride { return md5.Sum([]byte(f.values(keyColumns))) }

func (f fields) halves() [2]values {
	return [2]values{f.values(halfColumns[trips]), f.values(halfColumns[fares])}
}

func (f fields) values(columns []string) values {
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = f[column]
	}
	return values(strings.Join(list, separator))
}

// values are those of some columns, with nothing for a null. One string takes little
// memory, and can be compared and printed.
type values string

const separator = "|"

// overlay returns the values with those of a later record, unless null, in their place.
func (v values) overlay(later values) values {
	list := strings.Split(string(v), separator)
	for i, value := range strings.Split(string(later), separator) {
		if value != "" {
			list[i] = value
		}
	}
	return values(strings.Join(list, separator))
}

// named undoes [fields.values].
func (v values) named(columns []string) fields {
	all := fields{}
	for i, value := range strings.Split(string(v), separator) {
		all[columns[i]] = value
	}
	return all
}

// cents is 0 for a null.
func (f fields) cents(column string) int64 {
	dollars, _ := strconv.ParseFloat(f[column], 64)
	return int64(math.Round(dollars * 100))
}

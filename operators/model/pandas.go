package model

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
)

// LightGBM trains on the codes of a pandas category column, 0 and up, and not on its values.
// Its file lists the values of each such column, in the order of the columns, but does not
// say which columns they are. They need not be those in categorical_feature: a column can
// be either without the other. So they are found from the ranges that training saw.

var errPandas = errors.New("its pandas categories cannot be matched to its features: " +
	"pass plain numbers, and name them in categorical_feature")

// pandasValues returns, for each feature that was a pandas category, the value behind each code.
func pandasValues(text string, header map[string]string) (map[int][]int, error) {
	_, stored, _ := strings.Cut(text, "\npandas_categorical:")
	var lists [][]float64
	if stored = strings.TrimSpace(stored); stored != "" && json.Unmarshal([]byte(stored), &lists) != nil {
		return nil, errors.New("it was trained on categories that are not numbers: " +
			"keep the codes that \"tipstream model features\" writes")
	}
	if len(lists) == 0 {
		return nil, nil
	}
	names, ranges := strings.Fields(header["feature_names"]), strings.Fields(header["feature_infos"])
	if len(ranges) != len(names) {
		return nil, errPandas
	}
	var columns []column
	for i, name := range names {
		seen, err := numbers[float64](strings.NewReplacer("[", "", "]", "", ":", " ", "none", "").Replace(ranges[i]))
		if err != nil {
			return nil, errPandas
		}
		columns = append(columns, column{name, slices.DeleteFunc(seen, func(value float64) bool { return value == -1 })})
	}

	var only map[int][]int
	for way := range matchings(columns, lists) {
		if only != nil && !maps.EqualFunc(only, way, slices.Equal) {
			return nil, errPandas
		}
		only = way
	}
	if only == nil {
		return nil, errPandas
	}
	return only, nil
}

// column is a feature of LightGBM's, with the categories or the two ends of the range that
// training saw. One that was of no use has none.
type column struct {
	name string
	seen []float64
}

// codedRanges gives the features that can be categories: their lowest value, their highest,
// and how many different ones are plausible.
var codedRanges = map[string]struct{ lowest, highest, many float64 }{
	"payment_type":        {0, 6, 7},
	"vendor_id":           {1, 7, 7},
	"rate_code":           {0, categories - 1, 20},
	"cab_type":            {0, 1, 2},
	"pickup_location_id":  {1, categories - 1, categories},
	"dropoff_location_id": {1, categories - 1, categories},
	"passenger_count":     {0, 255, 20},
	"pickup_hour":         {0, 23, 24},
	"pickup_weekday":      {1, 7, 7},
}

// fits reports whether the column can have held the codes of some values.
func (c column) fits(values []float64) bool {
	limits, ok := codedRanges[c.name]
	outside := func(lowest, highest float64) func(float64) bool {
		return func(value float64) bool { return value < lowest || value > highest || value != math.Trunc(value) }
	}
	const fewEnoughToBeUseless = 20
	return ok && float64(len(values)) <= limits.many &&
		(len(c.seen) > 0 || len(values) <= fewEnoughToBeUseless) &&
		!slices.ContainsFunc(values, outside(limits.lowest, limits.highest)) &&
		!slices.ContainsFunc(c.seen, outside(0, float64(len(values)-1)))
}

// heldCodes reports whether the column had a 0 that the feature itself never has.
func (c column) heldCodes() bool {
	return codedRanges[c.name].lowest > 0 && slices.Contains(c.seen, 0)
}

// matchings yields each way to give the lists to the columns in order. A way leaves out the
// columns for which it makes no difference.
func matchings(columns []column, lists [][]float64) func(yield func(map[int][]int) bool) {
	return func(yield func(map[int][]int) bool) {
		way := map[int][]int{}
		var from func(feature int, lists [][]float64) bool
		from = func(feature int, lists [][]float64) bool {
			if feature == len(columns) {
				return len(lists) > 0 || yield(maps.Clone(way))
			}
			c := columns[feature]
			if len(lists) > 0 && c.fits(lists[0]) {
				if values, differ := wholeValues(lists[0]); differ && len(c.seen) > 0 {
					way[feature] = values
				}
				if !from(feature+1, lists[1:]) {
					return false
				}
				delete(way, feature)
			}
			return c.heldCodes() || from(feature+1, lists)
		}
		from(0, lists)
	}
}

// wholeValues also reports whether any value differs from its code.
func wholeValues(list []float64) (values []int, differ bool) {
	for code, value := range list {
		values = append(values, int(value))
		differ = differ || int(value) != code
	}
	return values, differ
}

// decode turns the splits on codes into splits on the values behind them. Since pandas gives
// a value that it has not seen no code, such a value must go the way of a missing one.
func (t *Tree) decode(pandas map[int][]int) {
	for split, feature := range t.Feature {
		values, ok := pandas[feature]
		if !ok {
			continue
		}
		missingLeft := t.goesLeft(split, math.NaN())
		others := []int{} // than those that go with a missing value
		for code, value := range values {
			if t.goesLeft(split, float64(code)) != missingLeft {
				others = append(others, value)
			}
		}
		if missingLeft {
			t.Left[split], t.Right[split] = t.Right[split], t.Left[split]
		}
		slices.Sort(others)
		t.Categories[split], t.Threshold[split], t.Missing[split] = others, 0, 0
	}
}

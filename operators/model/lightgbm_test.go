package model

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// In this model vendors 2 and 6 have a rate of 0.1. Others have 0.2 up to three
// miles or with no distance, and 0.3 beyond.
const smallLightGBM = `tree
version=v4
num_class=1
objective=regression_l1
feature_names=trip_distance vendor_id

Tree=0
num_leaves=3
split_feature=1 0
threshold=0 3
decision_type=1 10
left_child=-1 -2
right_child=1 -3
leaf_value=0.1 0.2 0.3
cat_boundaries=0 1
cat_threshold=68

end of trees
`

func TestImport(t *testing.T) {
	var importer Importer
	use, err := importer.Add([]byte(strings.ReplaceAll(smallLightGBM, "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, "the tip over the amount before tip", use)
	m, err := importer.Model("")
	require.NoError(t, err)
	assert.Same(t, Builtin().Rates, m.Rates)
	p := &event.Prediction{}
	p.Trip.CabType, p.Trip.Vendor, p.Fare.Amount = "yellow", "VTS", event.Dollars(20)
	m.Score(p)
	assert.Equal(t, [3]string{"2.00", "null", "null"},
		[3]string{p.PredictedTip.String(), p.ExpectedTip.String(), p.TipLow.String()})
	for _, c := range [][3]float64{{9, 2, 0.1}, {9, 6, 0.1}, {3, 1, 0.2}, {math.NaN(), 1, 0.2}, {3.1, math.NaN(), 0.3}} {
		var out [1]float64
		m.Amount.Forest.predict(c[:2], out[:])
		assert.InDelta(t, c[2], out[0], 1e-12, c)
	}
}

func TestImportRefuses(t *testing.T) {
	for want, change := range map[string][2]string{
		"total_amount cannot be a feature": {"trip_distance", "total_amount"},
		"tip_amount cannot be a feature":   {"trip_distance", "tip_amount"},
		`no feature "Column_0"`:            {"trip_distance", "Column_0"},
		"cut off":                          {"end of trees", ""},
		`objective "lambdarank"`:           {"regression_l1", "lambdarank"},
		"do not form a tree":               {"right_child=1", "right_child=0"},
		"set of categories is missing":     {"cat_boundaries=0 1", "cat_boundaries=0 2"},
		"categories that are not numbers":  {"end of trees\n", "end of trees\npandas_categorical:[[\"CMT\"]]"},
	} {
		_, err := new(Importer).Add([]byte(strings.Replace(smallLightGBM, change[0], change[1], 1)))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheUnitComesFromEveryTree(t *testing.T) {
	with := func(leaf string) []byte {
		return []byte(strings.Replace(smallLightGBM, "end of trees", "Tree=1\nleaf_value="+leaf+"\n\nend of trees", 1))
	}
	use, err := new(Importer).Add(with("3"))
	require.NoError(t, err)
	assert.Equal(t, "the tip in dollars", use)
	_, err = new(Importer).Add(with("0.5"))
	require.ErrorContains(t, err, "say which it is with --predicts")
	_, err = (&Importer{Unit: Rate}).Add(with("3"))
	require.ErrorContains(t, err, "not a rate")
	_, err = new(Importer).Add(bytes.Replace(with("-2"), []byte("regression_l1"), []byte("cross_entropy"), 1))
	require.ErrorContains(t, err, "seem to be rates")
}

func TestPandasCategoriesFindTheirColumns(t *testing.T) {
	const names = "vendor_id rate_code passenger_count pickup_location_id"
	for _, c := range []struct {
		ranges, lists string
		want          map[int][]int
	}{
		{"[0:1] -1:1:2:5 [1:6] [4:263]", "[[1, 2]]", map[int][]int{0: {1, 2}}},
		{"[1:2] -1:1:2:5 [1:6] [0:3]", "[[4, 7, 9, 263]]", map[int][]int{3: {4, 7, 9, 263}}},
		{"-1:1:0 -1:0:1:2 [1:6] -1:4:7:263", "[[1, 2], [1, 2, 99]]", map[int][]int{0: {1, 2}, 1: {1, 2, 99}}},
		{"[0:1] -1:0:1:2 [0:2] [4:263]", "[[1, 2], [1, 2, 5]]", nil}, // Either of two columns may be the second.
		{"[1:2] -1:1:2:5 [1:6] [4:263]", "[[0, 0.5]]", nil},
	} {
		got, err := pandasValues("\npandas_categorical:"+c.lists,
			map[string]string{"feature_names": names, "feature_infos": c.ranges})
		assert.Equal(t, c.want, got, c.ranges)
		assert.Equal(t, c.want == nil, err != nil, c.ranges)
	}
}

package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
)

// binned is training data with each value replaced by the number of its bin.
type binned struct {
	features []binning
	cells    []uint8 // row by row
}

const (
	missingBin   = 0
	numericBins  = 128
	categoryBins = 255
	// A category needs this many rows to have a bin. The rest share one.
	fewestInCategory = 10
	rareBin          = 1
)

// binning divides one feature. Bin b > 0 holds values up to edges[b-1] or, if
// the feature is categorical, bin b > 1 holds that category.
type binning struct {
	categorical bool
	edges       []float64
	// favour multiplies the gain of a split on the feature.
	favour float64
}

func (b *binning) count() int { return len(b.edges) + 1 }

// varies reports whether the feature has more than one value.
func (b *binning) varies() bool {
	if b.categorical {
		return len(b.edges) > 2
	}
	return len(b.edges) > 1
}

func (b *binned) row(i int32) []uint8 { return b.cells[int(i)*len(b.features):][:len(b.features)] }

// newBinned takes some rows of the features at places. It counts those features from 0.
func newBinned(rows int, places []int, value func(row, feature int) float64) *binned {
	b := &binned{features: make([]binning, len(places)), cells: make([]uint8, rows*len(places))}
	const sampled = 100_000
	for feature, place := range places {
		var values []float64
		for row := 0; row < rows; row += rows/sampled + 1 {
			if value := value(row, feature); !math.IsNaN(value) {
				values = append(values, value)
			}
		}
		if Features[place].Categorical {
			b.features[feature] = binning{categorical: true, edges: commonCategories(values), favour: 1}
		} else {
			b.features[feature] = binning{edges: quantileEdges(values), favour: 1}
		}
	}
	for row := range rows {
		for feature := range places {
			b.cells[row*len(places)+feature] = b.features[feature].bin(value(row, feature))
		}
	}
	return b
}

func (b *binning) bin(value float64) uint8 {
	if math.IsNaN(value) {
		return missingBin
	}
	i, found := slices.BinarySearch(b.edges, value)
	if b.categorical && !found {
		return rareBin
	}
	return uint8(i + 1)
}

func commonCategories(values []float64) []float64 {
	counts := map[float64]int{}
	for _, value := range values {
		counts[value]++
	}
	maps.DeleteFunc(counts, func(_ float64, count int) bool { return count < fewestInCategory })
	common := slices.SortedFunc(maps.Keys(counts), func(a, b float64) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return slices.Sorted(slices.Values(append(common[:min(len(common), categoryBins-1)], -1))) // -1 stands for the rare
}

// quantileEdges cuts between distinct values, into bins of about equal weight.
func quantileEdges(values []float64) (edges []float64) {
	slices.Sort(values)
	least := max(len(values)/numericBins, 3)
	if len(slices.Compact(slices.Clone(values))) <= numericBins {
		least = 1
	}
	for i, start := 1, 0; i < len(values) && len(edges) < categoryBins-1; i++ {
		if values[i] > values[i-1] && i-start >= least {
			edges, start = append(edges, shortestBetween(values[i-1], values[i])), i
		}
	}
	return append(edges, math.MaxFloat64)
}

// shortestBetween returns a number near the middle that takes few digits to write.
func shortestBetween(low, high float64) float64 {
	for digits := 1; digits < 17; digits++ {
		if short := significant((low+high)/2, digits); math.Abs(short-(low+high)/2) < (high-low)/4 {
			return short
		}
	}
	return low
}

func significant(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // It reads what was just written.
	return rounded
}

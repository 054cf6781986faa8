package model

import (
	"math"
	"math/bits"
	"slices"
)

// masks evaluates a forest of small trees without branching on their splits, as
// in QuickScorer (Lucchese and others, 2015).
//
// Each tree has 16 bits, one for each of its leaves from left to right. A split
// that sends a ride right rules out the leaves on its left, and the first leaf
// that no split rules out is the ride's. What a feature rules out in all the
// trees depends only on the interval that its value lies in, so that is looked
// up, and combined four trees to a word.
type masks struct {
	words    int
	features []featureMasks
	leaves   [][maskLeaves]float64 // by tree, from left to right
}

type featureMasks struct {
	feature int
	// A value's row is the number of thresholds below it or, if there are none, is
	// given by category. The last row is for a missing value.
	thresholds []float64
	category   []uint16
	rows       []uint64
}

const (
	maskLeaves = 16
	// maskWords bounds a forest, and so the size of its tables.
	maskWords = 1024
)

// newMasks returns nil for a forest that it cannot take.
func newMasks(trees []Tree, features int) *masks {
	m := &masks{words: (len(trees) + 15) / 16 * 4}
	if m.words > maskWords {
		return nil
	}
	m.leaves = make([][maskLeaves]float64, m.words*4)
	splits := make([][]maskSplit, features)
	for i := range trees {
		t := &trees[i]
		if len(t.Leaves) > maskLeaves || slices.ContainsFunc(t.Missing, func(rule int) bool { return rule&zeroIsMissing != 0 }) {
			return nil
		}
		next := 0
		var visit func(node int) (leaves uint64)
		visit = func(node int) uint64 {
			if node < 0 {
				m.leaves[i][next] = t.Leaves[^node]
				next++
				return 1 << (next - 1)
			}
			left := visit(t.Left[node])
			splits[t.Feature[node]] = append(splits[t.Feature[node]], maskSplit{t, node, i / 4, left << (i % 4 * maskLeaves)})
			return left | visit(t.Right[node])
		}
		visit(t.root())
	}
	for feature := range splits {
		if len(splits[feature]) > 0 && !m.addFeature(feature, splits[feature]) {
			return nil
		}
	}
	return m
}

// maskSplit is a split, and the leaves on its left.
type maskSplit struct {
	tree       *Tree
	node, word int
	left       uint64
}

func (m *masks) addFeature(feature int, splits []maskSplit) (ok bool) {
	f := featureMasks{feature: feature}
	var named []int
	for _, s := range splits {
		if left, ok := s.tree.Categories[s.node]; ok {
			named, f.category = append(named, left...), []uint16{}
		} else {
			f.thresholds = append(f.thresholds, s.tree.Threshold[s.node])
		}
	}
	slices.Sort(f.thresholds)
	slices.Sort(named)
	f.thresholds, named = slices.Compact(f.thresholds), slices.Compact(named)

	// One value stands for each row.
	values := append(slices.Clone(f.thresholds), math.Inf(1))
	if f.category != nil {
		if len(f.thresholds) > 0 || len(named) > 0 && (named[0] < 0 || named[len(named)-1] >= categories) {
			return false
		}
		f.category, values = make([]uint16, categories), []float64{-1}
		for _, value := range named {
			f.category[value], values = uint16(len(values)), append(values, float64(value))
		}
	}
	for _, value := range append(values, math.NaN()) {
		row := slices.Repeat([]uint64{math.MaxUint64}, m.words)
		for _, s := range splits {
			if !s.tree.goesLeft(s.node, value) {
				row[s.word] &^= s.left
			}
		}
		f.rows = append(f.rows, row...)
	}
	m.features = append(m.features, f)
	return true
}

func (f *featureMasks) row(value float64, words int) []uint64 {
	row := 0
	switch {
	case math.IsNaN(value):
		return f.rows[len(f.rows)-words:]
	case f.category == nil:
		for left := len(f.thresholds); left > 0; { // a binary search that the compiler makes without branches
			half := (left + 1) / 2
			if f.thresholds[row+half-1] < value {
				row += half
			}
			left -= half
		}
	case value > -1 && value < categories:
		row = int(f.category[int(value)])
	}
	return f.rows[row*words:][:words]
}

func (m *masks) predict(x []float64) float64 {
	var rows [len(Features)][]uint64
	for i := range m.features {
		rows[i] = m.features[i].row(x[m.features[i].feature], m.words)
	}
	var sum0, sum1 float64
	for word := 0; word < m.words; word += 4 {
		a, b, c, d := ^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)
		for _, row := range rows[:len(m.features)] {
			four := (*[4]uint64)(row[word:])
			a, b, c, d = a&four[0], b&four[1], c&four[2], d&four[3]
		}
		leaves := (*[16][maskLeaves]float64)(m.leaves[word*4:])
		sum0 += leafSum(a, (*[4][maskLeaves]float64)(leaves[0:])) + leafSum(b, (*[4][maskLeaves]float64)(leaves[4:]))
		sum1 += leafSum(c, (*[4][maskLeaves]float64)(leaves[8:])) + leafSum(d, (*[4][maskLeaves]float64)(leaves[12:]))
	}
	return sum0 + sum1
}

func leafSum(word uint64, leaves *[4][maskLeaves]float64) float64 {
	return leaves[0][bits.TrailingZeros64(word)&15] + leaves[1][bits.TrailingZeros64(word>>16)&15] +
		leaves[2][bits.TrailingZeros64(word>>32)&15] + leaves[3][bits.TrailingZeros64(word>>48)&15]
}

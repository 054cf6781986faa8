package model

import (
	"cmp"
	"slices"
)

// moment sums the first and second derivatives of the loss over some rows.
type moment struct{ slope, curve, rows float32 }

func (m moment) plus(o moment) moment {
	return moment{m.slope + o.slope, m.curve + o.curve, m.rows + o.rows}
}
func (m moment) minus(o moment) moment {
	return moment{m.slope - o.slope, m.curve - o.curve, m.rows - o.rows}
}

// histogram holds a moment for each bin of each feature.
type histogram [][256]moment

// cut is a way to split a leaf.
type cut struct {
	gain    float64
	feature int
	left    [256]bool // by bin
	// last is the last bin that goes left, if the feature is a quantity.
	last int
}

// leaf is a leaf of a tree that is being grown.
type leaf struct {
	rows      []int32
	histogram histogram
	total     moment
	best      cut
	parent    *int // where the tree refers to it
}

// growth holds the settings for growing one tree.
type growth struct {
	leaves                         int
	fewestInLeaf, fewestInCategory int
	ridge, categoryCost            float64
	// leastGain is what a split must bring, not to be taken for noise.
	leastGain float64
}

// grower grows trees on binned data, always splitting the leaf that gains most.
type grower struct {
	*binned
	growth
	moments []moment // by row
	usable  []int    // the features that this tree may split on
	// considers, if set, is asked whether each split may use each of those.
	considers func(feature int) bool
	spare     []histogram
	scratch   []int32
}

// grown is a tree, with the cut of each split and the rows of each leaf. Its
// leaves have no values yet.
type grown struct {
	Tree
	cuts   []cut
	leaves []*leaf
}

// grow reorders rows.
func (g *grower) grow(rows []int32) *grown {
	t := &grown{leaves: []*leaf{g.newLeaf(rows, g.measure(rows))}}
	t.Left, t.Right = make([]int, 0, g.leaves), make([]int, 0, g.leaves) // Leaves point into these.
	for len(t.leaves) < g.leaves {
		chosen := slices.MaxFunc(t.leaves, func(a, b *leaf) int { return cmp.Compare(a.best.gain, b.best.gain) })
		if chosen.best.gain <= g.leastGain {
			break
		}
		number, split := slices.Index(t.leaves, chosen), len(t.cuts)
		if chosen.parent != nil {
			*chosen.parent = split
		}
		g.addSplit(t, chosen.best, ^number, ^len(t.leaves))
		left, right := g.divide(chosen)
		left.parent, right.parent = &t.Left[split], &t.Right[split]
		t.leaves[number] = left
		t.leaves = append(t.leaves, right)
	}
	for _, l := range t.leaves {
		g.spare = append(g.spare, l.histogram)
	}
	return t
}

func (g *grower) addSplit(t *grown, c cut, left, right int) {
	binning, missing, threshold := &g.features[c.feature], 0, 0.0
	if c.left[missingBin] {
		missing = missingGoesLeft
	}
	if binning.categorical {
		if t.Categories == nil {
			t.Categories = map[int][]int{}
		}
		values := []int{}
		for i, value := range binning.edges {
			if c.left[i+1] {
				values = append(values, int(value))
			}
		}
		t.Categories[len(t.cuts)] = values
	} else {
		threshold = binning.edges[c.last-1]
	}
	t.cuts, t.Feature, t.Threshold = append(t.cuts, c), append(t.Feature, c.feature), append(t.Threshold, threshold)
	t.Missing, t.Left, t.Right = append(t.Missing, missing), append(t.Left, left), append(t.Right, right)
}

// leafOf returns the number of the leaf that a row of bins falls in.
func (t *grown) leafOf(bins []uint8) int {
	node := min(0, len(t.cuts)-1)
	for node >= 0 {
		if c := &t.cuts[node]; c.left[bins[c.feature]] {
			node = t.Left[node]
		} else {
			node = t.Right[node]
		}
	}
	return ^node
}

// divide measures only the smaller part of a leaf. The larger is what remains.
func (g *grower) divide(l *leaf) (left, right *leaf) {
	kept, moved := l.rows[:0], g.scratch[:0]
	for _, row := range l.rows {
		if l.best.left[g.row(row)[l.best.feature]] {
			kept = append(kept, row)
		} else {
			moved = append(moved, row)
		}
	}
	g.scratch = moved
	parts := [2][]int32{kept, l.rows[len(kept):]}
	copy(parts[1], moved)

	small := 0
	if len(moved) < len(kept) {
		small = 1
	}
	var histograms [2]histogram
	histograms[small], histograms[1-small] = g.measure(parts[small]), l.histogram
	for _, feature := range g.usable {
		for bin := range g.features[feature].count() {
			l.histogram[feature][bin] = l.histogram[feature][bin].minus(histograms[small][feature][bin])
		}
	}
	return g.newLeaf(parts[0], histograms[0]), g.newLeaf(parts[1], histograms[1])
}

func (g *grower) measure(rows []int32) (h histogram) {
	if last := len(g.spare) - 1; last >= 0 {
		h, g.spare = g.spare[last], g.spare[:last]
		clear(h)
	} else {
		h = make(histogram, len(g.features))
	}
	for _, row := range rows {
		m, bins := g.moments[row], g.row(row)
		for _, feature := range g.usable {
			cell := &h[feature][bins[feature]]
			*cell = cell.plus(m)
		}
	}
	return h
}

func (g *grower) newLeaf(rows []int32, h histogram) *leaf {
	l := &leaf{rows: rows, histogram: h}
	for _, m := range h[g.usable[0]] {
		l.total = l.total.plus(m)
	}
	for _, feature := range g.usable {
		switch {
		case g.considers != nil && !g.considers(feature):
		case g.features[feature].categorical:
			g.cutCategories(l, feature)
		default:
			g.cutQuantity(l, feature)
		}
	}
	return l
}

// gain returns how much the loss falls if part of a leaf gets a value of its own.
func (g *grower) gain(total, part moment, ridge float64) float64 {
	rest := total.minus(part)
	if min(part.rows, rest.rows) < float32(g.fewestInLeaf) {
		return 0
	}
	score := func(m moment) float64 {
		return float64(m.slope) * float64(m.slope) / (max(float64(m.curve), 0) + ridge)
	}
	return score(part) + score(rest) - score(total)
}

func (g *grower) cutQuantity(l *leaf, feature int) {
	bins := l.histogram[feature][:g.features[feature].count()]
	var below moment
	for last := 1; last < len(bins); last++ {
		if bins[last].rows == 0 {
			continue
		}
		below = below.plus(bins[last])
		without, with := g.gain(l.total, below, g.ridge), g.gain(l.total, below.plus(bins[missingBin]), g.ridge)
		if gain := max(without, with) * g.features[feature].favour; gain > l.best.gain {
			l.best = cut{gain: gain, feature: feature, last: last}
			for bin := 1; bin <= last; bin++ {
				l.best.left[bin] = true
			}
			// If no row was missing, such a ride goes with the majority.
			l.best.left[missingBin] = with > without || with == without && 2*below.rows > l.total.rows
		}
	}
}

// cutCategories orders categories by their effect, and tries a few from either
// end. Those with little evidence stay right, with any that training never saw.
func (g *grower) cutCategories(l *leaf, feature int) {
	const smoothing, most = 10, 32
	bins := l.histogram[feature][:g.features[feature].count()]
	var order []int
	for bin, m := range bins {
		if bin != rareBin && m.rows >= float32(g.fewestInCategory) {
			order = append(order, bin)
		}
	}
	effect := func(bin int) float32 { return bins[bin].slope / (bins[bin].curve + smoothing) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(effect(a), effect(b)) })
	for range 2 {
		var part moment
		for i, bin := range order[:min(most, (len(order)+1)/2)] {
			part = part.plus(bins[bin])
			gain := g.gain(l.total, part, g.ridge+smoothing) * g.features[feature].favour
			gain -= g.categoryCost * float64(i) // Choosing the best of many categories finds gains in noise.
			if gain > l.best.gain {
				l.best = cut{gain: gain, feature: feature}
				for _, bin := range order[:i+1] {
					l.best.left[bin] = true
				}
			}
		}
		slices.Reverse(order)
	}
}

package model

import (
	"bytes"
	"math"
	"slices"
)

// tally holds the counts of a [CountingForest] while they change.
type tally struct {
	trees   *CountingForest // whose own counts are not used
	weights []float32       // by leaf
	tips    []float32       // the weighted sum of rates
	bins    [][rateBins]float32
}

// newTally starts with no counts.
func newTally(trees *CountingForest, withShares bool) *tally {
	leaves := trees.router.leaves
	t := &tally{trees: trees, weights: make([]float32, leaves), tips: make([]float32, leaves)}
	if withShares {
		t.bins = make([][rateBins]float32, leaves)
	}
	return t
}

// tallyOf goes on from a forest's counts.
func tallyOf(f *CountingForest) *tally {
	t := newTally(f, f.Shares != nil)
	for leaf, weight := range f.Weights {
		t.weights[leaf], t.tips[leaf] = weight, weight*f.means[leaf]
	}
	for leaf, shares := range f.Shares {
		for bin, share := range shares {
			t.bins[leaf][bin] = f.Weights[leaf] * float32(share) / wholeShare
		}
	}
	return t
}

// count adds a ride to its leaves.
func (t *tally) count(ride *observation, leaves []int32) {
	bin := binOf(float64(ride.rate))
	for _, leaf := range leaves {
		t.weights[leaf] += ride.weight
		t.tips[leaf] += ride.weight * ride.rate
		if t.bins != nil {
			t.bins[leaf][bin] += ride.weight
		}
	}
}

// uncount takes a ride from its leaves. Its weight is an estimate, so no count goes below zero
// and no leaf is emptied.
func (t *tally) uncount(ride *observation, leaves []int32) {
	const mostOfLeaf = 0.9
	bin := binOf(float64(ride.rate))
	for _, leaf := range leaves {
		weight := min(ride.weight, mostOfLeaf*t.weights[leaf])
		if t.bins != nil {
			weight = min(weight, t.bins[leaf][bin])
			t.bins[leaf][bin] -= weight
		}
		t.weights[leaf] -= weight
		t.tips[leaf] = max(0, t.tips[leaf]-weight*ride.rate)
	}
}

// fading multiplies counts by a factor. A leaf that few rides reach keeps a least weight,
// or the next ride would be all that it knew.
type fading struct{ factor, leastWeight float32 }

func (t *tally) fade(by fading) {
	for leaf, weight := range t.weights {
		if weight <= by.leastWeight {
			continue
		}
		scale := max(by.factor, by.leastWeight/weight)
		t.weights[leaf] *= scale
		t.tips[leaf] *= scale
		if t.bins != nil {
			for bin := range t.bins[leaf] {
				t.bins[leaf][bin] *= scale
			}
		}
	}
}

// total returns the weight of the rides that have been counted.
func (t *tally) total() (weight float32) {
	for _, w := range t.weights {
		weight += w
	}
	return weight / float32(len(t.trees.Trees))
}

// forest returns the trees with the counts as they are now, rounded as a file keeps them.
func (t *tally) forest() *CountingForest {
	f := &CountingForest{
		Features: t.trees.Features, Trees: slices.Clone(t.trees.Trees), Weights: make([]float32, len(t.weights)),
		places: t.trees.places, router: t.trees.router,
	}
	means := make([]float64, len(t.weights))
	for leaf, weight := range t.weights {
		f.Weights[leaf] = float32(math.Ceil(float64(weight)))
		means[leaf] = math.Round(1e4*float64(t.tips[leaf]/weight)) / 1e4
	}
	for i := range f.Trees {
		leaves := len(f.Trees[i].Leaves)
		f.Trees[i].Leaves, means = means[:leaves], means[leaves:]
	}
	shares := make([][rateBins]byte, len(t.bins))
	for leaf := range t.bins {
		f.Shares = append(f.Shares, sharesOf(&t.bins[leaf], &shares[leaf]))
	}
	f.tabulate()
	return f
}

// sharesOf rounds the running sum of the counts, so that rare rates are not all lost.
func sharesOf(counts *[rateBins]float32, shares *[rateBins]byte) []byte {
	var total, sum float32
	for _, count := range counts {
		total += count
	}
	var given byte
	for bin, count := range counts {
		sum += count
		due := byte(sum/total*wholeShare + 0.5)
		shares[bin], given = due-given, due
	}
	return bytes.TrimRight(shares[:], "\x00")
}

package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// CountingForest is deep trees whose leaves have counted the tips of the rides that
// fell in them. What it says of a ride is the mean of what the ride's leaves say, as in
// a quantile regression forest (Meinshausen, 2006).
//
// Since a leaf is only a count, the forest can learn without new trees: see [tally].
type CountingForest struct {
	Features []string `json:"features"`
	// Trees have the mean rate of tip in each leaf.
	Trees []Tree `json:"trees"`
	// Weights says how many rides stand behind each leaf, tree by tree.
	Weights []float32 `json:"weights"`
	// Shares gives each leaf's share of rates in each bin, up to the last bin that has
	// any. A forest that gives only the mean has none.
	Shares [][]byte `json:"shares,omitempty"`

	places     []int
	router     *router
	means      []float32 // by leaf
	cumulative []cumulative
}

// mean returns the mean rate of tip of some leaves.
func (f *CountingForest) mean(leaves []int32) float64 {
	var sum float32
	for _, leaf := range leaves {
		sum += f.means[leaf]
	}
	return float64(sum) / float64(len(leaves))
}

// spread returns the distribution of the rate of tip in some leaves.
func (f *CountingForest) spread(leaves []int32) spread { return spreadOf(f.cumulative, leaves) }

// prepare checks a forest that has been read, if there is one, and builds its tables.
func (f *CountingForest) prepare(withShares bool) (err error) {
	if f == nil || f.router != nil {
		return nil
	}
	if f.places, err = placesOf(f.Features); err != nil {
		return err
	}
	if err := f.check(withShares); err != nil {
		return fmt.Errorf("the model is damaged: %w", err)
	}
	f.router = newRouter(f.Trees, f.places)
	f.tabulate()
	return nil
}

func (f *CountingForest) check(withShares bool) error {
	if len(f.Trees) == 0 || len(f.Trees) > mostTrees {
		return fmt.Errorf("it has %d trees", len(f.Trees))
	}
	leaves := 0
	for i := range f.Trees {
		tree := &f.Trees[i]
		if err := tree.check(len(f.places)); err != nil {
			return fmt.Errorf("tree %d: %w", i, err)
		}
		for split, feature := range tree.Feature {
			if _, byCategory := tree.Categories[split]; byCategory != Features[f.places[feature]].Categorical {
				return fmt.Errorf("tree %d: a split does not suit its feature", i)
			}
		}
		if len(tree.Leaves) > mostLeaves || slices.Min(tree.Leaves) < 0 {
			return fmt.Errorf("tree %d: it has too many leaves, or a negative rate", i)
		}
		leaves += len(tree.Leaves)
	}
	if len(f.Weights) != leaves || slices.Min(f.Weights) <= 0 || withShares && len(f.Shares) != leaves {
		return errors.New("its counts do not fit its leaves")
	}
	for _, shares := range f.Shares {
		sum := 0
		for _, share := range shares {
			sum += int(share)
		}
		if sum != wholeShare || len(shares) > rateBins {
			return errors.New("the shares of a leaf do not add up")
		}
	}
	return nil
}

func (f *CountingForest) tabulate() {
	f.means = make([]float32, 0, len(f.Weights))
	for i := range f.Trees {
		for _, rate := range f.Trees[i].Leaves {
			f.means = append(f.means, float32(rate))
		}
	}
	f.cumulative = make([]cumulative, len(f.Shares))
	for leaf, shares := range f.Shares {
		f.cumulative[leaf] = accumulate(shares)
	}
}

// digest writes the forest's counts, which no other forest is likely to share.
func (f *CountingForest) digest(out io.Writer) {
	_ = binary.Write(out, binary.LittleEndian, f.Weights) // A digest cannot fail.
	_ = binary.Write(out, binary.LittleEndian, f.means)
	for _, shares := range f.Shares {
		_, _ = out.Write(shares)
	}
}

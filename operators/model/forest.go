package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Forest is a sum of trees. With several outputs, the trees take them in turn.
type Forest struct {
	Trees []Tree `json:"trees"`
	// Exp is set if the output is e to the power of the sum.
	Exp bool `json:"exp,omitempty"`

	masks *masks // nil if the trees must be walked
}

// Tree holds its splits in parallel lists, with the root first. A child is a
// later split or, if it is negative, the leaf ^child. With no splits it has one leaf.
type Tree struct {
	Feature   []int     `json:"feature"`
	Threshold []float64 `json:"threshold"` // values up to it go left
	// Categories lists, for each split that has no threshold, the values that go left.
	Categories map[int][]int `json:"categories,omitempty"`
	Missing    []int         `json:"missing"` // of the bits below
	Left       []int         `json:"left"`
	Right      []int         `json:"right"`
	Leaves     []float64     `json:"leaves"`
}

const (
	missingGoesLeft = 1 << iota
	zeroIsMissing
)

// root returns the first split or, if there is none, the only leaf.
func (t *Tree) root() int { return min(0, len(t.Feature)-1) }

func (t *Tree) goesLeft(split int, value float64) bool {
	const zero = float64(float32(1e-35)) // as LightGBM has it
	if rule := t.Missing[split]; math.IsNaN(value) || rule&zeroIsMissing != 0 && math.Abs(value) <= zero {
		return rule&missingGoesLeft != 0
	}
	if left, ok := t.Categories[split]; ok {
		_, found := slices.BinarySearch(left, int(value))
		return found
	}
	return value <= t.Threshold[split]
}

func (t *Tree) walk(x []float64) float64 {
	node := t.root()
	for node >= 0 {
		if t.goesLeft(node, x[t.Feature[node]]) {
			node = t.Left[node]
		} else {
			node = t.Right[node]
		}
	}
	return t.Leaves[^node]
}

func (f *Forest) predict(x, out []float64) {
	if f.masks != nil {
		out[0] = f.masks.predict(x)
	} else {
		clear(out)
		for i := range f.Trees {
			out[i%len(out)] += f.Trees[i].walk(x)
		}
	}
	if f.Exp {
		out[0] = math.Exp(out[0])
	}
}

func (f *Forest) prepare(places []int, outputs int) error {
	if len(f.Trees) == 0 || len(f.Trees)%outputs != 0 {
		return fmt.Errorf("it has %d trees", len(f.Trees))
	}
	for i := range f.Trees {
		if err := f.Trees[i].check(len(places)); err != nil {
			return fmt.Errorf("tree %d: %w", i, err)
		}
	}
	if outputs == 1 {
		f.masks = newMasks(f.Trees, len(places))
	}
	return nil
}

func (t *Tree) check(features int) error {
	n := len(t.Feature)
	if len(t.Threshold) != n || len(t.Missing) != n || len(t.Left) != n || len(t.Right) != n || len(t.Leaves) != n+1 {
		return errors.New("its lists differ in length")
	}
	seen := map[int]bool{}
	for split := range n {
		for _, child := range []int{t.Left[split], t.Right[split]} {
			if child >= n || ^child > n || child >= 0 && child <= split || seen[child] {
				return errors.New("its splits do not form a tree")
			}
			seen[child] = true
		}
		if t.Feature[split] < 0 || t.Feature[split] >= features || !slices.IsSorted(t.Categories[split]) || math.IsNaN(t.Threshold[split]) {
			return errors.New("a split makes no sense")
		}
	}
	if slices.ContainsFunc(t.Leaves, func(leaf float64) bool { return !(math.Abs(leaf) < 1e30) }) {
		return errors.New("a leaf is not a number")
	}
	return nil
}

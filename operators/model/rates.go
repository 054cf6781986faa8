package model

import (
	"math/bits"
	"slices"
)

// A rate of tip is the tip over the amount before tip. Rates are counted in bins.
const rateBins = 64

// binEdges holds the highest rate of each bin. The first bin is for no tip, and the last
// also takes all above it. Most are a whole percent wide, so that each of a meter's
// buttons has a bin. They are narrower just under 20%, where some meters round down.
var binEdges = func() (edges [rateBins]float64) {
	percents := []float64{0}
	for percent := 1.5; percent < 50; percent++ {
		percents = append(percents, percent)
	}
	percents = append(percents, 19, 19.25, 19.7, 19.9, 20.1, 21, 50.5, 60, 75, 100, 150, 200, 300, 500)
	slices.Sort(percents)
	for bin := range edges {
		edges[bin] = percents[bin] / 100
	}
	return edges
}()

func binOf(rate float64) int {
	bin, _ := slices.BinarySearch(binEdges[:], rate)
	return min(bin, rateBins-1)
}

func lowestIn(bin int) float64  { return binEdges[max(0, bin-1)] }
func highestIn(bin int) float64 { return binEdges[bin] }
func typicalIn(bin int) float64 { return (lowestIn(bin) + highestIn(bin)) / 2 }

// wholeShare is what the shares of a leaf's bins add up to, so that each is a byte.
const wholeShare = 255

// cumulative holds, for each bin, the share of rates in it or below. Four bins are in a
// word, so that one addition serves them all.
type cumulative [rateBins / 4]uint64

func accumulate(shares []byte) (c cumulative) {
	var sum uint64
	for bin := range rateBins {
		if bin < len(shares) {
			sum += uint64(shares[bin])
		}
		c[bin/4] |= sum << (bin % 4 * 16)
	}
	return c
}

// spread is the distribution of one ride's rate: the sum of its leaves' cumulative shares.
type spread struct {
	sums  cumulative
	total int
}

func spreadOf(all []cumulative, leaves []int32) (s spread) {
	for word := 0; word < len(s.sums); word += 8 {
		var a, b, c, d, e, f, g, h uint64 // in registers
		for _, leaf := range leaves {
			w := (*[8]uint64)(all[leaf][word:])
			a, b, c, d = a+w[0], b+w[1], c+w[2], d+w[3]
			e, f, g, h = e+w[4], f+w[5], g+w[6], h+w[7]
		}
		*(*[8]uint64)(s.sums[word:]) = [8]uint64{a, b, c, d, e, f, g, h}
	}
	s.total = wholeShare * len(leaves)
	return s
}

// upTo returns the part of the total that is in a bin or below it.
func (s *spread) upTo(bin uint) int { return int(uint16(s.sums[bin/4] >> (bin % 4 * 16))) }

// chanceOfTip returns the share of rates above zero.
func (s *spread) chanceOfTip() float64 { return float64(s.total-s.upTo(0)) / float64(s.total) }

// quantile returns the first bin that has more than a share of the rates in it or below.
func (s *spread) quantile(share float64) int {
	wanted := int(share * float64(s.total))
	var bin uint
	for half := uint(rateBins / 2); half > 0; half /= 2 {
		// The sign takes the place of a branch, which could not be guessed.
		bin += half &^ uint((wanted-s.upTo(bin+half-1))>>(bits.UintSize-1))
	}
	return int(bin)
}

func (s *spread) median() float64 { return typicalIn(s.quantile(0.5)) }

// medianIfTipped returns the median or, if that is no tip, the median of the tips there are.
func (s *spread) medianIfTipped() float64 {
	if chance := s.chanceOfTip(); chance < 0.5 {
		return typicalIn(s.quantile(1 - chance/2))
	}
	return s.median()
}

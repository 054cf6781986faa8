package model

import "math"

// These bound a counting forest.
const mostTrees, mostLeaves = 32, 4096

// point is a [Vector] at half the size, which is precise enough for trees of our own.
type point [len(Features)]float32

func (v *Vector) point() (p point) {
	for i, value := range v {
		p[i] = float32(value)
	}
	return p
}

// router finds a ride's leaf in each of some deep trees.
//
// Its trees are laid out to be walked quickly. Each split has one child that a missing value
// takes, and that child is the next node. So the usual step needs no address from memory.
type router struct {
	roots  []int32
	nodes  []node
	leaves int // in all the trees, which number them in turn

	// members has a row for each category, with a bit for each set that holds it. So one ride
	// reads only a few rows, where a row for each set would be spread over the cache.
	members  []uint64
	rowWords int
	sets     int
}

// node is a leaf, or a split that jumps if its test holds and goes to the next node if not.
type node struct {
	test      test
	place     uint8
	threshold float32
	set       uint32
	jump      int32 // to a node or, in a leaf, the leaf's number
}

// test is what a node asks of a value. None holds for a missing one.
type test uint8

const (
	atMost test = iota
	above
	inSet
	isLeaf
)

// newRouter takes trees that have been checked, and the places of their features.
func newRouter(trees []Tree, places []int) *router {
	sets := 0
	for i := range trees {
		sets += len(trees[i].Categories)
	}
	r := &router{rowWords: sets/64 + 1}
	r.members = make([]uint64, categories*r.rowWords)
	for i := range trees {
		r.roots = append(r.roots, r.lay(&trees[i], trees[i].root(), places))
		r.leaves += len(trees[i].Leaves)
	}
	return r
}

// lay adds the nodes from a split down, and returns the first.
func (r *router) lay(t *Tree, split int, places []int) int32 {
	at := int32(len(r.nodes))
	if split < 0 {
		r.nodes = append(r.nodes, node{test: isLeaf, jump: int32(r.leaves + ^split)})
		return at
	}
	n := node{test: atMost, place: uint8(places[t.Feature[split]]), threshold: float32(t.Threshold[split])}
	next, jump := t.Right[split], t.Left[split]
	missingLeft := t.goesLeft(split, math.NaN())
	if missingLeft {
		n.test, next, jump = above, jump, next
	}
	if left, ok := t.Categories[split]; ok {
		n.test, n.set = inSet, r.addSet(left, missingLeft)
	}
	r.nodes = append(r.nodes, n)
	r.lay(t, next, places)
	n.jump = r.lay(t, jump, places)
	r.nodes[at] = n
	return at
}

// addSet numbers the set of some categories or, with others, that of all the rest.
func (r *router) addSet(listed []int, others bool) uint32 {
	for category := range categories {
		in := false
		for len(listed) > 0 && listed[0] <= category { // They are in order.
			in, listed = listed[0] == category, listed[1:]
		}
		if in != others {
			r.members[category*r.rowWords+r.sets/64] |= 1 << (r.sets % 64)
		}
	}
	r.sets++
	return uint32(r.sets - 1)
}

// route returns a ride's leaves, one for each tree, in room.
func (r *router) route(ride *point, room *[mostTrees]int32) []int32 {
	leaves := room[:len(r.roots)]
	for tree, root := range r.roots {
		leaves[tree] = r.walk(ride, root)
	}
	return leaves
}

func (r *router) walk(ride *point, at int32) (leaf int32) {
	nodes := r.nodes
	for ; ; at++ {
		n := &nodes[at]
		switch value := ride[n.place]; n.test {
		case atMost:
			if value <= n.threshold {
				at = n.jump - 1
			}
		case above:
			if value > n.threshold {
				at = n.jump - 1
			}
		case inSet:
			if value >= 0 && value < categories && r.members[int(value)*r.rowWords+int(n.set/64)]>>(n.set%64)&1 != 0 {
				at = n.jump - 1
			}
		default:
			return n.jump
		}
	}
}

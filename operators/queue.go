package operators

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/internal/index"
)

// queue is a map from ride to V that keeps its entries in order of arrival.
// Its nodes are reused, so its memory follows the most it has held at once.
type queue[V any] struct {
	index index.Index
	nodes []node[V] // nodes[0] closes the ring: its next is the oldest entry
	free  int32     // first of a chain of unused nodes, or 0
}

type node[V any] struct {
	id         event.ID
	prev, next int32
	value      V
}

func newQueue[V any]() *queue[V] { return &queue[V]{nodes: make([]node[V], 1)} }

func (q *queue[V]) len() int { return q.index.Len() }

// hashSeed is odd, and keeps a producer from choosing keys that collide.
var hashSeed = rand.Uint64() | 1

func hashOf(id event.ID) uint32 { return uint32(binary.LittleEndian.Uint64(id[:]) * hashSeed >> 32) }

// find returns the node of a ride, or 0.
func (q *queue[V]) find(id event.ID) int32 {
	for i := range q.index.Candidates(hashOf(id)) {
		if q.nodes[i].id == id {
			return i
		}
	}
	return 0
}

// get returns a ride's value, valid until the next change, or nil.
func (q *queue[V]) get(id event.ID) *V {
	if i := q.find(id); i != 0 {
		return &q.nodes[i].value
	}
	return nil
}

// oldest returns the first entry. Its value is nil if the queue is empty.
func (q *queue[V]) oldest() (event.ID, *V) {
	if i := q.nodes[0].next; i != 0 {
		return q.nodes[i].id, &q.nodes[i].value
	}
	return event.ID{}, nil
}

// newest returns the last value, or the zero value if the queue is empty.
func (q *queue[V]) newest() *V { return &q.nodes[q.nodes[0].prev].value }

// push adds a ride that is not in the queue.
func (q *queue[V]) push(id event.ID, value V) {
	i := q.free
	if i != 0 {
		q.free = q.nodes[i].next
	} else {
		i = int32(len(q.nodes))
		q.nodes = append(q.nodes, node[V]{})
	}
	last := q.nodes[0].prev
	q.nodes[i] = node[V]{id: id, prev: last, value: value}
	q.nodes[last].next, q.nodes[0].prev = i, i
	q.index.Add(hashOf(id), i)
}

// remove takes out a ride that is in the queue.
func (q *queue[V]) remove(id event.ID) V {
	i := q.find(id)
	q.index.Remove(hashOf(id), i)
	removed := q.nodes[i]
	q.nodes[removed.prev].next, q.nodes[removed.next].prev = removed.next, removed.prev
	q.nodes[i], q.free = node[V]{next: q.free}, i
	return removed.value
}

// all yields the entries from the oldest. The loop may remove the current one.
func (q *queue[V]) all() iter.Seq2[event.ID, *V] {
	return func(yield func(event.ID, *V) bool) {
		for i := q.nodes[0].next; i != 0; {
			n := &q.nodes[i]
			if i = n.next; !yield(n.id, &n.value) {
				return
			}
		}
	}
}

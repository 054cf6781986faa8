package embedded

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMemoryLimitFollowsGrowthAndIgnoresABurst(t *testing.T) {
	var heap recentHeap
	heap.add(1000)
	for range heapSamples - 1 {
		heap.add(5000)
		assert.EqualValues(t, 1600, heap.limit(), "it may still be a burst")
	}
	heap.add(5000)
	assert.EqualValues(t, 8000, heap.limit(), "the heap has grown")
	heap.add(2000)
	assert.EqualValues(t, 3200, heap.limit(), "it has shrunk")
}

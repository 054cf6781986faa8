package embedded

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// The soft limit on the process's memory is never below these.
const (
	leastLimitInRecovery = 140 << 20
	leastLimit           = 400 << 20
)

const heapSampleEvery = 100 * time.Millisecond

// LimitMemory keeps a soft limit on the process's memory until ctx ends, unless the user has tuned the collector.
//
// To recover, purge or compact, NATS reads many blocks in a burst, through caches that only the garbage
// collector frees. Without a limit, the collector would take those for a heap that has grown.
func LimitMemory(ctx context.Context, recovered func() bool) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	defer debug.SetMemoryLimit(math.MaxInt64)
	var heap recentHeap
	least := int64(leastLimitInRecovery)
	for {
		if least < leastLimit && recovered() {
			least = leastLimit
		}
		heap.add(liveHeap())
		debug.SetMemoryLimit(max(least, heap.limit()))
		if broker.Pause(ctx, heapSampleEvery) != nil {
			return
		}
	}
}

func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// recentHeap is the sizes of the live heap in the last few seconds.
type recentHeap []int64

const heapSamples = 30

func (h *recentHeap) add(bytes int64) {
	*h = append(*h, bytes)
	if len(*h) > heapSamples {
		*h = slices.Delete(*h, 0, 1)
	}
}

// limit leaves room above what has stayed in use all the while. A fixed limit would keep the collector
// busy for good in a pipeline that needs more.
func (h *recentHeap) limit() int64 {
	const roomPercent = 60
	return slices.Min(*h) * (100 + roomPercent) / 100
}

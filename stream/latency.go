package stream

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
)

// LatencyBounds are the upper ends of the buckets of [Latencies], in milliseconds.
var LatencyBounds = [...]int64{1, 2, 3, 5, 7, 10, 15, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000, 3_600_000}

// Latencies counts predictions by the time from the arrival of a ride's second half
// until the stream acknowledged its prediction.
type Latencies struct {
	// Counts has one more bucket than there are bounds, for all that is past the last.
	Counts    [len(LatencyBounds) + 1]uint64
	SumMillis int64
}

// Since returns the predictions that came after an earlier reading.
func (l Latencies) Since(earlier Latencies) Latencies {
	for i, count := range earlier.Counts {
		l.Counts[i] -= count
	}
	l.SumMillis -= earlier.SumMillis
	return l
}

// Total returns the number of predictions.
func (l *Latencies) Total() (total uint64) {
	for _, count := range l.Counts {
		total += count
	}
	return total
}

// Quantile estimates one in milliseconds, as Prometheus does. It is 0 if there is none.
func (l *Latencies) Quantile(level float64) float64 {
	rank, low := level*float64(l.Total()), 0.0
	for i, high := range LatencyBounds {
		count := float64(l.Counts[i])
		if rank <= count {
			return low + (float64(high)-low)*rank/max(count, 1)
		}
		rank, low = rank-count, float64(high)
	}
	return low
}

// activity is what a worker's tasks have been doing.
type activity struct {
	mu        sync.Mutex
	latencies Latencies
	// lastBacklog is when a task was last behind, in Unix milliseconds.
	lastBacklog atomic.Int64
}

func (a *activity) sawBacklog() { a.lastBacklog.Store(time.Now().UnixMilli()) }

// busy reports whether any task has had a backlog lately.
func (a *activity) busy() bool { return time.Since(time.UnixMilli(a.lastBacklog.Load())) < time.Second }

func (a *activity) observe(acknowledged []operators.Output) {
	now := time.Now().UnixMilli()
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range acknowledged {
		if out := &acknowledged[i]; out.Kind == event.Predicted {
			millis := max(0, now-out.Arrived) // Kafka's clock may be ahead.
			bucket, _ := slices.BinarySearch(LatencyBounds[:], millis)
			a.latencies.Counts[bucket]++
			a.latencies.SumMillis += millis
		}
	}
}

// Latencies returns those of all that the worker has predicted.
func (w *Worker) Latencies() Latencies {
	w.activity.mu.Lock()
	defer w.activity.mu.Unlock()
	return w.activity.latencies
}

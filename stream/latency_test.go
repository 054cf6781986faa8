package stream_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/stream"
)

func TestLatencyQuantiles(t *testing.T) {
	var before, after stream.Latencies
	assert.Zero(t, after.Quantile(0.5))
	before.Counts[0] = 1000
	after.Counts[0], after.Counts[5], after.Counts[len(stream.LatencyBounds)] = 1000, 80, 20 // 7 to 10 ms, and over an hour
	since := after.Since(before)
	assert.InDelta(t, 8.5, since.Quantile(0.4), 1e-9)
	assert.InDelta(t, 3_600_000, since.Quantile(0.99), 1e-9)
}

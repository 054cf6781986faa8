package main

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// How far the heap may grow past what is in use, in percent. Go's own default is 100.
const (
	// A worker reuses its buffers, so it makes little garbage.
	workerHeapGrowth = 40
	// The heap of the embedded brokers is mostly large buffers, which cost the collector little,
	// and NATS frees its caches only when the collector runs.
	embeddedHeapGrowth = 30
)

// limitHeapGrowth does nothing if the user has set GOGC.
func limitHeapGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// limitMemoryWhile sets a soft limit, and does not wait. It is for a recovery on the embedded NATS, which
// reads all of a checkpoint through caches that go back to the system only under a limit.
func limitMemoryWhile(ctx context.Context, recovering func() bool) {
	const limit = 140 << 20
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	before := debug.SetMemoryLimit(limit)
	go func() {
		defer debug.SetMemoryLimit(before)
		for recovering() {
			if broker.Pause(ctx, 50*time.Millisecond) != nil {
				return
			}
		}
	}()
}

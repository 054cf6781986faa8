package main

import (
	"os"
	"runtime/debug"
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

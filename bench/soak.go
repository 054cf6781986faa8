package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"time"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// soak drains a backlog with the default settings, and then one ten times larger. The
// worker is in this process, so that its goroutines can be counted and profiled.
func (b *bench) soak(ctx context.Context) error {
	printHeader("backlog", "done", "rides a second", "worker's µs a ride", "NATS's",
		"bytes a ride that NATS reads from disk", "longest pause, s", "peak MB", "most live heap, MB", "most goroutines",
		"a checkpoint, MB", "its new part, MB")
	if err := b.soakOnce(ctx, 1, b.profile); err != nil {
		return err
	}
	return b.soakOnce(ctx, 10, "")
}

func (b *bench) soakOnce(ctx context.Context, parts int, profile string) (err error) {
	name := fmt.Sprint("soak", parts)
	rides, err := b.preload(ctx, name, parts*b.rides)
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil { // resets the peak of memory
		return err
	}
	config := stream.Defaults()
	config.Brokers, config.Lake = rides.topics, b.path(name)
	config.Brokers.Name = name
	worker, err := stream.NewWorker(ctx, config)
	if err != nil {
		return err
	}
	defer worker.Close()
	if profile != "" {
		file, err := os.Create(profile)
		if err := cmp.Or(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer file.Close()
		defer pprof.StopCPUProfile()
	}
	running, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() { defer close(stopped); stop(worker.Run(running)) }()
	err = b.watchSoak(running, worker, parts)
	stop(nil)
	<-stopped
	return cmp.Or(err, worker.NATS.JetStream.DeleteStream(ctx, worker.NATS.Stream()))
}

// watchSoak prints a row for each part of the backlog.
func (b *bench) watchSoak(ctx context.Context, worker *stream.Worker, parts int) error {
	store, err := state.Open(ctx, worker.NATS.JetStream, worker.NATS.Name)
	if err != nil {
		return err
	}
	server, err := b.natsProcess()
	if err != nil {
		return err
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var done int64
	for part := 1; part <= parts; part++ {
		var mostHeap uint64
		var goroutines int
		var pause time.Duration
		started, moved, before := time.Now(), time.Now(), done
		workerCPU, serverCPU, serverRead := cpuSoFar(os.Getpid()), cpuSoFar(server), readSoFar(server)
		for done < int64(b.rides*part) {
			if err := broker.Pause(ctx, 200*time.Millisecond); err != nil {
				return err
			}
			status, err := worker.Counts(ctx)
			if pause = max(pause, time.Since(moved)); pause > time.Minute {
				return fmt.Errorf("the worker has stalled: %w", cmp.Or(err, context.DeadlineExceeded))
			} else if err != nil || status.Predictions == done {
				continue
			}
			moved = time.Now()
			metrics.Read(heap)
			done, mostHeap, goroutines = status.Predictions, max(mostHeap, heap[0].Value.Uint64()), max(goroutines, runtime.NumGoroutine())
		}
		shard, err := store.Shard(ctx, 0)
		if err != nil {
			return err
		}
		last, rides := shard.Checkpoints[0], float64(done-before)
		micros := func(pid int, since time.Duration) float64 {
			return float64((cpuSoFar(pid) - since).Microseconds()) / rides
		}
		fmt.Printf("| %d | %d | %.0f | %.1f | %.1f | %.0f | %.1f | %.0f | %.0f | %d | %.1f | %.1f |\n", b.rides*parts, b.rides*part, rides/time.Since(started).Seconds(),
			micros(os.Getpid(), workerCPU), micros(server, serverCPU), (readSoFar(server)-serverRead)/rides,
			pause.Seconds(), peakMB(os.Getpid()), float64(mostHeap)/1e6, goroutines,
			float64(last.Bytes())/1e6, float64(last.Uploaded)/1e6)
	}
	return nil
}

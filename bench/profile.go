package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"time"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// profile writes the CPU profile of a worker that drains a backlog. The binary serves no
// profiles, so the worker is in this process.
func (b *bench) profile(ctx context.Context) error {
	rides, err := b.preload(ctx, inOrder, b.rides)
	if err != nil {
		return err
	}
	config := stream.Defaults()
	config.Brokers, config.Lake = rides.topics, b.path("profile")
	config.Brokers.Name = "profile"
	worker, err := stream.NewWorker(ctx, config)
	if err != nil {
		return err
	}
	defer worker.Close()
	file, err := os.Create(b.profileFile)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	before := cpuSoFar(os.Getpid())
	err = runUntil(ctx, worker, int64(rides.size))
	used := cpuSoFar(os.Getpid()) - before
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	fmt.Printf("%d rides took %.1f µs each. See where with: go tool pprof -top %s\n",
		rides.size, float64(used.Microseconds())/float64(rides.size), b.profileFile)
	return worker.NATS.JetStream.DeleteStream(ctx, worker.NATS.Stream())
}

// runUntil runs a worker until it has made so many predictions.
func runUntil(ctx context.Context, worker *stream.Worker, predictions int64) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for broker.Pause(running, 200*time.Millisecond) == nil {
			if status, err := worker.Counts(running); err == nil && status.Predictions >= predictions {
				stop()
			}
		}
	}()
	return errors.Join(worker.Run(running), ctx.Err())
}

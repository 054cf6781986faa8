package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// takeover measures the longest silence in the predictions when their worker ends
// and a standby takes over, with the default settings and 1,000 rides a second.
func (b *bench) takeover(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(publish(ctx, b.brokers, next(generated(b.rides), b.rides, asWhole), 1000)) }()
	output, err := broker.DialNATS(ctx, b.brokers)
	if err != nil {
		return err
	}
	defer output.Close()
	var workers []*process
	started := 0
	defer func() {
		for _, w := range workers {
			w.stop()
		}
	}()

	fmt.Println("| the worker gets | longest silence in seconds: median | worst |\n| --- | --- | --- |")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		var silences []float64
		for range b.rounds {
			for len(workers) < 2 {
				started++
				own := []string{"run", "--data", b.path("data"), "--state-dir", b.path(fmt.Sprint("state", started))}
				w, err := start(command(ctx, b.path("tipstream"), append(flags(b.brokers), own...)...))
				if err != nil {
					return err
				}
				workers = append(workers, w)
			}
			owner, err := b.owner(ctx, workers)
			if err != nil {
				return err
			}
			silence, err := silenceAfter(ctx, output, func() { _ = owner.cmd.Process.Signal(signal) })
			if err != nil {
				return err
			}
			log.Printf("%s: %s", signal, silence)
			owner.stop()
			workers, silences = slices.DeleteFunc(workers, func(w *process) bool { return w == owner }), append(silences, silence.Seconds())
		}
		fmt.Printf("| signal %d | %.2f | %.2f |\n", signal, median(silences, func(s float64) float64 { return s }), slices.Max(silences))
	}
	return nil
}

// owner lets the group settle, and returns the worker that has the shard.
func (b *bench) owner(ctx context.Context, workers []*process) (*process, error) {
	if err := broker.Pause(ctx, 4*time.Second); err != nil {
		return nil, err
	}
	pipeline, err := stream.Open(ctx, b.brokers)
	if err != nil {
		return nil, err
	}
	defer pipeline.Close()
	status, err := pipeline.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range workers {
		if strings.Contains(status.Shards[0].Worker, fmt.Sprint(w.cmd.Process.Pid)) {
			return w, nil
		}
	}
	return nil, fmt.Errorf("no worker has the shard: %+v", status.Shards)
}

// silenceAfter strikes once predictions flow, and watches until they flow again.
func silenceAfter(ctx context.Context, output *broker.NATS, strike func()) (longest time.Duration, err error) {
	var last time.Time
	left := 5000
	for _, err := range output.Subscriber().Messages(ctx, broker.Predictions, broker.Subscription{FromNow: true}) {
		if err != nil {
			return 0, err
		}
		if last.IsZero() {
			last = time.Now()
			strike()
		}
		longest, last = max(longest, time.Since(last)), time.Now()
		if left--; left == 0 {
			break
		}
	}
	return longest, nil
}

//go:build linux

// Command faults runs tipstream on Apache Kafka and a cluster of NATS, with its lake on S3
// and both other sinks, under load, and breaks things at random.
// Then it checks that nothing was lost or repeated.
// Every process is its own child, on loopback. Run it from the root of the
// repository, on Linux:
//
//	go run ./bench/faults -faults 200 -rides 1000000
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	faults, rides, port int
	shards, replicas    int
	budget              int
	seed                uint64
	only, program, lake string
	window              time.Duration
}

func main() {
	var s settings
	flag.IntVar(&s.faults, "faults", 0, "how many faults to inject; the first are one of each kind (default: just those)")
	flag.IntVar(&s.rides, "rides", 100_000, "how many rides to send")
	flag.IntVar(&s.shards, "shards", 4, "how many shards the pipeline has")
	flag.IntVar(&s.replicas, "replicas", 3, "how many servers NATS has: 1 or 3")
	flag.IntVar(&s.budget, "budget", 200, "the rides that a shard keeps in memory; the rest go to disk")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the rides and the faults")
	flag.IntVar(&s.port, "port", 28000, "the first of 20 free ports")
	flag.StringVar(&s.only, "only", "", "the kinds of fault to inject, between commas")
	flag.StringVar(&s.lake, "lake", inMemoryS3, "where the lake is: s3, which is in memory, seaweedfs or disk")
	flag.StringVar(&s.program, "tipstream", "", "the binary to test (default: build it)")
	flag.DurationVar(&s.window, "window", 90*time.Second, "the workers' window and wait for tips")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	dir, err := os.MkdirTemp("", "tipstream-faults-")
	if err == nil {
		err = run(ctx, s, dir)
	}
	if stop(); err != nil {
		log.Fatalf("FAILED with seed %d; the logs are in %s: %v", s.seed, dir, err)
	}
	_ = os.RemoveAll(dir)
}

func run(ctx context.Context, s settings, dir string) error {
	if !slices.Contains([]string{inMemoryS3, inSeaweedFS, onDisk}, s.lake) {
		return errors.New("-lake must be s3, seaweedfs or disk")
	}
	kinds, err := s.kinds()
	if err != nil {
		return err
	}
	s.faults = cmp.Or(s.faults, len(kinds))
	c := &cluster{settings: s, dir: dir, random: rand.New(rand.NewPCG(s.seed, 0))}
	defer c.stop()
	if err := c.start(ctx); err != nil {
		return err
	}
	started := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.watcher, c.load = &watcher{nats: c.nats}, &load{cluster: c}
	c.watcher.start(ctx)
	sent := make(chan error, 1)
	go func() { sent <- c.load.run(ctx) }()

	counts := map[string]int{}
	for i := range s.faults {
		f := c.choose(kinds, i)
		c.load.allowed.Store(int64(s.rides) * int64(i+1) / int64(s.faults+1))
		if err := errors.Join(c.awaitProgress(ctx), c.checkLakeGrows()); err != nil {
			return err
		}
		log.Printf("fault %d of %d: %s, at message %d", i+1, s.faults, f.name, c.watcher.last.Load())
		if err := errors.Join(f.inject(c, ctx), c.died()); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		counts[f.name]++
	}
	c.load.allowed.Store(int64(s.rides) + 1)
	if err := <-sent; err != nil {
		return err
	}
	status, err := c.settle(ctx)
	if err := errors.Join(err, c.watcher.stop()); err != nil {
		return err
	}
	if err := check(ctx, c, slices.Concat(c.watcher.earlier, c.watcher.messages), status); err != nil {
		return err
	}
	var injected []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		injected = append(injected, fmt.Sprint(counts[name], " ", name))
	}
	fmt.Printf("Nothing lost and nothing repeated: %d rides through %d faults in %s (%s).\nLedger: %+v\n",
		s.rides, s.faults, time.Since(started).Round(time.Second), strings.Join(injected, ", "), status.Ledger)
	return nil
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

// A run drains a small backlog to warm up, and then gets rides at a steady rate.
// The first seconds of those are not timed either.
const (
	steadyRate   = 5000
	warmUpRides  = 150_000
	untimedRides = 5 * steadyRate
	timedRides   = 30 * steadyRate
)

// latency times the predictions of a [steadyFeed].
func (b *bench) latency(ctx context.Context) error {
	contenders, err := b.contenders(ctx, forLatency, false)
	if err != nil {
		return err
	}
	contenders[0] = b.tipstream(ours, "--lake-every=20s") // so that a commit falls within the run
	fleet := synthetic.NewFleet(2, untimedRides+timedRides, firstPickup)
	feed := newSteadyFeed(next(fleet.Next, untimedRides+timedRides, asWhole), steadyRate)
	limit := contenders[len(contenders)-1]
	if _, err := b.latencyOnce(ctx, limit, feed); err != nil { // Kafka's JVM warms up too.
		return err
	}
	runs, err := inTurns(b.rounds, contenders, func(c contender) (delays, error) { return b.latencyOnce(ctx, c, feed) })
	if err != nil {
		return err
	}
	fmt.Printf("%d rides a second, medians of %d\n\n", steadyRate, b.rounds)
	printHeader("contender", "p50, ms", "p99, ms", "p99.9, ms")
	for i, own := range runs {
		fmt.Printf("| %s | %.1f | %.1f | %.1f |\n", contenders[i].name,
			median(own, func(d delays) float64 { return d.p50 }),
			median(own, func(d delays) float64 { return d.p99 }),
			median(own, func(d delays) float64 { return d.p999 }))
	}
	return nil
}

func (b *bench) latencyOnce(ctx context.Context, c contender, feed *steadyFeed) (result delays, err error) {
	rides, err := b.preload(ctx, fmt.Sprint("steady", b.trials), warmUpRides)
	if err != nil {
		return result, err
	}
	t, err := b.begin(ctx, c, rides.topics)
	if err != nil {
		return result, err
	}
	defer func() { err = cmp.Or(err, t.end(ctx)) }()
	if _, err := t.await(ctx, warmUpRides); err != nil {
		return result, err
	}
	limited, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	subjects := []string{t.output.Subject(broker.Predictions)}
	waits, err := feed.run(limited, t.output, subjects, time.Now().Add(time.Second/2))
	if err != nil {
		return result, err
	}
	return percentiles(waits[untimedRides:]), nil
}

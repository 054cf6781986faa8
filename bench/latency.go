package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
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
	// tripLead is how many rides sooner a trip is sent than its fare.
	tripLead = steadyRate / 10
	// linger is the default of Kafka's own producer.
	linger = 5 * time.Millisecond
)

// delays are percentiles, in milliseconds.
type delays struct{ p50, p99, p999 float64 }

// latency measures the time from when a ride's second half is due to be sent until a
// subscriber has its prediction. A producer that falls behind adds to that time.
func (b *bench) latency(ctx context.Context) error {
	contenders, err := b.contenders(ctx, forLatency)
	if err != nil {
		return err
	}
	contenders[0] = b.tipstream(ours, "--lake-every=20s") // so that a commit falls within the run
	feed := newSteadyFeed()
	if _, err := b.latencyOnce(ctx, contenders[len(contenders)-1], feed); err != nil { // Kafka's JVM warms up too.
		return err
	}
	runs, err := inTurns(b.rounds, contenders, func(c contender) (delays, error) { return b.latencyOnce(ctx, c, feed) })
	if err != nil {
		return err
	}
	fmt.Printf("%d rides a second, medians of %d\n\n| contender | p50, ms | p99, ms | p99.9, ms |\n| --- | --- | --- | --- |\n", steadyRate, b.rounds)
	for i, own := range runs {
		fmt.Printf("| %s | %.1f | %.1f | %.1f |\n", contenders[i].name,
			median(own, func(d delays) float64 { return d.p50 }), median(own, func(d delays) float64 { return d.p99 }), median(own, func(d delays) float64 { return d.p999 }))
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
	after, err := t.output.LastSequence(ctx)
	if err != nil {
		return result, err
	}
	limited, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	parts, limited := errgroup.WithContext(limited)
	started := time.Now().Add(time.Second / 2)
	parts.Go(func() error { return feed.send(limited, rides.topics, started) })
	var waits []time.Duration
	parts.Go(func() (err error) { waits, err = feed.receive(limited, t.output, after, started); return err })
	if err := parts.Wait(); err != nil {
		return result, err
	}
	slices.Sort(waits)
	at := func(share float64) float64 { return waits[int(share*float64(len(waits)))].Seconds() * 1000 }
	return delays{at(0.5), at(0.99), at(0.999)}, nil
}

// steadyFeed is rides that are ready to send.
type steadyFeed struct {
	halves [][2]broker.Record
	number map[event.Key]int
}

func newSteadyFeed() *steadyFeed {
	feed := &steadyFeed{number: map[event.Key]int{}}
	for events := range synthetic.Turns(synthetic.Config{Seed: 2, Rides: untimedRides + timedRides, Start: firstPickup}) {
		feed.number[events[0].Trip.Key] = len(feed.halves)
		feed.halves = append(feed.halves, [2]broker.Record{events[0].Record(), events[1].Record()})
	}
	return feed
}

func fareDue(started time.Time, ride int) time.Time {
	return started.Add(time.Duration(ride+tripLead) * time.Second / steadyRate)
}

// send never waits for Kafka's answers, so that they do not set its pace.
func (f *steadyFeed) send(ctx context.Context, topics broker.Config, started time.Time) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(topics.Kafka...), kgo.ProducerLinger(linger), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer producer.Close()
	failure := kgo.AbortingFirstErrPromise(producer)
	for fare := -tripLead; fare < len(f.halves) && ctx.Err() == nil; fare++ {
		time.Sleep(time.Until(fareDue(started, fare)))
		for side, ride := range [2]int{fare + tripLead, fare} {
			if ride >= 0 && ride < len(f.halves) {
				half := f.halves[ride][side]
				producer.Produce(ctx, &kgo.Record{Topic: topics.Topic(half.Side), Key: []byte(half.Medallion), Value: half.JSON}, failure.Promise())
			}
		}
	}
	return failure.Err()
}

// receive returns the delay of each timed ride, once every ride has come.
func (f *steadyFeed) receive(
	ctx context.Context, output *broker.NATS, after uint64, started time.Time,
) (waits []time.Duration, err error) {
	type arrival struct {
		at      time.Time
		message []byte
	}
	arrivals := make([]arrival, 0, len(f.halves))
	for message, err := range output.Read(ctx, broker.Span{Subject: output.Subject(broker.Predictions), After: after, Follow: true}) {
		if err != nil {
			return nil, fmt.Errorf("after %d of %d predictions: %w", len(arrivals), len(f.halves), err)
		}
		if arrivals = append(arrivals, arrival{time.Now(), message.Data}); len(arrivals) == len(f.halves) {
			break
		}
	}
	seen := make([]bool, len(f.halves))
	for _, a := range arrivals {
		key, err := event.ParseKey(event.Fares, a.message)
		ride, sent := f.number[key]
		if err != nil || !sent || seen[ride] {
			return nil, fmt.Errorf("a message is of no ride, or of one that has come before: %s", a.message)
		}
		if seen[ride] = true; ride >= untimedRides {
			waits = append(waits, a.at.Sub(fareDue(started, ride)))
		}
	}
	return waits, nil
}

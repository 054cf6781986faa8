package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// tripLead is how much sooner a trip is sent than its fare.
	tripLead = 100 * time.Millisecond
	// linger is the default of Kafka's own producer.
	linger = 5 * time.Millisecond
)

// steadyFeed is rides that are ready to send at a rate, and to time: from when a ride's second half is due to
// be sent until a subscriber has its prediction. A producer that falls behind adds to that time.
type steadyFeed struct {
	rate   int
	halves [][2]broker.Record
	number map[event.Key]int
}

func newSteadyFeed(rides events, rate int) *steadyFeed {
	feed := &steadyFeed{rate: rate, number: map[event.Key]int{}}
	for ride := range rides {
		feed.number[ride[0].Trip.Key] = len(feed.halves)
		feed.halves = append(feed.halves, [2]broker.Record{ride[0].Record(), ride[1].Record()})
	}
	return feed
}

// ridesIn returns how many rides are sent in a time.
func (f *steadyFeed) ridesIn(span time.Duration) int {
	return int(span * time.Duration(f.rate) / time.Second)
}

func (f *steadyFeed) fareDue(started time.Time, ride int) time.Time {
	return started.Add(tripLead + time.Duration(ride)*time.Second/time.Duration(f.rate))
}

// run sends the rides from a moment on, and returns the delay of each once all have come. Each
// subject must get the predictions of an equal share of them, and no others.
func (f *steadyFeed) run(
	ctx context.Context, output *broker.NATS, subjects []string, started time.Time,
) ([]time.Duration, error) {
	after, err := output.LastSequence(ctx)
	if err != nil {
		return nil, err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return f.send(ctx, output.Config, started) })
	arrivals := make([][]arrival, len(subjects))
	for i, subject := range subjects {
		span := broker.Span{Subject: subject, After: after, Follow: true}
		parts.Go(func() (err error) {
			arrivals[i], err = receive(ctx, output, span, len(f.halves)/len(subjects))
			return err
		})
	}
	if err := parts.Wait(); err != nil {
		return nil, err
	}
	return f.waits(slices.Concat(arrivals...), started)
}

// send never waits for Kafka's answers, so that they do not set its pace.
func (f *steadyFeed) send(ctx context.Context, topics broker.Config, started time.Time) error {
	producer, err := kgo.NewClient(
		kgo.SeedBrokers(topics.Kafka...), kgo.ProducerLinger(linger), kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	if err != nil {
		return err
	}
	defer producer.Close()
	failure := kgo.AbortingFirstErrPromise(producer)
	lead := f.ridesIn(tripLead)
	for fare := -lead; fare < len(f.halves) && ctx.Err() == nil; fare++ {
		time.Sleep(time.Until(f.fareDue(started, fare)))
		for side, ride := range [2]int{fare + lead, fare} {
			if ride >= 0 && ride < len(f.halves) {
				half := f.halves[ride][side]
				record := &kgo.Record{Topic: topics.Topic(half.Side), Key: []byte(half.Medallion), Value: half.JSON}
				producer.Produce(ctx, record, failure.Promise())
			}
		}
	}
	return failure.Err()
}

// arrival is a message that is parsed only after the timing has ended.
type arrival struct {
	at      time.Time
	message []byte
}

func receive(ctx context.Context, output *broker.NATS, span broker.Span, count int) ([]arrival, error) {
	arrivals := make([]arrival, 0, count)
	for message, err := range output.Read(ctx, span) {
		if err != nil {
			return nil, fmt.Errorf("after %d of %d messages on %s: %w", len(arrivals), count, span.Subject, err)
		}
		arrivals = append(arrivals, arrival{time.Now(), message.Data})
		if len(arrivals) == count {
			break
		}
	}
	return arrivals, nil
}

func (f *steadyFeed) waits(arrivals []arrival, started time.Time) ([]time.Duration, error) {
	waits := make([]time.Duration, len(f.halves))
	seen := make([]bool, len(f.halves))
	for _, a := range arrivals {
		key, err := event.ParseKey(event.Fares, a.message)
		ride, sent := f.number[key]
		if err != nil || !sent || seen[ride] {
			return nil, fmt.Errorf("a message is of no ride, or of one that has come before: %s", a.message)
		}
		seen[ride] = true
		waits[ride] = a.at.Sub(f.fareDue(started, ride))
	}
	return waits, nil
}

// delays are percentiles, in milliseconds.
type delays struct{ p50, p99, p999 float64 }

func percentiles(waits []time.Duration) delays {
	sorted := slices.Sorted(slices.Values(waits))
	at := func(share float64) float64 { return sorted[int(share*float64(len(sorted)))].Seconds() * 1000 }
	return delays{at(0.5), at(0.99), at(0.999)}
}

package main

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/stream/broker"
)

// flatOut is the rate of a sender that waits only for Kafka.
const flatOut = 0

// publish sends events at a rate, in rides a second.
func publish(ctx context.Context, topics broker.Config, rides events, rate int) error {
	publisher, err := broker.NewPublisher(ctx, topics)
	if err != nil {
		return err
	}
	defer publisher.Close()
	atOnce, interval := 4000, time.Duration(0)
	if rate != flatOut {
		const batchesASecond = 100
		atOnce = max(rate/batchesASecond, 1)
		interval = time.Duration(atOnce) * time.Second / time.Duration(rate)
	}
	// One batch is on its way while the next is made.
	sender, sending := errgroup.WithContext(ctx)
	sender.SetLimit(1)
	send := func(batch []broker.Record) {
		sender.Go(func() error { return publisher.Publish(sending, batch) })
	}
	var batch []broker.Record
	due, count := time.Now(), 0
	for ride := range rides {
		for _, e := range ride {
			batch = append(batch, e.Record())
		}
		count++
		if count%atOnce != 0 {
			continue
		}
		send(batch)
		batch = make([]broker.Record, 0, len(batch))
		due = due.Add(interval)
		if broker.Pause(sending, time.Until(due)) != nil {
			return cmp.Or(sender.Wait(), ctx.Err())
		}
	}
	send(batch)
	return sender.Wait()
}

package main

import (
	"context"
	"time"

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
		if err := publisher.Publish(ctx, batch); err != nil {
			return err
		}
		batch, due = nil, due.Add(interval)
		if err := broker.Pause(ctx, time.Until(due)); err != nil {
			return err
		}
	}
	return publisher.Publish(ctx, batch)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readTopics visits the records of some topics, in order within each partition. It expects at least so many.
func readTopics(ctx context.Context, c *cluster, topics []string, records int64, visit func(*kgo.Record)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers.Kafka...), kgo.ConsumeTopics(topics...))
	if err != nil {
		return err
	}
	defer client.Close()
	// It reads until nothing more comes, so it would see records that the ledger lacks.
	for {
		patience := 2 * time.Second
		if records > 0 {
			patience = time.Minute
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		fetched := client.PollFetches(waiting)
		if cancel(); fetched.NumRecords() == 0 && errors.Is(waiting.Err(), context.DeadlineExceeded) {
			return ctx.Err()
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		fetched.EachRecord(visit)
		records -= int64(fetched.NumRecords())
	}
}

package main

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// history drains real rides, as "tipstream replay" leaves them in Kafka, and looks up their zones and weather.
func (b *bench) history(ctx context.Context) error {
	topics := b.topics("history")
	topics.Name = "history"
	replay := append(flags(topics), "replay", b.historyFiles)
	if err := command(ctx, b.path("tipstream"), replay...).Run(); err != nil {
		return err
	}
	size, err := countFares(ctx, topics)
	if err != nil {
		return err
	}
	if err := command(ctx, "sync").Run(); err != nil {
		return err
	}
	return b.drainBesideLimit(ctx, &backlog{topics: topics, size: size, messages: size}, "--reference="+b.reference)
}

func countFares(ctx context.Context, topics broker.Config) (fares int, err error) {
	kafka, err := broker.DialKafka(ctx, topics)
	if err != nil {
		return 0, err
	}
	defer kafka.Close()
	ends, err := kafka.Ends(ctx)
	for _, end := range ends {
		if end.Side == event.Fares {
			fares += int(end.Offset)
		}
	}
	return fares, err
}

package stream

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// Patiently repeats a step while it fails for want of a leader, in NATS's cluster or for Kafka's group.
func Patiently(ctx context.Context, step func(context.Context) error) error {
	for started := time.Now(); ; {
		err := step(ctx)
		if !mayPass(err) || time.Since(started) > time.Minute || broker.Pause(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}

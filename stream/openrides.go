package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
)

// lookUpsAtOnce keeps an answer within a message of NATS, and does not hold a task up.
const lookUpsAtOnce = 32

// A running task answers a list of [operators.Address] with a [rideAnswer].
func lookUpSubject(n *broker.NATS, shard int) string {
	return fmt.Sprintf("_tipstream.%s.lookups.%d", n.Name, shard)
}

// answerLookUp is called by the goroutine that owns the pipeline.
func (t *task) answerLookUp(question *nats.Msg) {
	var addresses []operators.Address
	var answer rideAnswer
	err := json.Unmarshal(question.Data, &addresses)
	if err == nil {
		answer.Rides, err = t.pipeline.LookUp(addresses)
	}
	respond(question, answer, err)
}

// LookUpOpen returns those of some rides that await their tips, or may have until a moment ago.
// A shard that has no worker is read from its checkpoint.
func (p *Pipeline) LookUpOpen(ctx context.Context, keys []event.Key, stopped *Checkpoints) ([]event.Prediction, error) {
	status, _, err := p.shards(ctx)
	if err != nil || status.Settled == status.Predictions { // With none open, no checkpoint need be fetched.
		return nil, err
	}
	addresses := make([]operators.Address, len(keys))
	for i := range keys {
		addresses[i] = operators.AddressOf(&keys[i])
	}
	var all []event.Prediction
	for shard := range p.store.Layout.Shards {
		rides, err := p.lookUp(ctx, shard, addresses)
		if errors.Is(err, ErrNoWorker) {
			err = p.withCheckpoint(ctx, shard, stopped, func(pipeline *operators.Pipeline, _ time.Time) (err error) {
				rides, err = pipeline.LookUp(addresses)
				return err
			})
		}
		if err != nil {
			return nil, fmt.Errorf("looking for open rides in shard %d: %w", shard, err)
		}
		all = append(all, rides...)
	}
	return all, nil
}

func (p *Pipeline) lookUp(ctx context.Context, shard int, addresses []operators.Address) ([]event.Prediction, error) {
	var rides []event.Prediction
	for some := range slices.Chunk(addresses, lookUpsAtOnce) {
		question, _ := json.Marshal(some) // Ids and numbers cannot fail.
		answer, err := p.ask(ctx, lookUpSubject(p.NATS, shard), question)
		if err != nil {
			return nil, err
		}
		rides = append(rides, answer.Rides...)
	}
	return rides, nil
}

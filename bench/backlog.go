package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"reflect"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// backlog is generated rides in two topics, and what is needed to check an output against them.
type backlog struct {
	topics broker.Config
	size   int
	digest uint64 // the sum of a hash of each message id
	first  event.Ride
}

var (
	firstPickup = event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC))
	digestSeed  = maphash.MakeSeed()
)

// preload fills the topics of a name, unless it has already.
func (b *bench) preload(ctx context.Context, name string, size int) (*backlog, error) {
	if b.backlogs[name] != nil {
		return b.backlogs[name], nil
	}
	rides := &backlog{topics: b.brokers, size: size}
	rides.topics.TripsTopic, rides.topics.FaresTopic, b.backlogs[name] = name+".trips", name+".fares", rides
	err := publishRides(ctx, rides.topics, size, 8000, 0, func(ride *event.Ride) {
		rides.digest += maphash.String(digestSeed, "p:"+ride.Trip.ID().String())
		rides.first = cmp.Or(rides.first, *ride)
	})
	return rides, cmp.Or(err, command(ctx, "sync").Run())
}

// publishRides sends so many records at a time, with a pause after each batch.
func publishRides(ctx context.Context, config broker.Config, rides, atOnce int, pause time.Duration, see func(*event.Ride)) error {
	publisher, err := broker.NewPublisher(ctx, config)
	if err != nil {
		return err
	}
	defer publisher.Close()
	var batch []broker.Record
	for events := range synthetic.Turns(synthetic.Config{Seed: 1, Rides: rides, Start: firstPickup}) {
		see(events[0].Ride)
		if batch = append(batch, events[0].Record(), events[1].Record()); len(batch) >= atOnce {
			if err := cmp.Or(publisher.Publish(ctx, batch), broker.Pause(ctx, pause)); err != nil {
				return err
			}
			batch = nil
		}
	}
	return publisher.Publish(ctx, batch)
}

// check fails unless the stream, and any lake, has each ride once.
func (t *trial) check(ctx context.Context, c contender, rides *backlog) error {
	var count int
	var digest uint64
	for message, err := range t.output.Read(ctx, broker.Span{HeadersOnly: true}) {
		if err != nil {
			return err
		}
		if id := message.Header.Get(jetstream.MsgIDHeader); id != "" {
			count, digest = count+1, digest+maphash.String(digestSeed, id)
		}
	}
	if count != rides.size || digest != rides.digest && !c.blind {
		return fmt.Errorf("its %d messages are not those of the %d rides", count, rides.size)
	}
	if table, err := lake.Open(filepath.Join(t.dir, "lake"), lake.Latest); err != nil {
		return err
	} else if table.Version >= 0 && table.Rows() != int64(rides.size) {
		return fmt.Errorf("its lake has %d of the %d rides", table.Rows(), rides.size)
	}
	if c.blind {
		return nil
	}
	return t.checkMessage(ctx, rides.first)
}

// checkMessage fails unless a ride's message has our columns and, but for the score, our values.
func (t *trial) checkMessage(ctx context.Context, ride event.Ride) error {
	ours := event.Prediction{ID: ride.Trip.ID(), Ride: ride, Replay: event.BoolOf(false), Settled: event.BoolOf(true)}
	operators.Enrich(&ours, &atlas.Atlas{})
	columns := func(message []byte) (all map[string]any) {
		_ = json.Unmarshal(message, &all) // What is not JSON has none.
		for _, score := range []string{"tip_probability", "predicted_tip", "tip_if_card", "predicted_class", "model", "baseline_tip"} {
			if _, ok := all[score]; ok {
				all[score] = nil
			}
		}
		return all
	}
	want := event.PredictionColumns.AppendJSON(nil, &ours)
	for message, err := range t.output.Read(ctx, broker.Span{Subject: t.output.RideSubject(broker.Predictions, ride.Trip.Medallion)}) {
		if err != nil || reflect.DeepEqual(columns(message.Data), columns(want)) {
			return err
		}
	}
	return fmt.Errorf("it has no message like %s", want)
}

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"reflect"
	"strings"
	"time"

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
	// read names the contenders whose output has been read back.
	read map[string]bool
}

var (
	firstPickup = event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC))
	digestSeed  = maphash.MakeSeed()
)

// realLooking names a backlog whose rides are not marked as synthetic, so that they teach the model.
const realLooking = "real-looking"

// preload fills the topics of a name, unless it has already.
func (b *bench) preload(ctx context.Context, name string, size int) (*backlog, error) {
	if b.backlogs[name] != nil {
		return b.backlogs[name], nil
	}
	rides := &backlog{topics: b.brokers, size: size, read: map[string]bool{}}
	rides.topics.TripsTopic, rides.topics.FaresTopic, b.backlogs[name] = name+".trips", name+".fares", rides
	err := publishRides(ctx, rides.topics, size, 8000, 0, func(ride *event.Ride) {
		if name == realLooking {
			ride.Trip.Medallion = strings.TrimPrefix(ride.Trip.Medallion, event.SyntheticPrefix)
			ride.Fare.Key = ride.Trip.Key
		}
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

// check fails unless the stream, and any lake, has as many rides as the backlog. Reading
// a stream back takes a while, so only a contender's first is checked ride by ride.
func (t *trial) check(ctx context.Context, c contender, rides *backlog) error {
	if end, err := t.progress(ctx); err != nil || end.rides != rides.size {
		return cmp.Or(err, fmt.Errorf("it has %d messages for %d rides", end.rides, rides.size))
	}
	if table, err := lake.Open(filepath.Join(t.dir, "lake"), lake.Latest); err != nil {
		return err
	} else if c.lake && table.Rows() != int64(rides.size) {
		return fmt.Errorf("its lake has %d of the %d rides", table.Rows(), rides.size)
	}
	if c.blind || rides.read[c.name] {
		return nil
	}
	rides.read[c.name] = true
	var digest uint64
	for message, err := range t.output.Read(ctx, broker.Span{HeadersOnly: true}) {
		if err != nil {
			return err
		}
		if id := message.ID(); id != "" {
			digest += maphash.String(digestSeed, id)
		}
	}
	if digest != rides.digest {
		return errors.New("its messages' ids are not those of the rides")
	}
	return t.checkMessage(ctx, rides.first)
}

// checkMessage fails unless a ride's message has our columns and, but for the score, our values.
func (t *trial) checkMessage(ctx context.Context, ride event.Ride) error {
	ours := event.Prediction{ID: ride.Trip.ID(), Ride: ride, Replay: event.BoolOf(false), Settled: event.BoolOf(true)}
	ours.Revision = event.IntOf(0)
	operators.Enrich(&ours, &atlas.Atlas{})
	columns := func(message []byte) (all map[string]any) {
		_ = json.Unmarshal(message, &all) // What is not JSON has none.
		for _, score := range event.ScoreColumns {
			if _, ok := all[score.Name]; ok {
				all[score.Name] = nil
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

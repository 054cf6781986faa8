// Command passthrough is the limit that the brokers set. It fetches both topics
// and, for each fare, publishes a message of a prediction's size under a
// prediction's subject and id. It parses, joins and stores nothing.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

func main() {
	var config broker.Config
	kafka := flag.String("kafka", broker.DefaultKafka, "Kafka's address")
	flag.StringVar(&config.NATS, "nats", broker.DefaultNATS, "NATS's URL")
	flag.StringVar(&config.Name, "name", "", "the name of the output")
	flag.StringVar(&config.TripsTopic, "trips-topic", "", "the topic of trips")
	flag.StringVar(&config.FaresTopic, "fares-topic", "", "the topic of fares")
	size := flag.Int("size", 1000, "the bytes in a message")
	flag.Parse()
	config.Kafka = []string{*kafka}
	log.Fatal(run(context.Background(), config, *size))
}

func run(ctx context.Context, config broker.Config, size int) error {
	kafka, err := broker.DialKafka(ctx, config)
	if err != nil {
		return err
	}
	output, err := broker.DialNATS(ctx, config)
	if err != nil {
		return err
	}
	if err := output.EnsureStream(ctx); err != nil {
		return err
	}
	starts, err := kafka.Starts(ctx)
	if err != nil {
		return err
	}
	lanes, ctx := errgroup.WithContext(ctx)
	for _, start := range starts {
		lanes.Go(func() error { return pass(ctx, kafka, output, start, size) })
	}
	return lanes.Wait()
}

// pass publishes as tipstream does, with two fetches of each lane unacknowledged.
func pass(ctx context.Context, kafka *broker.Kafka, output *broker.NATS, at event.Position, size int) error {
	sender, err := output.NewSender()
	if err != nil {
		return err
	}
	padding := bytes.Repeat([]byte(" "), size)
	message := &nats.Msg{Header: nats.Header{jetstream.MsgIDHeader: {""}}}
	for earlier := sender.Begin(0); ; {
		found, err := kafka.Fetch(ctx, at, 256<<10, 500*time.Millisecond)
		if err != nil {
			return err
		}
		if at.Offset = found.Next; at.Side == event.Trips {
			continue
		}
		batch := sender.Begin(len(found.Records))
		for _, record := range found.Records {
			message.Subject = kafka.RideSubject(broker.Predictions, string(record.Key))
			message.Header[jetstream.MsgIDHeader][0] = fmt.Sprintf("p:%08x%024x", at.Partition, record.Offset)
			message.Data = append(append(message.Data[:0], record.Value...), padding[min(size, len(record.Value)):]...)
			if err := batch.Send(message); err != nil {
				return err
			}
		}
		if _, err := earlier.Wait(ctx); err != nil {
			return err
		}
		earlier = batch
	}
}

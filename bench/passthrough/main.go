// Command passthrough is the limit that the brokers set. It fetches both topics
// and, for each fare, publishes a message of a prediction's size under a
// prediction's subject and headers, with tipstream's own writer. It parses, joins and stores nothing.
package main

import (
	"bytes"
	"context"
	"flag"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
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
	stream := outlog.Log{NATS: output}
	if _, err := stream.Ensure(ctx); err != nil {
		return err
	}
	starts, err := kafka.Starts(ctx)
	if err != nil {
		return err
	}
	lanes, ctx := errgroup.WithContext(ctx)
	for _, start := range starts {
		lanes.Go(func() error { return pass(ctx, kafka, stream, start, size) })
	}
	return lanes.Wait()
}

// pass publishes as tipstream does, with two fetches of each lane unacknowledged.
func pass(ctx context.Context, kafka *broker.Kafka, stream outlog.Log, at event.Position, size int) error {
	writer, err := stream.Fence(ctx, 2*int(at.Partition)+int(at.Side), 0, "passthrough")
	if err != nil {
		return err
	}
	message, padding := &nats.Msg{}, bytes.Repeat([]byte(" "), size)
	origin := broker.Origin{Receipt: event.Receipt{Kind: event.Predicted, Outcome: event.TipKnown}}
	origin.SetIn(message) // The server looks at no header of ours, so one id does for all.
	var earlier *outlog.Batch
	for {
		found, err := kafka.Fetch(ctx, at, 256<<10, 500*time.Millisecond)
		if err != nil {
			return err
		}
		at.Offset = found.Next
		if at.Side == event.Trips {
			recycle(found)
			continue
		}
		batch, err := writer.Write(ctx, len(found.Records), func(i int) *nats.Msg {
			record := found.Records[i]
			message.Subject = kafka.RideSubject(broker.Predictions, medallionOf(record))
			message.Data = append(message.Data[:0], record.Value...)
			message.Data = append(message.Data, padding[min(size, len(record.Value)):]...)
			return message
		})
		recycle(found)
		if err == nil && earlier != nil {
			_, err = earlier.Wait(ctx)
		}
		if err != nil {
			return err
		}
		earlier = batch
	}
}

// medallionOf gives a ride with a made-up key none, as tipstream does. A subject for each would slow the server.
func medallionOf(record *kgo.Record) string {
	if bytes.HasPrefix(record.Key, []byte(event.MadeUpPrefix)) {
		return ""
	}
	return string(record.Key)
}

// recycle reuses a fetch's memory as tipstream does. Otherwise the limit would do work that tipstream does not.
func recycle(found broker.Fetched) {
	for _, record := range found.Records {
		record.Recycle()
	}
	found.Bytes.Recycle()
}

package broker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

// A fare goes out when the meter stops, and its tip when that is known.
func ExamplePublisher() {
	ctx := context.Background()
	config, stop := startPipeline() // Against "tipstream run", use broker.Config{}.
	defer stop()

	publisher, err := broker.NewPublisher(ctx, config)
	check(err)
	defer publisher.Close()

	key := event.Key{Medallion: "7A21", HackLicense: "D1", Pickup: event.At(time.Now())}
	fare := event.Fare{Key: key, Amount: event.Dollars(15.60)}
	check(publisher.PublishTrips(ctx, event.Trip{Key: key, Miles: event.FloatOf(2.4)}))
	check(publisher.PublishFares(ctx, fare))

	tip := event.Fare{Key: key, Payment: event.Card, Tip: event.Dollars(3)}
	check(publisher.PublishFares(ctx, tip))

	fmt.Println(publisher.PublishFares(ctx, event.Fare{Key: key}))
	// Output: fare 1 of 1: fare_amount is missing; the record has "medallion, hack_license, pickup_datetime"
}

func ExampleSubscriber() {
	ctx := context.Background()
	config, stop := startPipeline() // Against "tipstream run", use broker.Config{}.
	defer stop()
	publishRide(config, "7A21")

	subscriber, err := broker.NewSubscriber(ctx, config)
	check(err)
	defer subscriber.Close()

	for prediction, err := range subscriber.Predictions(ctx, broker.Subscription{Medallion: "7A21"}) {
		check(err)
		fmt.Println(prediction.Trip.Medallion, prediction.Fare.Amount, prediction.PredictedClass.Value)
		break
	}
	// Output: 7A21 15.60 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// startPipeline does what "tipstream run" does, on free ports.
func startPipeline() (config broker.Config, stop func()) {
	dir, err := os.MkdirTemp("", "tipstream-example-")
	check(err)
	brokers, err := embedded.Start(embedded.Config{Dir: dir, KafkaListen: embedded.FreePort, NATSListen: embedded.FreePort})
	check(err)
	settings := stream.Defaults()
	settings.Brokers = broker.Config{Kafka: []string{brokers.Kafka}, NATS: brokers.NATS}
	ctx, cancel := context.WithCancel(context.Background())
	worker, err := stream.NewWorker(ctx, settings)
	check(err)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	return settings.Brokers, func() {
		cancel()
		check(<-stopped)
		worker.Close()
		brokers.Close()
		check(os.RemoveAll(dir))
	}
}

func publishRide(config broker.Config, medallion string) {
	ctx := context.Background()
	publisher, err := broker.NewPublisher(ctx, config)
	check(err)
	defer publisher.Close()
	key := event.Key{Medallion: medallion, HackLicense: "D1", Pickup: event.At(time.Now())}
	check(publisher.PublishTrips(ctx, event.Trip{Key: key}))
	check(publisher.PublishFares(ctx, event.Fare{Key: key, Amount: event.Dollars(15.60)}))
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

// clientBrokers returns the brokers for a command that starts none: those named,
// or those running on --data, or the default addresses.
func (a *app) clientBrokers() (broker.Config, error) {
	if !a.flags.Changed("data") {
		return a.brokers, nil
	}
	running, ok := embedded.Running(a.data)
	if !ok && len(a.brokers.Kafka) == 0 && a.brokers.NATS == "" {
		return a.brokers, fmt.Errorf("nothing is running in the folder %s: start \"tipstream run\" there, or check --data", a.data)
	}
	return a.brokersWith(running), nil
}

// brokersWith uses embedded brokers in place of those that were not named.
func (a *app) brokersWith(addresses embedded.Addresses) broker.Config {
	config := a.brokers
	if len(config.Kafka) == 0 && addresses.Kafka != "" {
		config.Kafka = []string{addresses.Kafka}
	}
	config.NATS = cmp.Or(config.NATS, addresses.NATS)
	return config
}

// embeddedConfig has the embedded brokers require the logins that the flags give.
func (a *app) embeddedConfig() embedded.Config {
	return embedded.Config{Dir: a.data, KafkaLogin: a.brokers.KafkaSecurity, NATSLogin: a.brokers.NATSSecurity}
}

// needs says which brokers a command needs.
type needs int

const (
	bothBrokers needs = iota
	kafkaEnds         // NATS, and the ends of the topics, which a stopped Kafka has in its folder
	natsOnly
	anyNATS // even a new one under --data
)

// withBrokers finds the named brokers, or else those under --data, which it starts
// if they are stopped. With neither flag, any on the usual ports come first.
func (a *app) withBrokers(needs needs, use func(broker.Config) error) error {
	if a.brokers.NATS != "" {
		if (needs == bothBrokers || needs == kafkaEnds) && len(a.brokers.Kafka) == 0 && embedded.HasKafka(a.data) {
			return a.withEmbedded(needs, use)
		}
		config, _ := a.clientBrokers() // It fails only if no broker is named.
		return use(config)
	}
	usable := embedded.Exists(a.data) || needs == anyNATS
	if !a.flags.Changed("data") {
		if err := use(a.brokers); !errors.Is(err, broker.ErrUnreachable) || !usable {
			return err
		}
	}
	if !usable {
		return fmt.Errorf("nothing has run in the folder %s: check --data", a.data)
	}
	return a.withEmbedded(needs, use)
}

// withFolderFirst is like withBrokers, but prefers the brokers under --data to whatever is on the usual ports.
func (a *app) withFolderFirst(needs needs, use func(broker.Config) error) error {
	if a.brokers.NATS == "" && embedded.HasNATS(a.data) {
		return a.withEmbedded(needs, use)
	}
	return a.withBrokers(needs, use)
}

// withEmbedded uses the brokers under --data for those that are not named, and starts them if they are stopped.
func (a *app) withEmbedded(needs needs, use func(broker.Config) error) error {
	if running, ok := embedded.Running(a.data); ok {
		return a.useEmbedded(running, use)
	}
	own := a.embeddedConfig()
	if a.brokers.NATS == "" {
		own.NATSListen = embedded.FreePort
	}
	if needs == bothBrokers && len(a.brokers.Kafka) == 0 {
		own.KafkaListen = embedded.FreePort
	}
	limitHeapGrowth(embeddedHeapGrowth)
	brokers, err := embedded.Start(own)
	if err != nil {
		return err
	}
	defer brokers.Close()
	return a.useEmbedded(brokers.Addresses, use)
}

func (a *app) useEmbedded(running embedded.Addresses, use func(broker.Config) error) error {
	config := a.brokersWith(running)
	a.kafkaIsStopped = len(config.Kafka) == 0 && embedded.HasKafka(a.data)
	return use(config)
}

// withPipeline opens the pipeline on the brokers that withBrokers finds.
func (a *app) withPipeline(ctx context.Context, needs needs, use func(*stream.Pipeline) error) error {
	return a.withBrokers(needs, func(config broker.Config) error {
		pipeline, err := stream.Open(ctx, config)
		if err != nil {
			return err
		}
		defer pipeline.Close()
		if a.kafkaIsStopped {
			pipeline.StoredEnds = func(topic string) (map[int32]int64, error) { return embedded.StableEnds(a.data, topic) }
		}
		return use(pipeline)
	})
}

// Package target turns the addresses that users give into sinks.
package target

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
	"github.com/tipstream/tipstream/stream/sink/kafka"
	"github.com/tipstream/tipstream/stream/sink/postgres"
)

var errUnknown = errors.New("a sink is kafka:TOPIC or postgres://USER:PASSWORD@HOST/DATABASE")

// Parse returns a pipeline's sinks, in the order of their addresses. It connects to nothing.
// An error names a sink by its place in the list, since its address may have a password.
func Parse(addresses []string, pipeline broker.Config, log *slog.Logger) ([]sink.Target, error) {
	pipeline, err := pipeline.Resolve()
	if err != nil {
		return nil, err
	}
	var targets []sink.Target
	for i, address := range addresses {
		target, err := parse(address, pipeline, log)
		if err != nil {
			return nil, fmt.Errorf("sink %d: %w", i+1, err)
		}
		if slices.ContainsFunc(targets, func(other sink.Target) bool { return other.Name == target.Name }) {
			return nil, fmt.Errorf("the sink %s is given twice", target.Name)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func parse(address string, pipeline broker.Config, log *slog.Logger) (sink.Target, error) {
	switch {
	case kafka.IsAddress(address):
		topic, err := kafka.Parse(address)
		if err != nil {
			return sink.Target{}, err
		}
		if slices.Contains(pipeline.Topics(), topic.Name) {
			return sink.Target{}, fmt.Errorf("the pipeline reads the topic %s, so name another for its output", topic.Name)
		}
		open := func(k *broker.Kafka) sink.Sink { return topic.Open(k.Config, log) }
		return sink.Target{Name: topic.String(), Every: kafka.Every, Open: open}, nil
	case postgres.IsAddress(address):
		table, err := postgres.Parse(address, pipeline.Name)
		if err != nil {
			return sink.Target{}, err
		}
		open := func(*broker.Kafka) sink.Sink { return table.Open(log) }
		return sink.Target{Name: table.String(), Every: postgres.Every, Open: open}, nil
	}
	return sink.Target{}, errUnknown
}

// Topics returns the Kafka topics among some sinks.
func Topics(targets []sink.Target) (topics []string) {
	for _, target := range targets {
		if topic, err := kafka.Parse(target.Name); err == nil && kafka.IsAddress(target.Name) {
			topics = append(topics, topic.Name)
		}
	}
	return topics
}

// CheckSyntax finds the mistakes in an address that do not depend on the pipeline or on this machine's files.
func CheckSyntax(address string) error {
	switch {
	case kafka.IsAddress(address):
		_, err := kafka.Parse(address)
		return err
	case postgres.IsAddress(address):
		return postgres.CheckSyntax(address)
	}
	return errUnknown
}

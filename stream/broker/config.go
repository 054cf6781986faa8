// Package broker connects to tipstream's brokers. A program that sends rides
// needs only a [Publisher], and one that receives predictions only a
// [Subscriber]; the rest serves the processor.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// The defaults of a [Config]: the addresses are those of the embedded brokers.
const (
	DefaultName  = "taxi"
	DefaultKafka = "127.0.0.1:9092"
	DefaultNATS  = "nats://127.0.0.1:4222"
)

// ErrUnreachable means that a broker did not answer.
var ErrUnreachable = errors.New("cannot reach")

// Config names a pipeline and its brokers. The zero value reaches the pipeline
// that "tipstream run" starts on this machine.
type Config struct {
	// Name prefixes topics, subjects, the consumer group and stored state, so
	// that pipelines can share brokers. The default is "taxi".
	Name string
	// Kafka lists bootstrap brokers as host:port. The default is 127.0.0.1:9092.
	Kafka []string
	// NATS is a server's URL, or several between commas. The default is
	// nats://127.0.0.1:4222.
	NATS string
	// NATSDomain names the JetStream domain, if it is not that of the server, as behind a leaf node.
	NATSDomain string
	// TripsTopic and FaresTopic default to <Name>.trips and <Name>.fares. They may name one topic of whole rides.
	TripsTopic, FaresTopic string
	// Partitions is the number of partitions of topics that have to be made. The
	// default is that of the other topic if it exists, or else 4.
	Partitions int
	// NATSReplicas is the number of copies of streams that have to be made. The
	// default is 3 in a cluster, or else 1.
	NATSReplicas int
	// KafkaReplicas is the same for topics. The default is the broker's.
	KafkaReplicas int
	// ExistingTopics waits for the topics, instead of making them.
	ExistingTopics bool
	// KafkaTimeouts defaults to those for Event Hubs if Kafka's address is one of Azure's.
	KafkaTimeouts Timeouts

	KafkaSecurity KafkaSecurity
	NATSSecurity  NATSSecurity
}

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	validTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

// Resolve fills in the defaults and checks the names.
func (c Config) Resolve() (Config, error) {
	c.Name, c.NATS = cmp.Or(c.Name, DefaultName), cmp.Or(c.NATS, DefaultNATS)
	c.TripsTopic, c.FaresTopic = cmp.Or(c.TripsTopic, c.Name+".trips"), cmp.Or(c.FaresTopic, c.Name+".fares")
	if len(c.Kafka) == 0 {
		c.Kafka = []string{DefaultKafka}
	}
	if !validName.MatchString(c.Name) {
		return c, fmt.Errorf("the pipeline's name %q must be up to 64 letters, digits, - and _", c.Name)
	}
	for _, side := range event.Sides {
		if !validTopic.MatchString(c.Topic(side)) {
			return c, fmt.Errorf("the topic %q must be up to 249 letters, digits, dots, - and _", c.Topic(side))
		}
	}
	return c, nil
}

// Topic returns the topic of one side.
func (c Config) Topic(side event.Side) string { return [2]string{c.TripsTopic, c.FaresTopic}[side] }

// OneTopic reports whether trips and fares share a topic of whole rides.
func (c Config) OneTopic() bool { return c.TripsTopic == c.FaresTopic }

// Topics returns each topic once.
func (c Config) Topics() []string { return slices.Compact([]string{c.TripsTopic, c.FaresTopic}) }

// sidesOf returns the sides that read a topic.
func (c Config) sidesOf(topic string) []event.Side {
	return slices.DeleteFunc(slices.Clone(event.Sides[:]), func(side event.Side) bool { return c.Topic(side) != topic })
}

// ownSides returns one side for each topic.
func (c Config) ownSides() []event.Side { return event.Sides[:len(c.Topics())] }

// Stream returns the name of the JetStream stream that holds the output.
func (c Config) Stream() string { return strings.ToUpper(c.Name) }

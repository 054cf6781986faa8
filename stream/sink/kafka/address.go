package kafka

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tipstream/tipstream/stream/broker"
)

const scheme = "kafka:"

// Topic is where a sink writes, and what it sends besides predictions.
type Topic struct {
	Name             string
	Settled, Revised bool
}

// IsAddress reports whether an address is meant for Kafka.
func IsAddress(address string) bool { return strings.HasPrefix(address, scheme) }

// Parse reads an address like kafka:TOPIC or kafka:TOPIC?with=settled,revised. Its errors do not
// repeat the address, in which a user may have put a password.
func Parse(address string) (Topic, error) {
	name, options, hasOptions := strings.Cut(strings.TrimPrefix(address, scheme), "?")
	if strings.HasPrefix(name, "//") {
		return Topic{}, errors.New("write kafka:TOPIC, with no host: the topic is in the pipeline's own Kafka")
	}
	if err := broker.CheckTopic(name); err != nil {
		return Topic{}, fmt.Errorf("write kafka:TOPIC: %w", err)
	}
	topic := Topic{Name: name}
	if !hasOptions {
		return topic, nil
	}
	feeds, isWith := strings.CutPrefix(options, "with=")
	for feed := range strings.SplitSeq(feeds, ",") {
		switch {
		case isWith && feed == string(broker.Settled):
			topic.Settled = true
		case isWith && feed == string(broker.Revised):
			topic.Revised = true
		default:
			return Topic{}, errors.New("after the topic may come ?with=settled, ?with=revised or ?with=settled,revised")
		}
	}
	return topic, nil
}

// String returns the topic's address, without what is sent there.
func (t Topic) String() string { return scheme + t.Name }

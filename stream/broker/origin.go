package broker

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
)

const (
	// IDHeader holds [event.Receipt.MessageID]. Unlike Nats-Msg-Id, the server does not remember it.
	IDHeader = "Tipstream-Id"
	// originHeader holds "<shard> <verdict>", then " <replay>" if there was one.
	originHeader = "Tipstream-Origin"
)

// Origin says which task published a message, and what it had decided.
type Origin struct {
	Shard   int
	Receipt event.Receipt
	Replay  event.ReplayID
}

// SetIn makes a message's headers carry the origin. It reuses those that it set before.
func (o *Origin) SetIn(message *nats.Msg) {
	origin := strconv.AppendInt(make([]byte, 0, 64), int64(o.Shard), 10)
	origin = append(append(origin, ' '), o.Receipt.Verdict()...)
	if o.Replay != 0 {
		origin = append(append(origin, ' '), o.Replay.String()...)
	}
	if message.Header == nil {
		message.Header = nats.Header{IDHeader: {""}, originHeader: {""}}
	}
	message.Header[IDHeader][0], message.Header[originHeader][0] = o.Receipt.MessageID(), string(origin)
}

// ID returns the id of a message. A stream may still hold some from format 1, which used Nats-Msg-Id.
func (m *Message) ID() string {
	return cmp.Or(m.Header.Get(IDHeader), m.Header.Get(jetstream.MsgIDHeader))
}

// Origin reads a message's headers. It is not ok if no task published it.
func (m *Message) Origin() (origin Origin, ok bool) {
	words := strings.Fields(m.Header.Get(originHeader))
	if len(words) < 2 {
		return origin, false
	}
	var err error
	if origin.Shard, err = strconv.Atoi(words[0]); err != nil {
		return origin, false
	}
	if len(words) > 2 && origin.Replay.UnmarshalText([]byte(words[2])) != nil {
		return origin, false
	}
	origin.Receipt, err = event.ParseReceipt(m.ID(), words[1])
	return origin, err == nil
}

package stream

import (
	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// encoder turns a shard's outputs into messages.
type encoder struct {
	names broker.Config
	shard int
	// omitNulls leaves out the null fields of rides.
	omitNulls bool
	// maxPayload is the server's limit on a message, with its headers.
	maxPayload int

	message nats.Msg // reused for each output
}

// feeds holds the feed of each kind of output that is a ride.
var feeds = [...]broker.Feed{
	event.Predicted: broker.Predictions, event.Settled: broker.Settled, event.Revised: broker.Revised,
}

// encode returns a message that is valid until the next call.
func (e *encoder) encode(all *messages, i int) *nats.Msg {
	if i >= len(all.outputs) {
		return &nats.Msg{Subject: e.names.Subject(broker.Hourly), Data: all.hourly[i-len(all.outputs)]}
	}
	out, message := &all.outputs[i], &e.message
	origin := broker.Origin{Shard: e.shard, Receipt: out.Receipt, Replay: out.Replay}
	origin.SetIn(message)
	if out.Kind == event.Rejected {
		out.Reject.Topic = e.names.Topic(out.At.Side)
		message.Subject, message.Data = e.names.Subject(broker.Rejects), e.fittingJSON(&out.Reject)
		return message
	}
	message.Subject = e.names.RideSubject(feeds[out.Kind], out.Ride.Trip.Medallion)
	if e.omitNulls {
		message.Data = out.Ride.AppendSparseJSON(message.Data[:0])
	} else {
		message.Data = out.Ride.AppendJSON(message.Data[:0])
	}
	return message
}

// fittingJSON cuts the copy of a rejected record until the server will take the message.
func (e *encoder) fittingJSON(reject *event.Reject) []byte {
	const headers = 1 << 10
	for {
		data := reject.JSON()
		record := append([]byte(reject.Record), reject.RecordBase64...) // One of the two is empty.
		if len(data)+headers <= e.maxPayload || len(record) == 0 {
			return data
		}
		reject.SetRecord(record[:len(record)/2])
		reject.Truncated = true
	}
}

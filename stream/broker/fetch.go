package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
)

// ErrOutOfRange means that a partition does not hold the offset asked for.
var ErrOutOfRange = errors.New("offset out of range")

const (
	// unpackedPerFetchedByte leaves whole a fetch of rides that compress as rides usually do.
	unpackedPerFetchedByte = 16
	// decodedPerAnsweredByte leaves whole an uncompressed batch, which Kafka sends even if it is over maxBytes.
	decodedPerAnsweredByte = 3
)

// Fetched is the committed records that one fetch found.
type Fetched struct {
	Records []*kgo.Record
	Bytes   FetchedBytes
	// Next is the offset to fetch next, past any aborted records and markers.
	Next int64
	// StableEnd is where the first open transaction starts, or else End.
	StableEnd, End int64
}

// Fetch reads about maxBytes from a position. If nothing is there, it waits
// that long for a record, and returns as soon as one comes.
//
// However well they were compressed, the records take at most 16 times maxBytes of memory, or 3 times
// what Kafka sent, and one record more. A batch that holds more comes in pieces, one for each call.
// What cannot be split gives [ErrBatchTooLarge].
//
// The request travels on kafka-go's connections, but its bytes are decoded by
// franz-go. The decoder of kafka-go returns aborted records, reports the
// producer's time where the broker's was asked for, and steps over a corrupt
// batch in silence.
func (k *Kafka) Fetch(ctx context.Context, from event.Position, maxBytes int, wait time.Duration) (Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+k.timeouts.request)
	defer cancel()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = from.Partition, from.Offset, int32(maxBytes)
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.IsolationLevel = int32(wait.Milliseconds()), 1, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: k.Topic(from.Side), Partitions: []kmsg.FetchRequestTopicPartition{partition}}}

	exchange := &fetchExchange{request: request}
	if _, err := k.transport.RoundTrip(ctx, k.client.Addr, exchange); err != nil {
		return Fetched{}, err
	}
	if err := kerr.ErrorForCode(exchange.response.ErrorCode); err != nil {
		return Fetched{}, err
	}
	if len(exchange.response.Topics) == 0 || len(exchange.response.Topics[0].Partitions) == 0 {
		return Fetched{}, errors.New("the broker's answer names no partition")
	}
	answer := &exchange.response.Topics[0].Partitions[0]
	budget := max(unpackedPerFetchedByte*maxBytes, decodedPerAnsweredByte*len(answer.RecordBatches))
	fetched, err := unpack(answer, from.Offset, budget)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange):
		return Fetched{}, ErrOutOfRange
	case errors.Is(err, ErrBatchTooLarge):
		const remedy = "have its producer send smaller batches and records, " +
			"and delete the partition's records up to the end of this batch"
		place := fmt.Sprintf("%s partition %d offset %d", k.Topic(from.Side), from.Partition, from.Offset)
		return Fetched{}, fmt.Errorf("%s: %w: %s", place, err, remedy)
	}
	if fetched.Bytes.bytes == nil {
		fetched.Bytes.bytes = exchange.body
	} else {
		fetchedBytes.Put(exchange.body) // The records lie in what it was unpacked to.
	}
	return fetched, err
}

// fetchExchange is a kafka-go message that writes and reads its own bytes.
type fetchExchange struct {
	request  *kmsg.FetchRequest
	response kmsg.FetchResponse
	body     []byte // of the response
}

func (*fetchExchange) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // kafka-go's spelling

func (e *fetchExchange) Broker(cluster protocol.Cluster) (protocol.Broker, error) {
	topic := &e.request.Topics[0]
	route := fetch.Request{Topics: []fetch.RequestTopic{{Topic: topic.Topic, Partitions: []fetch.RequestPartition{{Partition: topic.Partitions[0].Partition}}}}}
	return route.Broker(cluster)
}

func (e *fetchExchange) Required(versions map[protocol.ApiKey]int16) bool {
	// From version 12 on, the response's header has another shape.
	e.request.Version = min(versions[protocol.Fetch], 11)
	e.response.Version = e.request.Version
	return true
}

func (e *fetchExchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("tipstream")).AppendRequest(nil, e.request, 0)); err != nil {
		return nil, err
	}
	var header [8]byte // the size of the rest, then the correlation id
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	size := int32(binary.BigEndian.Uint32(header[:])) - 4
	if size < 0 {
		return nil, fmt.Errorf("the broker announced an answer of %d bytes", size)
	}
	e.body = fetchedBytes.Get(int(size))
	if _, err := io.ReadFull(conn, e.body); err != nil {
		return nil, err
	}
	return e, e.response.ReadFrom(e.body)
}

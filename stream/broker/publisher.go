package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tipstream/tipstream/event"
)

// MaxPublishBytes bounds one record, to fit Kafka's default message size.
const MaxPublishBytes = 1_000_000

// Publisher sends trips and fares to Kafka, keyed by medallion. Its methods
// return once every replica has their records, so give each call all that is at
// hand. It is safe for concurrent use.
type Publisher struct {
	kafka  *Kafka
	writer *kafka.Writer
}

// NewPublisher connects to Kafka, and makes the topics if they do not exist.
func NewPublisher(ctx context.Context, config Config) (*Publisher, error) {
	k, err := DialKafka(ctx, config)
	if err != nil {
		return nil, err
	}
	publisher, err := k.Publisher(ctx)
	if err != nil {
		k.Close()
	}
	return publisher, err
}

// Publisher returns a publisher that uses the connection, and makes the topics if they do not exist.
func (k *Kafka) Publisher(ctx context.Context) (*Publisher, error) {
	if _, err := k.EnsureTopics(ctx); err != nil {
		return nil, err
	}
	return &Publisher{k, &kafka.Writer{
		Addr:         k.client.Addr,
		Transport:    k.transport,
		Balancer:     kafka.Murmur2Balancer{},
		RequiredAcks: kafka.RequireAll,
		BatchSize:    10_000,
		BatchBytes:   MaxPublishBytes + 1024,
		BatchTimeout: time.Millisecond, // A call's records are batched before this starts.
	}}, nil
}

// Close releases the connection.
func (p *Publisher) Close() error {
	defer p.kafka.Close()
	return p.writer.Close()
}

// PublishTrips sends trips. If one is malformed, it sends none.
func (p *Publisher) PublishTrips(ctx context.Context, trips ...event.Trip) error {
	return publishAll(ctx, p, event.Trips, event.TripColumns, trips)
}

// PublishFares sends fares. If one is malformed, it sends none. To settle a
// ride, send its fare again with the tip.
func (p *Publisher) PublishFares(ctx context.Context, fares ...event.Fare) error {
	return publishAll(ctx, p, event.Fares, event.FareColumns, fares)
}

func publishAll[T any](ctx context.Context, p *Publisher, side event.Side, columns event.Columns[T], halves []T) error {
	records := make([]Record, len(halves))
	for i := range halves {
		var err error
		if records[i], err = NewRecord(side, columns.AppendSparseJSON(nil, &halves[i])); err != nil {
			return fmt.Errorf("%s %d of %d: %w", side.Half(), i+1, len(halves), err)
		}
	}
	return p.Publish(ctx, records)
}

// Record is a trip or a fare that is JSON already.
type Record struct {
	Side      event.Side
	Medallion string
	JSON      []byte
	// Row is set by replays.
	Row ReplayRow
}

// NewRecord checks JSON as the processor will.
func NewRecord(side event.Side, json []byte) (Record, error) {
	if len(json) > MaxPublishBytes {
		return Record{}, fmt.Errorf("record is over the limit of %d bytes", MaxPublishBytes)
	}
	key, err := event.ParseKey(side, json)
	return Record{Side: side, Medallion: key.Medallion, JSON: json}, err
}

// Publish sends records as they are, in order within each partition.
func (p *Publisher) Publish(ctx context.Context, records []Record) error {
	messages := make([]kafka.Message, len(records))
	for i, r := range records {
		messages[i] = kafka.Message{Topic: p.kafka.Topic(r.Side), Key: []byte(r.Medallion), Value: r.JSON}
		if r.Row.Replay != 0 {
			messages[i].Headers = []kafka.Header{{Key: replayHeader, Value: r.Row.encode()}}
		}
	}
	for {
		err := p.writer.WriteMessages(ctx, messages...)
		causes, ok := errors.AsType[kafka.WriteErrors](err)
		if !ok {
			return err
		}
		// A broker whose disk is full has stored nothing, and may have room later.
		var refused []kafka.Message
		for i, cause := range causes {
			if errors.Is(cause, kafka.KafkaStorageError) {
				refused = append(refused, messages[i])
			} else if cause != nil {
				return fmt.Errorf("%d of %d records did not reach Kafka: %w", causes.Count(), len(records), cause)
			}
		}
		messages = refused
	}
}

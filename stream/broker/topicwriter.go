package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
)

// TopicWriter writes to a topic that is not one of the pipeline's inputs, such as a sink's.
// Several goroutines may use it, one for each partition.
type TopicWriter struct {
	kafka    *Kafka
	requests chan struct{} // a semaphore
}

// KeyedRecord is what a [TopicWriter] writes.
type KeyedRecord struct {
	Key, Value []byte
	Headers    []kafka.Header
}

// CheckTopic refuses a name that Kafka would.
func CheckTopic(topic string) error {
	if !validTopic.MatchString(topic) || topic == "." || topic == ".." {
		return errors.New("a topic's name is up to 249 letters, digits, dots, - and _")
	}
	return nil
}

// DialTopic connects to a pipeline's Kafka, with its security. The topic need not exist.
func DialTopic(ctx context.Context, config Config, topic string) (*TopicWriter, error) {
	config.TripsTopic, config.FaresTopic = topic, topic // A connection follows the leaders of its own topics only.
	k, err := DialKafka(ctx, config)
	if err != nil {
		return nil, err
	}
	return &TopicWriter{k, make(chan struct{}, maxRequests)}, nil
}

// Close releases the connection.
func (w *TopicWriter) Close() { w.kafka.Close() }

// Partitions returns the topic's size as it was a moment ago, or 0 if it does not exist. It costs no request.
func (w *TopicWriter) Partitions(ctx context.Context) (int, error) {
	counts, err := w.kafka.PartitionCounts(ctx)
	return counts[0], err
}

// Write sends records in order, and returns how many of them, from the first on, all replicas in sync have.
// It does not try again. After an error, Kafka may have stored more than it acknowledged.
func (w *TopicWriter) Write(ctx context.Context, partition int, records []KeyedRecord) (written int, err error) {
	w.requests <- struct{}{}
	defer func() { <-w.requests }()
	for limit := MaxPublishBytes; written < len(records); {
		batch, size := firstBatch(records[written:], limit)
		switch err := w.request(ctx, partition, batch); {
		case err == nil:
			written += len(batch)
		case errors.Is(err, kafka.TopicAuthorizationFailed):
			return written, fmt.Errorf("allow the pipeline to write to the topic %s: %w", w.kafka.TripsTopic, err)
		case !errors.Is(err, kafka.MessageSizeTooLarge) && !errors.Is(err, kafka.RecordListTooLarge):
			return written, fmt.Errorf("writing to partition %d: %w", partition, err)
		case len(batch) > 1:
			limit = size / 2
		default:
			return written, fmt.Errorf("%w for the topic %s: raise its max.message.bytes to at least %d",
				ErrRecordTooLarge, w.kafka.TripsTopic, size+batchHeaderBytes)
		}
	}
	return written, nil
}

func (r KeyedRecord) size() int { return len(r.Key) + len(r.Value) }

func (w *TopicWriter) request(ctx context.Context, partition int, batch []KeyedRecord) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	records := make([]kafka.Record, len(batch))
	for i, r := range batch {
		records[i] = kafka.Record{Key: kafka.NewBytes(r.Key), Value: kafka.NewBytes(r.Value), Headers: r.Headers}
	}
	// A request that was abandoned could be stored after later ones.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.kafka.timeouts.request)
	defer cancel()
	response, err := w.kafka.client.Produce(ctx, &kafka.ProduceRequest{
		Topic:        w.kafka.TripsTopic,
		Partition:    partition,
		RequiredAcks: kafka.RequireAll,
		Records:      kafka.NewRecordReader(records...),
	})
	if err != nil {
		return err
	}
	return response.Error
}

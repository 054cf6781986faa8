package broker

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// MaxPublishBytes bounds one record, to fit Kafka's default message size.
const MaxPublishBytes = 1_000_000

// Publisher sends trips and fares to Kafka, keyed by medallion. Its methods
// return once every replica has their records, so give each call all that is at
// hand. It is safe for concurrent use.
type Publisher struct {
	kafka    *Kafka
	producer *producer
	sending  sync.WaitGroup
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
	return &Publisher{kafka: k, producer: newProducer(k)}, nil
}

// Close waits for the calls that were cancelled to end their last request, and releases the connection.
func (p *Publisher) Close() error {
	p.sending.Wait()
	p.kafka.Close()
	return nil
}

// PublishTrips sends trips. If one is malformed, it sends none. To correct a
// ride, send its trip again with the new values.
func (p *Publisher) PublishTrips(ctx context.Context, trips ...event.Trip) error {
	return publishAll(ctx, p, event.Trips, event.TripColumns, trips)
}

// PublishFares sends fares. If one is malformed, it sends none. To settle a
// ride, send a fare with its key and the tip. To correct one, send its fare again with the new values.
func (p *Publisher) PublishFares(ctx context.Context, fares ...event.Fare) error {
	return publishAll(ctx, p, event.Fares, event.FareColumns, fares)
}

func publishAll[T interface{ Routing() string }](
	ctx context.Context, p *Publisher, side event.Side, columns event.Columns[T], halves []T,
) error {
	records := make([]Record, len(halves))
	for i := range halves {
		var err error
		if records[i], err = NewRecord(side, columns.AppendSparseJSON(nil, &halves[i])); err != nil {
			return fmt.Errorf("%s %d of %d: %w", side.Half(), i+1, len(halves), err)
		}
		records[i].Medallion = halves[i].Routing()
	}
	return p.Publish(ctx, records)
}

// Record is a trip or a fare that is JSON already. It is marked as ours, so no pipeline file's mapping applies to it.
type Record struct {
	Side event.Side
	// Medallion is its key in Kafka. In a pipeline that joins on a ride id, it holds that.
	Medallion string
	JSON      []byte
	// Whole is set for a fare that carries its trip, on one topic of whole rides.
	Whole bool
	// Row is set by replays.
	Row ReplayRow
}

// Publish sends records as they are, in order within each partition. It waits for as long as
// Kafka has no space for them, and says so on the default logger of log/slog.
//
// After an error each partition has its records up to some point, and none of those that follow.
// A record that the topic's max.message.bytes does not admit gives [ErrRecordTooLarge].
func (p *Publisher) Publish(ctx context.Context, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	lanes, err := p.partition(ctx, records)
	if err != nil {
		return err
	}
	type outcome struct {
		unsent int
		err    error
	}
	outcomes := make(chan outcome, len(lanes))
	for lane, queue := range lanes {
		p.sending.Go(func() {
			sent, err := p.producer.send(ctx, lane, queue)
			outcomes <- outcome{len(queue) - sent, err}
		})
	}
	var total outcome
	for range len(lanes) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case one := <-outcomes:
			total.unsent += one.unsent
			total.err = cmp.Or(total.err, one.err)
		}
	}
	if total.err != nil {
		return fmt.Errorf("%d of %d records did not reach Kafka: %w", total.unsent, len(records), total.err)
	}
	return nil
}

// partition sorts records into their lanes, and keeps their order.
func (p *Publisher) partition(ctx context.Context, records []Record) (map[event.Lane][]Record, error) {
	counts, err := p.kafka.PartitionCounts(ctx)
	if err != nil {
		return nil, err
	}
	partitioners := [2]func(string) int32{Partitioner(counts[0]), Partitioner(counts[1])}
	lanes := map[event.Lane][]Record{}
	for _, record := range records {
		if counts[record.Side] == 0 {
			return nil, fmt.Errorf("%w: %s", ErrNoTopic, p.kafka.Topic(record.Side))
		}
		lane := event.Lane{Side: record.Side, Partition: partitioners[record.Side](record.Medallion)}
		lanes[lane] = append(lanes[lane], record)
	}
	return lanes, nil
}

// halfHeader marks a Kafka record as one of ours, and says whether it is a "trip", a "fare" or "both".
// A replay's header marks it too.
const halfHeader, bothHalves = "tipstream-half", "both"

func (r *Record) half() string {
	if r.Whole {
		return bothHalves
	}
	return r.Side.Half()
}

// ScopeOf reports whether tipstream sent a record, and returns what it says that it holds, or else usual.
func ScopeOf(record *kgo.Record, usual decode.Scope) (scope decode.Scope, ours bool) {
	for _, header := range record.Headers {
		ours = ours || header.Key == replayHeader
		if header.Key != halfHeader {
			continue
		}
		switch string(header.Value) {
		case event.Trips.Half():
			return decode.OfTrips, true
		case event.Fares.Half():
			return decode.OfFares, true
		case bothHalves:
			return decode.OfRides, true
		}
	}
	return usual, ours
}

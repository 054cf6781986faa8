package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
)

// ErrRecordTooLarge means that a topic does not take a record even in a batch of its own.
var ErrRecordTooLarge = errors.New("the record is too large")

const (
	// recordFramingBytes is about what Kafka adds to a key and a value, with our headers.
	recordFramingBytes = 96
	// maxRequests bounds the connections, since each request on its way takes one.
	maxRequests = 32
	// maxAttempts is for errors that may pass, such as a change of leader.
	maxAttempts  = 10
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = time.Second
	// storagePatience is how long Kafka may lack space before that is worth a line.
	storagePatience = 3 * time.Second
)

// producer sends a lane's records one batch at a time, so that none overtakes a batch that
// was refused. The Writer of kafka-go goes on to the next batch, and cannot split one.
type producer struct {
	kafka    *Kafka
	requests chan struct{} // a semaphore

	mu sync.Mutex
	// batchBytes is learned for each topic from its refusals: to ask for
	// max.message.bytes would take a permission that producers need not have.
	batchBytes [2]int
	storage    trouble.Log
}

func newProducer(k *Kafka) *producer {
	return &producer{
		kafka:      k,
		requests:   make(chan struct{}, maxRequests),
		batchBytes: [2]int{MaxPublishBytes, MaxPublishBytes},
	}
}

// send returns how many records, from the first on, Kafka has acknowledged.
func (p *producer) send(ctx context.Context, lane event.Lane, records []Record) (sent int, err error) {
	for sent < len(records) {
		batch, size := firstBatch(records[sent:], p.batchLimit(lane.Side))
		err := p.sendBatch(ctx, lane, batch)
		tooLarge := errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
		switch {
		case err == nil:
			sent += len(batch)
		case !tooLarge:
			return sent, err
		case len(batch) > 1:
			p.lowerBatchLimit(lane.Side, size/2)
		default:
			return sent, p.recordTooLarge(batch[0], size)
		}
	}
	return sent, nil
}

func (p *producer) recordTooLarge(record Record, size int) error {
	return fmt.Errorf("%w for the topic %s: raise its max.message.bytes to at least %d, for a %s of medallion %q",
		ErrRecordTooLarge, p.kafka.Topic(record.Side), size+batchHeaderBytes, record.Side.Half(), record.Medallion)
}

func (r Record) size() int { return len(r.Medallion) + len(r.JSON) }

// firstBatch returns as many records as fit in a limit, but at least one.
func firstBatch[R interface{ size() int }](records []R, limit int) (batch []R, size int) {
	for i, record := range records {
		grown := size + record.size() + recordFramingBytes
		if grown > limit && i > 0 {
			return records[:i], size
		}
		size = grown
	}
	return records, size
}

func (p *producer) batchLimit(side event.Side) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.batchBytes[side]
}

func (p *producer) lowerBatchLimit(side event.Side, limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.batchBytes[side] = min(p.batchBytes[side], limit)
}

// sendBatch tries again after errors that may pass, and without end while Kafka has no space.
func (p *producer) sendBatch(ctx context.Context, lane event.Lane, batch []Record) error {
	started := time.Now()
	reported := false
	failures := 0
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := p.request(ctx, lane, batch)
		switch {
		case err == nil:
			if reported {
				p.reportSpace()
			}
			return nil
		case errors.Is(err, kafka.KafkaStorageError):
			if time.Since(started) > storagePatience {
				p.reportNoSpace(lane, err)
				reported = true
			}
		default:
			failures++
			if failures == maxAttempts || !mayPass(err) {
				return err
			}
		}
		if err := Pause(ctx, backoff); err != nil {
			return err
		}
	}
}

func mayPass(err error) bool {
	var classified interface{ Temporary() bool }
	if errors.As(err, &classified) && classified.Temporary() {
		return true
	}
	return errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNREFUSED) ||
		errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE)
}

func (p *producer) request(ctx context.Context, lane event.Lane, batch []Record) error {
	p.requests <- struct{}{}
	defer func() { <-p.requests }()
	if err := ctx.Err(); err != nil {
		return err
	}
	records := make([]kafka.Record, len(batch))
	for i, record := range batch {
		records[i].Key = kafka.NewBytes([]byte(record.Medallion))
		records[i].Value = kafka.NewBytes(record.JSON)
		if record.Row.Replay != 0 {
			records[i].Headers = []kafka.Header{{Key: replayHeader, Value: record.Row.encode()}}
		}
		if record.Row.Replay == 0 || p.kafka.OneTopic() {
			records[i].Headers = append(records[i].Headers, kafka.Header{Key: halfHeader, Value: []byte(record.half())})
		}
	}
	// A request that was abandoned could be stored after a resumed replay has looked for its records.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.kafka.timeouts.request)
	defer cancel()
	response, err := p.kafka.client.Produce(ctx, &kafka.ProduceRequest{
		Topic:        p.kafka.Topic(lane.Side),
		Partition:    int(lane.Partition),
		RequiredAcks: kafka.RequireAll,
		Records:      kafka.NewRecordReader(records...),
	})
	if err != nil {
		return err
	}
	return response.Error
}

func (p *producer) reportNoSpace(lane event.Lane, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.storage.Logger = slog.With("topic", p.kafka.Topic(lane.Side))
	p.storage.Report("waiting for Kafka to store records: its disk is full or has failed, "+
		"or the embedded Kafka has reached --max-kafka-size", cause)
}

func (p *producer) reportSpace() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.storage.Clear("Kafka stores records again")
}

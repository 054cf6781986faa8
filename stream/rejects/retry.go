package rejects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// retriedHistory marks a retried record that came from a file, so that it stays history and revises no ride.
// It names no replay: under the id of its own, which has ended, it would be given up before its partner came.
const retriedHistory event.ReplayID = 1

// A batch is ordered, checked against the stream, and sent together. Each may cost a reading of the stream.
const (
	batchRecords = 200_000
	batchBytes   = 64 << 20
)

// Retry publishes rejected records again, keyed as the pipeline joins them.
type Retry struct {
	NATS  *broker.NATS
	Kafka *broker.Kafka // with the pipeline's topics
	// Reader reads the records as the pipeline would now.
	Reader *Reader
	// Remember is how long the pipeline can revise a ride that has settled.
	Remember time.Duration
	// OpenLake, if set, is for the rides that the stream has dropped. It returns nil if the pipeline has no lake.
	OpenLake func(context.Context) (*lake.Table, error)
	// AskJoin must return at least those of them that await their tips, which are not in the lake.
	AskJoin func(context.Context, []event.Key) ([]event.Prediction, error)

	// Duplicates also sends the records that were rejected as such.
	Duplicates bool
	// Live sends the records of replayed files as live ones, which can revise their rides.
	Live bool
	// Force sends records without comparing them with their rides.
	Force bool
	// DryRun sends nothing, and counts what would be sent.
	DryRun bool
}

// Run retries some rejects. After an error, the result counts the records that are known to have been sent.
func (r *Retry) Run(ctx context.Context, entries Entries) (*Result, error) {
	result := newResult(r.DryRun)
	defer result.sort()
	// What the stream gains from here on may come of our own records, and must not count against the rest.
	end, err := r.NATS.LastSequence(ctx)
	if err != nil {
		return result, err
	}
	var batch []candidate
	size := 0
	for entry, err := range entries {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return result, err
		}
		next, err := r.examine(ctx, entry, result)
		if err != nil {
			return result, err
		}
		if next == nil {
			continue
		}
		batch = append(batch, *next)
		size += next.size()
		if len(batch) == batchRecords || size >= batchBytes {
			if err := r.retryBatch(ctx, batch, end, result); err != nil {
				return result, err
			}
			batch, size = nil, 0
		}
	}
	return result, r.retryBatch(ctx, batch, end, result)
}

// examine returns nil, and has counted why, if the record is unfit to send whatever its ride is like.
func (r *Retry) examine(ctx context.Context, entry Entry, result *Result) (*candidate, error) {
	if entry.Reason == event.Duplicate && !r.Duplicates {
		result.leaveOut(&entry, Duplicate, "it was rejected as a duplicate")
		return nil, nil
	}
	value, err := r.wholeValue(ctx, &entry)
	if err != nil {
		result.leaveOut(&entry, Truncated, "the reject has only the start of it, and "+err.Error())
		return nil, nil
	}
	record, err := r.Reader.Read(ctx, &entry, value)
	switch {
	case err == nil:
		return newCandidate(entry, record, value, r.Reader.oneTopic), nil
	case errors.Is(err, decode.ErrUnavailable):
		return nil, fmt.Errorf("reading %s: %w", entry.Place(), err)
	case errors.Is(err, decode.ErrNoRide):
		result.leaveOut(&entry, Known, "it holds no ride")
	default:
		result.leaveOut(&entry, Malformed, causeOf(event.Malformed, err.Error()))
	}
	return nil, nil
}

var errGone = errors.New("Kafka has no record at its offset that starts so") //nolint:staticcheck // a name

// wholeValue returns an entry's record, from Kafka if the reject has only the start of it.
func (r *Retry) wholeValue(ctx context.Context, entry *Entry) ([]byte, error) {
	if !entry.Truncated {
		return entry.Value(), nil
	}
	if entry.Offset < 0 {
		return nil, errGone
	}
	fetched, err := r.Kafka.Fetch(ctx, event.Position{Lane: entry.lane(), Offset: entry.Offset}, event.MaxRecordBytes, 0)
	if err != nil && !errors.Is(err, broker.ErrOutOfRange) {
		return nil, fmt.Errorf("reading it from Kafka failed: %w", err)
	}
	// A topic that was made again may have another record at the offset.
	for _, record := range fetched.Records {
		if record.Offset == entry.Offset && bytes.HasPrefix(record.Value, entry.Value()) {
			return bytes.Clone(record.Value), nil
		}
	}
	return nil, errGone
}

func (r *Retry) retryBatch(ctx context.Context, batch []candidate, end uint64, result *Result) (err error) {
	restoreOrder(batch)
	batch = withoutRepeats(batch, result)
	if !r.Force {
		if batch, err = r.withoutObjections(ctx, batch, end, result); err != nil {
			return err
		}
	}
	records := r.recordsOf(batch)
	if !r.DryRun && len(records) > 0 {
		if err := r.send(ctx, records); err != nil {
			return err
		}
	}
	for i := range records {
		if records[i].Side == event.Trips {
			result.Trips++
		} else {
			result.Fares++
		}
	}
	return nil
}

func (r *Retry) withoutObjections(
	ctx context.Context, batch []candidate, end uint64, result *Result,
) ([]candidate, error) {
	keys := make([]event.Key, len(batch))
	for i := range batch {
		keys[i] = batch[i].key
	}
	histories, err := readHistories(ctx, r.NATS, keys, end)
	if err != nil {
		return nil, err
	}
	dropped, err := r.readDropped(ctx, keys, histories)
	if err != nil {
		return nil, err
	}
	objection := func(c *candidate) (Why, string) {
		if ride, ok := dropped[c.key.ID()]; ok {
			return ride.objection(c, time.Now().Add(-r.Remember))
		}
		return r.objection(c, histories[c.key.ID()])
	}
	return slices.DeleteFunc(batch, func(c candidate) bool {
		why, cause := objection(&c)
		if why != "" {
			result.leaveOut(&c.entry, why, cause)
		}
		return why != ""
	}), nil
}

// objection says why a record should not be sent, given its ride's history. It is empty if it should.
func (r *Retry) objection(c *candidate, ride history) (why Why, cause string) {
	if why, cause = ride.objection(unpackRide(c.offered), c.entry.Time); why != "" {
		return why, cause
	}
	switch {
	case ride.forgotten(time.Now().Add(-r.Remember)):
		return Forgotten, "its ride settled too long ago to be revised"
	case len(ride) == 0 && c.entry.Reason == event.Duplicate:
		return Forgotten, "it is a duplicate, but its ride cannot be found"
	}
	return "", ""
}

func (r *Retry) recordsOf(batch []candidate) (records []broker.Record) {
	for i := range batch {
		record := batch[i].record
		if batch[i].entry.Replay && !r.Live {
			record.Row.Replay = retriedHistory
		}
		records = append(records, record)
	}
	return records
}

func (r *Retry) send(ctx context.Context, records []broker.Record) error {
	publisher, err := r.Kafka.Publisher(ctx)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(ctx, records)
}

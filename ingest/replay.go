package ingest

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// chunkRecords is how many records go to Kafka in one call.
const chunkRecords = 10_000

// Replayer sends sorted files to Kafka.
//
// Every record carries its replay and its number. The register holds a count of
// records that are surely in Kafka; after an interruption, those that got there
// beyond that count are found by reading the topics' tails. So none is sent twice.
type Replayer struct {
	Publisher *broker.Publisher
	Kafka     *broker.Kafka
	NATS      *broker.NATS
	Register  *broker.Replays
	// Speed is the seconds of pickup time to a second, or 0 for flat out.
	Speed    float64
	Progress func(Progress)
	// Saw, if set, is shown every row in order, whether or not it is sent.
	Saw func(*Row) error
	// Throttle, if set, is called after each chunk, and returns when Kafka should have more.
	Throttle func(context.Context) error
}

// Send carries out a plan, and marks its replay finished.
func (r *Replayer) Send(ctx context.Context, sorted *Sorted, plan *Plan) error {
	replay := plan.Replay
	if replay == nil {
		return r.showOnly(sorted)
	}
	arrived, err := r.begin(ctx, replay)
	if err != nil {
		return err
	}
	surelySent := replay.Sent
	chunks := make(chan []broker.Record, 1)
	stages, stagesCtx := errgroup.WithContext(ctx)
	stages.Go(func() error { return r.publish(stagesCtx, replay, chunks, arrived) })
	stages.Go(func() error {
		defer close(chunks)
		out := chunker{ctx: stagesCtx, chunks: chunks}
		pace := pacer{speed: r.Speed}
		number := int64(-1)
		for row, err := range sorted.Rows() {
			if err == nil && r.Saw != nil {
				err = r.Saw(row)
			}
			if err != nil {
				return err
			}
			for _, side := range event.Sides {
				if !row.Holds[side] || plan.Skipped[row.Source] != "" {
					continue
				}
				if number++; number < surelySent || arrived[number] {
					continue
				}
				place := broker.ReplayRow{Replay: replay.ID, Number: number}
				if err := out.add(row, side, place, pace.wait(row.due)); err != nil {
					return err
				}
			}
		}
		return out.flush()
	})
	if err := stages.Wait(); err != nil {
		return err
	}
	replay.Finished, replay.Sent = time.Now(), replay.Trips+replay.Fares
	return r.record(ctx, replay)
}

// showOnly is for files that have all been sent before.
func (r *Replayer) showOnly(sorted *Sorted) error {
	if r.Saw == nil {
		return nil
	}
	for row, err := range sorted.Rows() {
		if err != nil {
			return err
		}
		if err := r.Saw(row); err != nil {
			return err
		}
	}
	return nil
}

// begin registers a new replay or, for one that was interrupted, returns the
// numbers of the records that reached Kafka after its last entry.
func (r *Replayer) begin(ctx context.Context, replay *broker.Replay) (arrived map[int64]bool, err error) {
	if replay.Started.IsZero() {
		replay.Started = time.Now()
		if replay.After, err = r.NATS.LastMark(ctx); err != nil {
			return nil, err
		}
		extent, err := r.NATS.Describe(ctx)
		if err != nil {
			return nil, err
		}
		replay.Stream = extent.ID
		return nil, r.record(ctx, replay)
	}
	starts, errStarts := r.Kafka.Starts(ctx)
	ends, errEnds := r.Kafka.StableEnds(ctx)
	if err := errors.Join(errStarts, errEnds); err != nil {
		return nil, err
	}
	arrived = map[int64]bool{}
	for _, end := range ends {
		at := event.Position{Lane: end.Lane,
			Offset: max(event.OffsetOf(replay.Offsets, end.Lane), event.OffsetOf(starts, end.Lane))}
		for at.Offset < end.Offset {
			found, err := r.Kafka.Fetch(ctx, at, 1<<20, 0)
			if err != nil {
				return nil, err
			}
			for _, record := range found.Records {
				if row := broker.RowOf(record); row.Replay == replay.ID {
					arrived[row.Number] = true
				}
			}
			at.Offset = found.Next
		}
	}
	return arrived, nil
}

// publish sends chunks in turn, and notes in the register how far it has got.
// Until it is past the records that had arrived, a note would hide them.
func (r *Replayer) publish(ctx context.Context, replay *broker.Replay, chunks <-chan []broker.Record, arrived map[int64]bool) error {
	lastArrived := int64(-1)
	for number := range arrived {
		lastArrived = max(lastArrived, number)
	}
	noted := time.Now()
	for chunk := range chunks {
		if err := r.Publisher.Publish(ctx, chunk); err != nil {
			return err
		}
		replay.Sent = chunk[len(chunk)-1].Row.Number + 1
		r.Progress(Progress{Stage: "sending", Done: replay.Sent, Total: replay.Trips + replay.Fares})
		if replay.Sent > lastArrived && time.Since(noted) > time.Second {
			if err := r.record(ctx, replay); err != nil {
				return err
			}
			noted = time.Now()
		}
		if r.Throttle != nil {
			if err := r.Throttle(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// record must be called when no record of the replay is on its way.
func (r *Replayer) record(ctx context.Context, replay *broker.Replay) (err error) {
	if replay.Offsets, err = r.Kafka.Ends(ctx); err != nil {
		return err
	}
	return r.Register.Put(ctx, replay)
}

// chunker gathers records, and hands them on when it has enough or has to wait.
type chunker struct {
	ctx    context.Context
	chunks chan<- []broker.Record
	chunk  []broker.Record
	json   []byte // backs the records' JSON
}

func (c *chunker) add(row *Row, side event.Side, place broker.ReplayRow, wait time.Duration) error {
	if wait > 0 || len(c.chunk) == chunkRecords {
		if err := c.flush(); err != nil {
			return err
		}
		if err := broker.Pause(c.ctx, wait); err != nil {
			return err
		}
	}
	const room = 8 << 10 // more than any half needs
	if cap(c.json)-len(c.json) < room {
		c.json = make([]byte, 0, 32*room)
	}
	start := len(c.json)
	c.json = row.AppendHalf(c.json, side)
	c.chunk = append(c.chunk, broker.Record{Side: side, Medallion: row.Trip.Routing(), JSON: c.json[start:], Row: place})
	return nil
}

func (c *chunker) flush() error {
	if len(c.chunk) == 0 {
		return nil
	}
	select {
	case c.chunks <- c.chunk:
		c.chunk = make([]broker.Record, 0, len(c.chunk))
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

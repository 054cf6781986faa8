// Package sink feeds the rides of the output stream to the places where they are kept.
//
// Each shard's owner runs one [Follower] for each sink. A [Sink] stores its place in the stream
// together with its rides, so its follower can stop or fail at any moment and each ride still
// arrives once. A sink that fails pauses alone.
package sink

import (
	"context"
	"errors"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/stream/broker"
)

// Sink keeps the rides of one shard. Its methods are called from one goroutine.
//
// After a rebalance, the shard's old owner may still be writing through a Sink of its own.
type Sink interface {
	// Takes reports whether the sink wants an output, which is never a reject. Unlike the other
	// methods, it may be called at any time and from any goroutine.
	Takes(*event.Receipt) bool
	// Begin starts a batch, and returns the mark after which the feed's outputs have yet to be put.
	Begin(context.Context, Feed) (broker.Mark, error)
	// Put adds an output to the batch, in the stream's order. The ride is valid only during the call.
	// A stream that has lost messages publishes its rides again, so the sink may have this output
	// already, or a later revision. It may also lack the ride that the output settles or revises.
	Put(context.Context, *event.Receipt, *event.Prediction) error
	// SetAside is given a message that should have been a ride, and cannot be read.
	SetAside(ctx context.Context, sequence uint64, message []byte) error
	// Commit stores the batch with the mark that it reaches, or neither.
	Commit(ctx context.Context, through broker.Mark) error
	// End follows each Begin, even one that failed, and discards what was not committed.
	End()
	// Close releases the sink's connections.
	Close()
}

// Columns is some rides, held as columns.
type Columns = table.Batch[event.Prediction]

// ColumnSink is a [Sink] that stores columns. Most rides that settle reach it as columns, and are never copied as rows.
type ColumnSink interface {
	Sink
	// NewColumns returns an empty batch of the sink's columns. Like Takes, it may be called at any time.
	NewColumns() *Columns
	// PutSettled is Put for outputs that settle their rides. They may come ahead of other rides' earlier
	// outputs. The columns are valid only during the call.
	PutSettled(context.Context, *Columns) error
}

// Target is a sink that a user has named.
type Target struct {
	// Name is its address without secrets. A pipeline knows the sink by it.
	Name string
	// Every is the time between its commits.
	Every time.Duration
	// Open returns the sink of one shard of a pipeline. It does not connect, so it cannot fail.
	Open func(*broker.Kafka) Sink
}

// Feed is one shard's part of an output stream.
type Feed struct {
	StreamID      string
	Shard, Shards int
	// Recorded is where the pipeline last saw the sink commit. It is for a sink that cannot store a mark.
	Recorded broker.Mark
	// Owned fails unless this worker was the last to claim the shard. It asks NATS, and is for a sink
	// that has no way to refuse a deposed writer.
	Owned func() error
	// Rewind returns a mark's sequence if the stream still has that message. If the stream has lost
	// its tail, it returns that of the last message from before the mark's time. It needs a stamp.
	Rewind func(broker.Mark) (uint64, error)
}

// Errors that a follower knows.
var (
	// ErrConflict means that another writer has done the same work first. A sink returns it.
	ErrConflict = errors.New("another writer was first")
	// ErrGap means that messages have gone from the stream before the sink had them.
	ErrGap = errors.New("the stream has lost messages")
)

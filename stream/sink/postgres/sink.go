// Package postgres keeps one row for each ride in a PostgreSQL table, from its prediction to its last revision.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// Every is the time between commits.
const Every = time.Second

// callTimeout bounds each exchange with the server, so that none hangs on a dead connection.
const callTimeout = 30 * time.Second

// Sink is the [sink.Sink] of one shard.
//
//   - A batch is one transaction, which starts when there is something to write and ends with the mark.
//   - It goes ahead only if the shard's place is still what Begin read, so a deposed owner writes nothing.
//   - After any failure the connection is closed, which undoes the transaction. The next Begin reads what became of it.
type Sink struct {
	table   *Table
	log     *slog.Logger
	timeout time.Duration

	// These are of the connection, which is nil while there is none.
	conn   *pgx.Conn
	upsert string

	// These are of the batch.
	marks   marks
	begun   place
	witness witness
	waiting *chunk
	refused int
	tx      pgx.Tx
}

// Open returns a sink, which connects when it is first used.
func (t *Table) Open(log *slog.Logger) *Sink {
	return &Sink{table: t, log: log.With("sink", t.String()), timeout: callTimeout, waiting: newChunk()}
}

// Takes implements [sink.Sink].
func (*Sink) Takes(*event.Receipt) bool { return true }

// Begin implements [sink.Sink]. It makes the table, or adds the columns that it lacks.
// For a table that has been dropped or truncated it returns the zero mark.
func (s *Sink) Begin(ctx context.Context, feed sink.Feed) (broker.Mark, error) {
	s.marks.feed = &feed
	wasConnected := s.conn != nil
	err := s.call(ctx, s.readPlace)
	if err != nil && wasConnected { // The server may have restarted since, or a table been dropped.
		err = s.call(ctx, s.readPlace)
	}
	if err != nil {
		return broker.Mark{}, err
	}
	return feed.Resume(s.begun.Mark)
}

var errTableGone = errors.New("the table has been dropped")

func (s *Sink) readPlace(ctx context.Context) (err error) {
	if err := s.connect(ctx); err != nil {
		return err
	}
	switch s.begun, err = s.marks.read(ctx, s.conn); {
	case err != nil || s.begun.file == s.begun.markedFile && s.begun.file != 0:
		return err
	case s.begun.file == 0:
		return errTableGone
	}
	if _, err := s.table.prepare(ctx, s.conn); err != nil { // A change of type gives a new file too.
		return err
	}
	var emptied bool
	if s.begun, emptied, err = s.marks.verify(ctx, s.conn); emptied && err == nil {
		s.log.Warn("the table has been dropped, truncated or replaced by an older copy, "+
			"so it needs the stream's rides again", "shard", s.marks.feed.Shard)
	}
	return err
}

func (s *Sink) connect(ctx context.Context) (err error) {
	if s.conn != nil {
		return nil
	}
	if s.conn, err = s.table.connect(ctx); err != nil {
		return err
	}
	s.marks.names, err = s.table.prepare(ctx, s.conn)
	s.upsert = upsertInto(s.marks.rides)
	return err
}

// Put implements [sink.Sink].
func (s *Sink) Put(ctx context.Context, _ *event.Receipt, ride *event.Prediction) error {
	if s.waiting.add(ride); len(s.waiting.rides) < chunkRides {
		return nil
	}
	return s.flush(ctx)
}

// SetAside implements [sink.Sink].
func (s *Sink) SetAside(ctx context.Context, sequence uint64, message []byte) error {
	if err := s.call(ctx, s.startTransaction); err != nil {
		return err
	}
	return s.call(ctx, func(ctx context.Context) error {
		return s.setAside(ctx, fmt.Sprintf("message %d cannot be read", sequence), message)
	})
}

// Commit implements [sink.Sink].
func (s *Sink) Commit(ctx context.Context, through broker.Mark) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	err := s.call(ctx, func(ctx context.Context) error {
		if err := s.marks.write(ctx, s.tx, place{Mark: through, file: s.begun.file, witness: s.witness}); err != nil {
			return err
		}
		defer func() { s.tx = nil }()
		return s.tx.Commit(ctx)
	})
	if err == nil && s.refused > 0 {
		s.log.Warn("the table has refused rides, which are kept in "+setAsideTable+" with the cause", "rides", s.refused)
	}
	return err
}

// End implements [sink.Sink].
func (s *Sink) End() {
	s.waiting.clear()
	s.refused = 0
	if s.tx != nil {
		s.Close()
	}
}

// Close implements [sink.Sink].
func (s *Sink) Close() {
	if s.conn != nil {
		disconnect(s.conn)
	}
	s.conn, s.tx = nil, nil
}

// call runs one exchange with the server, and closes the connection if it fails.
func (s *Sink) call(ctx context.Context, exchange func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := exchange(limited)
	if err != nil {
		s.Close()
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("PostgreSQL has not answered in %s: %w", s.timeout, err)
	}
	return err
}

func (s *Sink) startTransaction(ctx context.Context) error {
	if s.conn == nil {
		return errors.New("the batch has failed already")
	}
	if s.tx != nil {
		return nil
	}
	tx, now, err := s.marks.lock(ctx, s.conn)
	if err == nil && (now.Mark != s.begun.Mark || now.file != s.begun.file) {
		return sink.ErrConflict
	}
	s.tx, s.witness = tx, now.witness
	return err
}

func (s *Sink) flush(ctx context.Context) error {
	defer s.waiting.clear()
	if err := s.call(ctx, s.startTransaction); err != nil || len(s.waiting.rides) == 0 {
		return err
	}
	return s.write(ctx, s.waiting.rides)
}

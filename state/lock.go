package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrLocked means that a command has the pipeline to itself, or has changed it under a worker.
	ErrLocked = errors.New("the pipeline is locked")
	// ErrNotStopped means that a shard has a worker, or had one that did not stop cleanly.
	ErrNotStopped = errors.New("the pipeline has not been stopped")

	errLockLost = errors.New("the lock on the pipeline was lost, to another command or a failure of NATS")
)

const (
	lockKey = "lock"
	// silentFor is how long a worker or a lock's holder may go without a heartbeat, and still count as running.
	silentFor = 6 * Heartbeat
)

// lockRecord is free if it names no command.
type lockRecord struct {
	Format  int    `json:"format"`
	Command string `json:"command,omitempty"`
	// Committed is a rewrite that has been decided, but that the other records may not show yet.
	Committed *commit `json:"committed,omitempty"`
}

// Lock keeps workers off a stopped pipeline. It outlives a process that is killed, and the next
// command takes it over. Nothing rests on the time that this waits for the holder to show itself:
//
//   - A new lock changes every shard's record, so a worker that has not seen it cannot claim one.
//   - The holder reads a record's revision, renews the lock, and only then replaces the record.
//     So one that has lost the lock replaces nothing that was written since.
type Lock struct {
	// TakenFrom is the command that had the lock and was killed, if there was one.
	TakenFrom string

	store       *Store
	stopBeating func()

	mu       sync.Mutex
	record   lockRecord
	revision uint64
}

// CheckUnlocked returns an error that wraps [ErrLocked] unless a worker may use the layout that the store has read.
func (s *Store) CheckUnlocked(ctx context.Context) error {
	var lock lockRecord
	if err := s.getIfThere(ctx, lockKey, &lock); err != nil {
		return err
	}
	if lock.Command != "" {
		return fmt.Errorf("%w by %q: wait for that to end or, if it was interrupted, run it again",
			ErrLocked, lock.Command)
	}
	now, err := s.readLayout(ctx)
	if err != nil {
		return err
	}
	if was := s.Layout; now.Shards != was.Shards || now.Resharded != was.Resharded || now.Erased != was.Erased {
		return fmt.Errorf("%w against this worker, which started before it was rewritten: start it again", ErrLocked)
	}
	return nil
}

func (s *Store) readLayout(ctx context.Context) (layout Layout, err error) {
	_, err = s.get(ctx, layoutKey, &layout)
	return layout, err
}

// CheckStopped returns an error that wraps [ErrNotStopped] unless every shard has been released.
func (s *Store) CheckStopped(ctx context.Context) error {
	for shard := range s.Layout.Shards {
		record, err := s.Shard(ctx, shard)
		if err != nil {
			return err
		}
		if err := record.checkReleased(shard); err != nil {
			return err
		}
	}
	return nil
}

func (r *Shard) checkReleased(shard int) error {
	switch {
	case r.Owner == "":
		return nil
	case time.Since(r.Renewed) < silentFor:
		return fmt.Errorf("%w: the worker %s has shard %d; stop every worker with Ctrl-C or SIGTERM",
			ErrNotStopped, r.Owner, shard)
	}
	return fmt.Errorf("%w cleanly: the worker of shard %d ended without a last checkpoint; "+
		"start \"tipstream run\" as usual, let it catch up, and stop it with Ctrl-C or SIGTERM", ErrNotStopped, shard)
}

// Lock takes a stopped pipeline for a command, whose name is shown to whoever it keeps out. It finishes
// the records of a rewrite that an earlier holder had committed, and brings the store's layout up to date.
func (s *Store) Lock(ctx context.Context, command string) (*Lock, error) {
	// Even a moment's lock would stop a running worker whose task starts again.
	if err := s.CheckStopped(ctx); err != nil {
		return nil, err
	}
	l := &Lock{store: s}
	if err := l.awaitSilence(ctx); err != nil {
		return nil, err
	}
	l.TakenFrom = l.record.Command
	if err := l.update(ctx, func(record *lockRecord) { record.Command = command }); err != nil {
		return nil, err
	}
	l.startBeating(ctx)
	if err := l.secure(ctx); err != nil {
		_ = l.Unlock(ctx) // or else the next command takes it over
		return nil, err
	}
	return l, nil
}

// awaitSilence reads the lock's record, and fails if its holder is still renewing it.
func (l *Lock) awaitSilence(ctx context.Context) error {
	for started := time.Now(); time.Since(started) < silentFor; {
		var record lockRecord
		revision, err := l.store.get(ctx, lockKey, &record)
		if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
			return err
		}
		if record.Command != "" && l.revision != 0 && revision != l.revision {
			return fmt.Errorf("%w by %q, which is still running: wait for it to end", ErrLocked, record.Command)
		}
		l.record, l.revision = record, revision
		if record.Command == "" {
			return nil
		}
		select {
		case <-time.After(Heartbeat / 4):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (l *Lock) startBeating(ctx context.Context) {
	stop := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-time.After(Heartbeat):
				// A renewal that is cut short may still be stored. If one fails, so does the next write that matters.
				_ = l.renew(context.WithoutCancel(ctx))
			case <-stop:
				return
			}
		}
	})
	l.stopBeating = func() {
		close(stop)
		beating.Wait()
	}
}

// secure makes sure that no worker has slipped in, or can.
func (l *Lock) secure(ctx context.Context) (err error) {
	if committed := l.committed(); committed != nil {
		return l.apply(ctx, committed)
	}
	if l.store.Layout, err = l.store.readLayout(ctx); err != nil {
		return err
	}
	for shard := range l.store.Layout.Shards {
		record, revision, err := l.store.shard(ctx, shard)
		if err != nil {
			return err
		}
		if err := record.checkReleased(shard); err != nil {
			return err
		}
		if err := l.swap(ctx, shardKey(shard), record, revision); errors.Is(err, ErrChanged) {
			return fmt.Errorf("%w: a worker has just taken shard %d", ErrNotStopped, shard)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Unlock lets workers in again, even if ctx has ended. It fails if a rewrite has been committed and not finished.
func (l *Lock) Unlock(ctx context.Context) error {
	l.stopBeating()
	if l.committed() != nil {
		return fmt.Errorf("%w until its rewrite is finished: run the command again", ErrLocked)
	}
	return l.update(ctx, func(record *lockRecord) { record.Command = "" })
}

func (l *Lock) committed() *commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.record.Committed
}

// swap replaces another record, at a revision that has been read before.
func (l *Lock) swap(ctx context.Context, key string, record any, revision uint64) error {
	if err := l.renew(ctx); err != nil {
		return err
	}
	_, err := l.store.swap(ctx, key, record, revision)
	return err
}

func (l *Lock) renew(ctx context.Context) error { return l.update(ctx, func(*lockRecord) {}) }

// update is not cut short with ctx, so that an interrupted command knows its revision and can unlock.
func (l *Lock) update(ctx context.Context, change func(*lockRecord)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.record
	change(&record)
	record.Format = format
	revision, err := l.store.swap(context.WithoutCancel(ctx), lockKey, record, l.revision)
	if errors.Is(err, ErrChanged) {
		return errLockLost
	} else if err != nil {
		return fmt.Errorf("storing the pipeline's lock: %w", err)
	}
	l.record, l.revision = record, revision
	return nil
}

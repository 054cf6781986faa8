// Package local keeps a shard's rides on the worker's own disk, in Pebble. That is only a cache of
// the shard's checkpoint, so nothing is logged or synced, and nothing is repaired: after any
// failure, the store is opened again from a checkpoint.
package local

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var (
	// ErrClosed means that a store has been closed.
	ErrClosed = errors.New("it is closed")
	// ErrDisk means that a store's folder is full, damaged or out of reach. It says nothing of the checkpoint.
	ErrDisk = errors.New("the local disk failed")
)

// Store maps keys to values. It is safe for concurrent use.
//
// The first byte of a key is its keyspace, and the next eight are its position there, such as a
// time. Any keys work, but the store is fastest if most writes extend a run of positions.
//
//   - Writes, checkpoints and closing take turns, in the order in which they were asked for.
//   - The first failure stops the store. Every call then returns it, and nothing that Pebble
//     has done since is ever seen.
type Store struct {
	folder   *folder
	tables   *tables
	database *database

	// running ends with the first failure as its cause.
	running context.Context
	stop    context.CancelCauseFunc

	mu       sync.Mutex
	lastTurn <-chan struct{} // closed once all that is queued is done

	// These belong to whatever has the turn.
	latest  *snapshot // of the last checkpoint
	changed bool      // since then
}

// Option changes how a store works.
type Option func(*Store)

// Dense says whether to spend more time on compressing the files. Any store reads either kind.
func Dense(dense bool) Option { return func(s *Store) { s.database.dense = dense } }

// Open opens a store with the contents of a checkpoint's files, or an empty one if there are none.
// It fetches the files that the folder lacks, and deletes those that it has to spare.
//
// If another store has the folder, or it holds something else, Open takes the first of
// dir.1, dir.2 and so on that is free.
//
// An error wraps [ErrDisk], [ErrWrongFile], that of the context, or one from fetch.
func Open(ctx context.Context, dir string, files []File, fetch Fetch, options ...Option) (*Store, error) {
	return open(ctx, vfs.Default, dir, files, fetch, options...)
}

func open(ctx context.Context, disk vfs.FS, dir string, files []File, fetch Fetch, options ...Option) (*Store, error) {
	folder, err := lockFolder(dir)
	if err != nil {
		return nil, inFolder(dir, ofDisk(err))
	}
	idle := make(chan struct{})
	close(idle)
	s := &Store{folder: folder, lastTurn: idle}
	s.running, s.stop = context.WithCancelCause(context.Background())
	s.tables = newTables(disk, folder.tables(), s.fail)
	s.database = newDatabase(s.tables, s.fail)
	for _, option := range options {
		option(s)
	}
	if err := s.restore(ctx, files, fetch); err != nil {
		s.stop(inFolder(folder.path, err))
		defer s.Close()
		return nil, s.failure()
	}
	// Pebble tries a failed compaction again and again, for as long as it is open.
	context.AfterFunc(s.running, func() { s.queue(s.database.close) })
	return s, nil
}

// Dir returns the folder that the store has taken.
func (s *Store) Dir() string { return s.folder.path }

// Get returns the value of a key, or "" if it has none. It sees every write that is done.
func (s *Store) Get(key []byte) (string, error) {
	value, err := s.database.get(key)
	if err != nil {
		s.fail(err)
	}
	if err := s.failure(); err != nil {
		return "", err
	}
	return value, nil
}

// Write applies changes on a goroutine of its own, after all earlier ones. They come in order of
// key, are valid until the next is asked for, and an empty value deletes its key. The function
// that it returns waits until the write is done, and may be called more than once.
func (s *Store) Write(changes iter.Seq2[[]byte, []byte]) (wait func() error) {
	return s.attempt(func() error {
		count, err := s.database.write(changes)
		s.changed = s.changed || count > 0
		return err
	})
}

// Close abandons the writes and checkpoints that are not done, and frees the folder. The files stay
// there for the next store to reuse. It may be called more than once.
func (s *Store) Close() {
	s.stop(inFolder(s.folder.path, ErrClosed))
	<-s.queue(func() {
		s.database.close()
		s.tables.leave()
		s.folder.unlock()
	})
}

// attempt queues a job that is skipped if the store has stopped, and stops the store if it fails.
func (s *Store) attempt(job func() error) (wait func() error) {
	var outcome error
	done := s.queue(func() {
		if s.failure() == nil {
			if err := job(); err != nil {
				s.fail(err)
			}
		}
		outcome = s.failure()
	})
	return func() error {
		<-done
		return outcome
	}
}

// queue runs a job after all earlier ones, and returns at once.
func (s *Store) queue(job func()) (done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, turn := s.lastTurn, make(chan struct{})
	s.lastTurn = turn
	go func() {
		defer close(turn)
		<-before
		job()
	}()
	return turn
}

func (s *Store) fail(cause error) { s.stop(inFolder(s.folder.path, ofDisk(cause))) }

// failure returns why the store has stopped, or nil.
func (s *Store) failure() error {
	if s.running.Err() == nil {
		return nil
	}
	return context.Cause(s.running)
}

func inFolder(dir string, err error) error { return fmt.Errorf("the state in %s: %w", dir, err) }

func ofDisk(err error) error { return fmt.Errorf("%w: %w", ErrDisk, err) }

package local

import (
	"io"
	"sync"
)

// Checkpoint is the files of a store as it was at one moment. It is safe for concurrent use.
type Checkpoint struct {
	store    *Store
	wait     func() error
	snapshot *snapshot // once wait has returned nil
	released sync.Once
}

// Checkpoint returns at once, with a checkpoint that will have all earlier writes and no later
// ones. Its files stay on disk until it is released, or the store is closed.
//
// If nothing has been written since the last checkpoint, or since Open, it has the very same files.
func (s *Store) Checkpoint() *Checkpoint {
	c := &Checkpoint{store: s}
	c.wait = s.attempt(func() error {
		if s.changed {
			taken, err := s.database.snapshot(s.running)
			if err != nil {
				return err
			}
			s.latest.release(s.tables)
			s.latest, s.changed = taken, false
		}
		c.snapshot = s.latest
		c.snapshot.hold(s.tables)
		return nil
	})
	return c
}

// Files waits until the checkpoint has been made, and lists its files. A store that was never
// written to has none. The list must not be changed.
func (c *Checkpoint) Files() ([]File, error) {
	if err := c.wait(); err != nil {
		return nil, err
	}
	return c.snapshot.files, nil
}

// Copy writes out one of the files. It finds damage only at the end, so after an error what it has
// written must be thrown away.
func (c *Checkpoint) Copy(to io.Writer, file File) error {
	if err := c.wait(); err != nil {
		return err
	}
	if !isTable(file.Name) {
		_, err := to.Write(c.snapshot.small[file.Name])
		return err
	}
	diskErr, writeErr := c.store.tables.copyTo(to, file.Content)
	if diskErr != nil {
		c.store.fail(diskErr)
		return c.store.failure()
	}
	return writeErr
}

// Release lets the store delete the files that it no longer needs. It may be called more than once.
func (c *Checkpoint) Release() {
	c.released.Do(func() {
		c.store.queue(func() {
			if c.snapshot != nil {
				c.snapshot.release(c.store.tables)
			}
		})
	})
}

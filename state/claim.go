package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Heartbeat is how often an owner stores its record, at the least. That is only for show.
const Heartbeat = time.Second

// ErrFenced means that another worker has claimed the shard.
var ErrFenced = errors.New("another worker has claimed the shard")

// Shard is the record of one shard. Only its owner changes it, and each change
// is a compare-and-set on the one before.
type Shard struct {
	Format int `json:"format"`
	// Owner names a worker, or is empty after a clean stop.
	Owner   string    `json:"owner"`
	Renewed time.Time `json:"renewed"`
	// Checkpoints lists those that are kept, newest first.
	Checkpoints []Checkpoint `json:"checkpoints"`
	// Status is the owner's account of its work.
	Status json.RawMessage `json:"status,omitempty"`
}

func shardKey(shard int) string { return fmt.Sprintf("shard.%d", shard) }

// Shard reads a shard's record. It is zero if no worker has claimed the shard.
func (s *Store) Shard(ctx context.Context, shard int) (Shard, error) {
	record, _, err := s.shard(ctx, shard)
	return record, err
}

func (s *Store) shard(ctx context.Context, shard int) (record Shard, revision uint64, err error) {
	if revision, err = s.get(ctx, shardKey(shard), &record); errors.Is(err, jetstream.ErrKeyNotFound) {
		err = nil
	}
	return record, revision, err
}

// Claim is the ownership of one shard. It is safe for concurrent use.
//
// After any error, the claim must be dropped: the write may have been stored.
type Claim struct {
	store *Store
	shard int

	// saving is held throughout a save, whose blobs would look like garbage to another.
	saving sync.Mutex
	lists  map[Blob][]storedFile // of the kept checkpoints; under saving

	mu       sync.Mutex
	record   Shard
	revision uint64
}

// Claim takes a shard, whoever has it. When it returns, the earlier owner can store no more checkpoints.
// It fails with [ErrLocked] while the pipeline is being rewritten, or if it has been since the store was opened.
func (s *Store) Claim(ctx context.Context, shard int, owner string) (*Claim, error) {
	if _, err := ensureBlobs(ctx, s.js, s.name); err != nil {
		return nil, err
	}
	for {
		before, revision, err := s.shard(ctx, shard)
		if err != nil {
			return nil, err
		}
		// A lock that is taken after this look changes the record, and so fails the update.
		if err := s.CheckUnlocked(ctx); err != nil {
			return nil, err
		}
		c := &Claim{store: s, shard: shard, record: before, revision: revision}
		err = c.update(ctx, func(record *Shard) { record.Owner = owner })
		if errors.Is(err, ErrFenced) {
			continue // The earlier owner stored its record in between.
		} else if err != nil {
			return nil, err
		}
		return c, c.tidy(ctx) // An earlier owner may have left half a checkpoint.
	}
}

// Record returns the shard's record as it was last stored.
func (c *Claim) Record() Shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record
}

// Renew stores the shard's status.
func (c *Claim) Renew(ctx context.Context, status []byte) error {
	return c.update(ctx, func(record *Shard) { record.Status = status })
}

// Release stores a last status and says that the last checkpoint covers all the output.
func (c *Claim) Release(ctx context.Context, status []byte) error {
	return c.update(ctx, func(record *Shard) { record.Owner, record.Status = "", status })
}

func (c *Claim) update(ctx context.Context, change func(*Shard)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	record := c.record
	change(&record)
	record.Format, record.Renewed = format, time.Now()
	revision, err := c.store.swap(ctx, shardKey(c.shard), record, c.revision)
	if errors.Is(err, ErrChanged) {
		return ErrFenced
	} else if err != nil {
		return fmt.Errorf("storing the shard's record: %w", err)
	}
	c.record, c.revision = record, revision
	return nil
}

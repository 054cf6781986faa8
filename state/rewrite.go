package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state/local"
)

// Rewrite replaces the layout and every checkpoint of a locked pipeline, all at once.
//
//  1. The new checkpoints are uploaded. No record names them, so a failure leaves all as it was.
//  2. One write to the lock's record commits them. From then on the lock stays until the rewrite is finished.
//  3. The shards' records and the layout are replaced, and all older blobs are purged. That can be done
//     any number of times, and the next [Store.Lock] does it if this holder cannot.
type Rewrite struct {
	lock    *Lock
	first   uint64 // the sequence of its first blob, or an earlier one
	records []Shard
	uploads []*upload
}

// commit is a rewrite that has been decided.
type commit struct {
	Layout Layout `json:"layout"`
	// Records is a JSON list of the shards' records.
	Records      Blob   `json:"records"`
	FirstBlob    uint64 `json:"first_blob"`
	ShardsBefore int    `json:"shards_before"`
}

// BeginRewrite starts a rewrite that has no shards yet.
func (l *Lock) BeginRewrite(ctx context.Context) (*Rewrite, error) {
	if err := l.sweepRetired(ctx); err != nil {
		return nil, err
	}
	if err := l.store.leaveBlock(ctx); err != nil {
		return nil, fmt.Errorf("making way for new checkpoints: %w", err)
	}
	stored, err := l.store.describeBlobs(ctx, "")
	return &Rewrite{lock: l, first: stored.LastSeq + 1}, err
}

// sweepRetired removes the blobs of shards that the pipeline does not have, which no owner ever will.
// A rewrite to more shards leaves some if it is killed.
func (l *Lock) sweepRetired(ctx context.Context) error {
	prefix := blobSubject(l.store.name, "")
	stored, err := l.store.describeBlobs(ctx, prefix+">")
	if err != nil {
		return err
	}
	if err := l.renew(ctx); err != nil {
		return err
	}
	for subject := range stored.Subjects {
		number, _, _ := strings.Cut(strings.TrimPrefix(subject, prefix), ".")
		if shard, err := strconv.Atoi(number); err != nil || shard < l.store.Layout.Shards {
			continue
		}
		if err := l.store.blobs.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return fmt.Errorf("removing an old checkpoint: %w", err)
		}
	}
	return nil
}

// leaveBlock pads the stream of checkpoints, so that no later blob shares a file with an earlier one.
// JetStream keeps the bytes of a purged message until it can delete the whole file.
func (s *Store) leaveBlock(ctx context.Context) error {
	const largestBlock = 8 << 20
	padding := make([]byte, min(chunkBytes, s.js.Conn().MaxPayload()))
	subject := blobSubject(s.name, "0."+rand.Text())
	for written := 0; written <= largestBlock; written += len(padding) {
		if _, err := s.js.Publish(ctx, subject, padding); err != nil {
			return err
		}
		if err := s.blobs.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return err
		}
	}
	return nil
}

// AddShard uploads the only checkpoint of the next shard. The caller releases the files.
func (r *Rewrite) AddShard(
	ctx context.Context, checkpoint Checkpoint, parts map[string][]byte, files *local.Checkpoint, status []byte,
) error {
	u := r.newUpload(len(r.records))
	if err := u.fill(ctx, &checkpoint, parts, files); err != nil {
		return fmt.Errorf("storing a checkpoint: %w", err)
	}
	checkpoint.Taken, checkpoint.Uploaded = time.Now(), u.bytes
	record := Shard{Format: format, Renewed: checkpoint.Taken, Checkpoints: []Checkpoint{checkpoint}, Status: status}
	r.records = append(r.records, record)
	return nil
}

func (r *Rewrite) newUpload(shard int) *upload {
	u := &upload{claim: &Claim{store: r.lock.store, shard: shard, lists: map[Blob][]storedFile{}}}
	r.uploads = append(r.uploads, u)
	return u
}

// Commit puts the new checkpoints in force, with a layout that has as many shards. The caller must
// then call [Lock.FinishRewrite].
func (r *Rewrite) Commit(ctx context.Context, layout Layout) error {
	if layout.Shards != len(r.records) {
		return fmt.Errorf("a layout of %d shards was given %d checkpoints", layout.Shards, len(r.records))
	}
	list, err := json.Marshal(r.records)
	if err != nil {
		return err
	}
	records, err := r.newUpload(0).putBytes(ctx, list)
	if err != nil {
		return fmt.Errorf("storing a checkpoint: %w", err)
	}
	layout.Format = format
	decided := &commit{Layout: layout, Records: records, FirstBlob: r.first, ShardsBefore: r.lock.store.Layout.Shards}
	r.uploads = nil // The commit may be stored even if it fails.
	if err := r.lock.update(ctx, func(record *lockRecord) { record.Committed = decided }); err != nil {
		return err
	}
	return r.lock.apply(ctx, decided)
}

// Discard removes what was uploaded, unless it may have been committed. It does so even if ctx has ended.
func (r *Rewrite) Discard(ctx context.Context) {
	for _, u := range r.uploads {
		u.discard(context.WithoutCancel(ctx))
	}
}

func (l *Lock) apply(ctx context.Context, decided *commit) error {
	list, err := l.store.Load(ctx, decided.Records)
	if err != nil {
		return err
	}
	var records []Shard
	if err := json.Unmarshal(list, &records); err != nil {
		return err
	}
	for len(records) < decided.ShardsBefore {
		records = append(records, Shard{Format: format}) // as if no worker had ever claimed it
	}
	for shard, record := range records {
		if err := l.replace(ctx, shardKey(shard), record); err != nil {
			return err
		}
	}
	if err := l.replace(ctx, layoutKey, decided.Layout); err != nil {
		return err
	}
	l.store.Layout = decided.Layout
	if err := l.store.blobs.Purge(ctx, jetstream.WithPurgeSequence(decided.FirstBlob)); err != nil {
		return fmt.Errorf("removing the old checkpoints: %w", err)
	}
	return nil
}

func (l *Lock) replace(ctx context.Context, key string, record any) error {
	revision, err := l.store.get(ctx, key, new(struct{}))
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return err
	}
	return l.swap(ctx, key, record, revision)
}

// FinishRewrite does nothing unless a rewrite has been committed, by this holder or an earlier one. Then
// it calls announce, which must be safe to call again, and lets the pipeline be unlocked.
func (l *Lock) FinishRewrite(ctx context.Context, announce func(shardsBefore int) error) error {
	committed := l.committed()
	if committed == nil {
		return nil
	}
	if err := announce(committed.ShardsBefore); err != nil {
		return err
	}
	return l.update(ctx, func(record *lockRecord) { record.Committed = nil })
}

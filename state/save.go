package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state/local"
)

// Save stores a checkpoint, makes it the current one, removes old ones, and returns the bytes that it uploaded.
// Until it is current, a crash leaves the one before in force.
//
//   - A part that is nil is carried over from the current checkpoint, and one that is left out is dropped.
//   - Of the files, which may be nil for none, it uploads those that the current checkpoint lacks or has lost.
//     The caller releases them.
//   - With neither parts nor files, it has those of the current checkpoint, and says that nothing has happened since.
//
// It keeps a checkpoint whose output, up to the sequence sunk, every sink has.
func (c *Claim) Save(
	ctx context.Context, checkpoint Checkpoint, parts map[string][]byte, files *local.Checkpoint, sunk uint64,
) (uploaded int, err error) {
	c.saving.Lock()
	defer c.saving.Unlock()
	var current Checkpoint
	if kept := c.Record().Checkpoints; len(kept) > 0 {
		current = kept[0]
	}
	checkpoint.Taken = time.Now()
	checkpoint.Parts, checkpoint.FileList, checkpoint.FileBytes = current.Parts, current.FileList, current.FileBytes
	if len(parts) == 0 && current.Parts == nil {
		return 0, errors.New("a shard's first checkpoint must have parts")
	}
	if len(parts) == 0 && files == nil {
		return 0, c.makeCurrent(ctx, checkpoint, sunk)
	}

	found, err := c.survey(ctx)
	if err != nil {
		return 0, err
	}
	u := &upload{claim: c, current: current, found: found}
	if err := u.fill(ctx, &checkpoint, parts, files); err != nil {
		u.discard(ctx)
		return u.bytes, fmt.Errorf("storing a checkpoint: %w", err)
	}
	checkpoint.Uploaded = u.bytes
	if err := c.makeCurrent(ctx, checkpoint, sunk); err != nil {
		return u.bytes, err // It may have been stored all the same, so its blobs stay.
	}
	return u.bytes, c.purge(ctx, found)
}

func (c *Claim) makeCurrent(ctx context.Context, checkpoint Checkpoint, sunk uint64) error {
	choose := thin
	if c.store.Sync != nil {
		// Whichever record a power cut leaves, this one or the last, its newest checkpoint is then whole.
		if err := c.store.Sync(); err != nil {
			return err
		}
		choose = fewest
	}
	return c.update(ctx, func(record *Shard) {
		record.Checkpoints = choose(append([]Checkpoint{checkpoint}, record.Checkpoints...), sunk)
	})
}

// upload stores what a checkpoint adds to the current one. It takes over no blob of an older
// checkpoint, since the owner has neither written nor read those.
type upload struct {
	claim   *Claim
	current Checkpoint
	found   inventory

	subjects []string // that it has written to
	bytes    int
}

// fill gives a checkpoint its blobs.
func (u *upload) fill(
	ctx context.Context, checkpoint *Checkpoint, parts map[string][]byte, files *local.Checkpoint,
) (err error) {
	if len(parts) > 0 {
		if checkpoint.Parts, err = u.putParts(ctx, parts); err != nil {
			return err
		}
	}
	list, err := u.putFiles(ctx, files)
	if err != nil {
		return err
	}
	if checkpoint.FileList, err = u.putList(ctx, list); err != nil {
		return err
	}
	u.claim.lists[checkpoint.FileList] = list
	checkpoint.FileBytes = 0
	for _, file := range list {
		checkpoint.FileBytes += file.Bytes
	}
	return nil
}

func (u *upload) putParts(ctx context.Context, parts map[string][]byte) (blobs map[string]Blob, err error) {
	blobs = map[string]Blob{}
	for name, data := range parts {
		if data == nil {
			blobs[name], err = u.carry(name)
		} else {
			blobs[name], err = u.putBytes(ctx, data)
		}
		if err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// carry fails if the part has been lost: a checkpoint without it would only push out older ones that are whole.
func (u *upload) carry(name string) (Blob, error) {
	blob, has := u.current.Parts[name]
	if !has || !u.isWhole(blob) {
		return Blob{}, fmt.Errorf("%w: %q cannot be carried over", ErrIncomplete, name)
	}
	return blob, nil
}

func (u *upload) putFiles(ctx context.Context, source *local.Checkpoint) (list []storedFile, err error) {
	if source == nil {
		return nil, nil
	}
	files, err := source.Files()
	if err != nil {
		return nil, err
	}
	stored := map[local.Content]Blob{}
	for _, file := range u.claim.lists[u.current.FileList] {
		if u.isWhole(file.Blob) {
			stored[file.content()] = file.Blob
		}
	}
	for _, file := range files {
		if _, has := stored[file.Content]; !has {
			stored[file.Content], err = u.put(ctx, func(to io.Writer) error { return source.Copy(to, file) })
			if err != nil {
				return nil, err
			}
		}
		list = append(list, storedFile{Name: file.Name, Blob: stored[file.Content]})
	}
	return list, nil
}

func (u *upload) putList(ctx context.Context, list []storedFile) (Blob, error) {
	if len(list) == 0 {
		return Blob{}, nil
	}
	if before := u.current.FileList; slices.Equal(list, u.claim.lists[before]) && u.isWhole(before) {
		return before, nil
	}
	data, err := json.Marshal(list)
	if err != nil {
		return Blob{}, err
	}
	return u.putBytes(ctx, data)
}

// isWhole reports whether NATS has all of a blob's messages, and no read has found them wrong. A store that was
// opened from local files has read none, so without this a lost file would be missing from every later checkpoint.
func (u *upload) isWhole(blob Blob) bool {
	if _, damaged := u.claim.store.damaged.Load(blob.Subject); damaged {
		return false
	}
	chunks := u.found[blob.Subject]
	return blob.Bytes == 0 || chunks >= max(blob.Chunks, 1)
}

func (u *upload) putBytes(ctx context.Context, data []byte) (Blob, error) {
	return u.put(ctx, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}

func (u *upload) put(ctx context.Context, fill func(io.Writer) error) (Blob, error) {
	subject := u.claim.blobPrefix() + rand.Text()
	u.subjects = append(u.subjects, subject)
	blob, err := u.claim.store.putBlob(ctx, subject, fill)
	u.bytes += blob.Bytes
	return blob, err
}

// discard removes an upload that was cut short. If it filled the storage, nothing else could be
// written until then.
func (u *upload) discard(ctx context.Context) {
	for _, subject := range u.subjects {
		if err := u.claim.store.blobs.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return // The next owner sweeps it up.
		}
	}
}

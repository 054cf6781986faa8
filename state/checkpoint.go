package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
)

// ErrIncomplete means that part of a checkpoint is no longer stored.
var ErrIncomplete = errors.New("part of the checkpoint is missing")

const (
	chunkBytes = 512 << 10
	// Old checkpoints are kept a spacing apart, back to one that is past the horizon.
	// JetStream syncs every two minutes, so that one and its output are on disk.
	spacing = time.Minute
	horizon = 3 * time.Minute
)

// Checkpoint describes the stored state of a shard at one moment.
type Checkpoint struct {
	Parts map[string]Blob `json:"parts"`
	Taken time.Time       `json:"taken"`
	// Sequence divides the shard's output: the checkpoint includes the effect of
	// each of its messages up to here, and of none after.
	Sequence uint64 `json:"sequence"`
	// Stream and Stamp identify the stream, and its message with that sequence.
	Stream string `json:"stream"`
	Stamp  int64  `json:"stamp"`
	// LastOutput is the sequence of the last of those messages, or 0 if the stream has none.
	LastOutput uint64 `json:"last_output"`
	// Offsets are the next to read, in the topics with these ids.
	Offsets Offsets   `json:"offsets"`
	Topics  [2]string `json:"topic_ids"`
	// Witnesses holds, by side and partition, what shows that Kafka has lost none of what was read.
	Witnesses [2]map[int32]event.Witness `json:"witnesses"`
}

// UnmarshalJSON also reads format 1, which had a field for each of two parts.
func (c *Checkpoint) UnmarshalJSON(data []byte) error {
	type plain Checkpoint
	stored := struct {
		*plain
		Join, Reports Blob
	}{plain: (*plain)(c)}
	err := json.Unmarshal(data, &stored)
	if c.Parts == nil {
		c.Parts = map[string]Blob{"join": stored.Join, "reports": stored.Reports}
		c.LastOutput = c.Sequence
	}
	return err
}

// Bytes returns the size of all its parts.
func (c *Checkpoint) Bytes() (bytes int) {
	for _, part := range c.Parts {
		bytes += part.Bytes
	}
	return bytes
}

// Blob is bytes that are stored as a run of messages on a subject of their own.
// Unlike the object store, that leaves no tombstones, and one purge removes a
// write that was cut short.
type Blob struct {
	Subject string `json:"subject"`
	Bytes   int    `json:"bytes"`
}

func blobSubject(name, rest string) string { return "_tipstream." + name + ".checkpoints." + rest }

// Save stores a checkpoint, makes it the current one, and removes old ones.
// Until it is current, a crash leaves the one before in force. With no parts, it
// has those of the one before, and only says that nothing has happened since.
//
// It keeps a checkpoint whose output, up to the sequence sunk, every sink has.
func (c *Claim) Save(ctx context.Context, checkpoint Checkpoint, parts map[string][]byte, sunk uint64) error {
	checkpoint.Taken, checkpoint.Parts = time.Now(), map[string]Blob{}
	if parts == nil {
		checkpoint.Parts = c.Record().Checkpoints[0].Parts
	}
	for name, data := range parts {
		blob := Blob{Subject: c.blobPrefix() + rand.Text(), Bytes: len(data)}
		checkpoint.Parts[name] = blob
		if err := c.store.putBlob(ctx, blob, data); err != nil {
			c.discard(ctx, checkpoint)
			return fmt.Errorf("storing a checkpoint: %w", err)
		}
	}
	err := c.update(ctx, func(record *Shard) {
		record.Checkpoints = thin(append([]Checkpoint{checkpoint}, record.Checkpoints...), sunk)
	})
	if err != nil || parts == nil {
		return err
	}
	return c.sweep(ctx)
}

func (c *Claim) blobPrefix() string { return blobSubject(c.store.name, fmt.Sprintf("%d.", c.shard)) }

func (s *Store) putBlob(ctx context.Context, blob Blob, data []byte) error {
	for chunk := range slices.Chunk(data, min(chunkBytes, int(s.js.Conn().MaxPayload()))) {
		if _, err := s.js.Publish(ctx, blob.Subject, chunk, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
	}
	return nil
}

// discard removes a checkpoint that was cut short. If it filled the storage, nothing else could be
// written until then.
func (c *Claim) discard(ctx context.Context, checkpoint Checkpoint) {
	for _, part := range checkpoint.Parts {
		_ = c.store.blobs.Purge(ctx, jetstream.WithPurgeSubject(part.Subject)) // or else the next owner sweeps it up
	}
}

// Forget drops the newest checkpoints, which cannot be used, and the status that
// went with them.
func (c *Claim) Forget(ctx context.Context, newest int) error {
	return c.update(ctx, func(record *Shard) { record.Checkpoints, record.Status = record.Checkpoints[newest:], nil })
}

// thin chooses the checkpoints to keep: the newest, the one before in case that
// is damaged, older ones in case the stream loses its tail, and the newest whose
// output is all in the sinks, in case the stream is lost.
//
// The older ones include those on each side of a change of stream or topics. To go
// further back across that would repeat output, or need records that are gone.
func thin(all []Checkpoint, sunk uint64) (kept []Checkpoint) {
	changesAfter := func(i int) bool {
		return i > 0 && i < len(all) && (all[i].Stream != all[i-1].Stream || all[i].Topics != all[i-1].Topics)
	}
	safe := slices.IndexFunc(all, func(c Checkpoint) bool { return c.Stream == all[0].Stream && c.LastOutput <= sunk })
	before := slices.IndexFunc(all, func(c Checkpoint) bool { return !maps.Equal(c.Parts, all[0].Parts) })
	var anchor time.Time
	for i, c := range slices.Backward(all) {
		inReach := i == 0 || all[0].Taken.Sub(all[i-1].Taken) < horizon
		spaced := inReach && (c.Taken.Sub(anchor) >= spacing || changesAfter(i) || changesAfter(i+1))
		if spaced {
			anchor = c.Taken
		}
		if spaced || i == 0 || i == before || i == safe {
			kept = append(kept, c)
		}
	}
	slices.Reverse(kept)
	return kept
}

// sweep removes the shard's checkpoints that its record does not list.
func (c *Claim) sweep(ctx context.Context) error {
	blobs, err := c.store.js.Stream(ctx, blobsName(c.store.name))
	if err != nil {
		return err
	}
	info, err := blobs.Info(ctx, jetstream.WithSubjectFilter(c.blobPrefix()+"*"))
	if err != nil {
		return fmt.Errorf("listing checkpoints: %w", err)
	}
	// If the claim still holds after the listing, none of these is a later owner's.
	if err := c.update(ctx, func(*Shard) {}); err != nil {
		return err
	}
	for _, checkpoint := range c.Record().Checkpoints {
		for _, part := range checkpoint.Parts {
			delete(info.State.Subjects, part.Subject)
		}
	}
	for subject := range info.State.Subjects {
		if err := blobs.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return fmt.Errorf("removing an old checkpoint: %w", err)
		}
	}
	return nil
}

// Load returns the bytes of one part of a checkpoint.
func (s *Store) Load(ctx context.Context, blob Blob) ([]byte, error) {
	data := make([]byte, 0, blob.Bytes)
	for next := uint64(1); len(data) < blob.Bytes; {
		chunk, err := s.blobs.GetMsg(ctx, next, jetstream.WithGetMsgSubject(blob.Subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, ErrIncomplete
		} else if err != nil {
			return nil, fmt.Errorf("loading a checkpoint: %w", err)
		}
		data, next = append(data, chunk.Data...), chunk.Sequence+1
	}
	return data, nil
}

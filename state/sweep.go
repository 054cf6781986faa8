package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// A sweep has three steps: a survey, a change of the shard's record, and the purges. The change
// succeeds only while the claim holds, so an owner that is deposed at any moment removes nothing of use:
//
//   - No blob in the survey is a later owner's, and no list of files had been swept by one.
//   - A later owner takes over only blobs that the record names. One that it has stopped naming is never named again.

// inventory counts the messages of each of a shard's blobs, by subject.
type inventory map[string]uint64

func (c *Claim) blobPrefix() string { return blobSubject(c.store.name, fmt.Sprintf("%d.", c.shard)) }

// tidy removes the shard's blobs that no kept checkpoint names.
func (c *Claim) tidy(ctx context.Context) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	found, err := c.survey(ctx)
	if err != nil {
		return err
	}
	if err := c.update(ctx, func(*Shard) {}); err != nil {
		return err
	}
	return c.purge(ctx, found)
}

// survey finds what is stored, and reads the kept checkpoints' lists of files that the claim has not yet seen.
func (c *Claim) survey(ctx context.Context) (inventory, error) {
	stored, err := c.store.describeBlobs(ctx, c.blobPrefix()+"*")
	if err != nil {
		return nil, err
	}
	lists := map[Blob][]storedFile{}
	for _, checkpoint := range c.Record().Checkpoints {
		list, seen := c.lists[checkpoint.FileList]
		if !seen {
			list, err = c.store.loadList(ctx, checkpoint.FileList)
			if err != nil && !errors.Is(err, ErrIncomplete) { // Without their list, files are of no use.
				return nil, err
			}
		}
		lists[checkpoint.FileList] = list
	}
	c.lists = lists
	return stored.Subjects, nil
}

// describeBlobs returns the state of the stream of checkpoints, with the subjects that match a pattern.
func (s *Store) describeBlobs(ctx context.Context, pattern string) (jetstream.StreamState, error) {
	blobs, err := s.js.Stream(ctx, blobsName(s.name)) // Info is not safe on a shared handle.
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("listing checkpoints: %w", err)
	}
	info, err := blobs.Info(ctx, jetstream.WithSubjectFilter(pattern))
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("listing checkpoints: %w", err)
	}
	return info.State, nil
}

// purge removes the blobs of a survey that no kept checkpoint names.
func (c *Claim) purge(ctx context.Context, found inventory) error {
	for _, checkpoint := range c.Record().Checkpoints {
		for _, part := range checkpoint.Parts {
			delete(found, part.Subject)
		}
		delete(found, checkpoint.FileList.Subject)
		for _, file := range c.lists[checkpoint.FileList] {
			delete(found, file.Subject)
		}
	}
	for subject := range found {
		if err := c.store.blobs.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return fmt.Errorf("removing an old checkpoint: %w", err)
		}
	}
	return nil
}

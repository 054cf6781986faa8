package state

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Inspect is like [Open], but makes nothing in NATS. Its store has the records, and no checkpoints.
func Inspect(ctx context.Context, js jetstream.JetStream, name string) (s *Store, err error) {
	s = &Store{name: name, js: js}
	if s.bucket, err = js.KeyValue(ctx, bucketName(name)); err == nil {
		s.records, err = js.Stream(ctx, "KV_"+bucketName(name))
	}
	if err == nil {
		s.records.CachedInfo().Config.AllowDirect = false // so that only the leader answers
		_, err = s.get(ctx, layoutKey, &s.Layout)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrKeyNotFound) {
		err = ErrNoPipeline
	}
	return s, err
}

// CheckNoCommand fails with [ErrLocked] while a command that holds the [Lock] is still running.
func (s *Store) CheckNoCommand(ctx context.Context) error {
	return (&Lock{store: s}).awaitSilence(ctx)
}

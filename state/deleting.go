package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// deletingKey holds the name of a pipeline whose deletion has begun. The bucket goes last.
const deletingKey = "deleting"

// MarkDeleting keeps workers from starting on what is left of a pipeline, should its deletion stop halfway.
func MarkDeleting(ctx context.Context, js jetstream.JetStream, name string) error {
	bucket, err := js.KeyValue(ctx, bucketName(name))
	if err == nil {
		_, err = bucket.PutString(ctx, deletingKey, name)
	}
	return err
}

// Deleting returns the name that [MarkDeleting] was given, which may differ in case, or "" if it was not called.
func Deleting(ctx context.Context, js jetstream.JetStream, name string) (string, error) {
	bucket, err := js.KeyValue(ctx, bucketName(name))
	var entry jetstream.KeyValueEntry
	if err == nil {
		entry, err = bucket.Get(ctx, deletingKey)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrKeyNotFound) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("opening the pipeline's state: %w", err)
	}
	return string(entry.Value()), nil
}

// CheckNotDeleting fails if a pipeline has been deleted only in part.
func CheckNotDeleting(ctx context.Context, js jetstream.JetStream, name string) error {
	marked, err := Deleting(ctx, js, name)
	if marked != "" {
		return fmt.Errorf("the pipeline %q has been deleted in part: "+
			`finish that with "tipstream pipeline delete %[1]s --yes"`, marked)
	}
	return err
}

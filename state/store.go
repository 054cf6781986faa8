// Package state keeps what outlives a process: how a pipeline was made, who
// owns each of its shards, and their checkpoints. It lives in JetStream, so a
// worker's own disk is only a cache.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/event"
)

// format is the version of the records in the state bucket.
const format = 2

var (
	// ErrNoPipeline means that no worker has ever run under a name.
	ErrNoPipeline = errors.New("no such pipeline")
	// ErrNewer means that a later release wrote the state, which is left as it is.
	ErrNewer = errors.New("the pipeline's state was written by a newer tipstream: upgrade this one")
)

// Store is the state of one pipeline.
type Store struct {
	// Layout is how the pipeline was made.
	Layout Layout
	// Sync, if set, makes what NATS has acknowledged last through a power cut. It is called for each
	// checkpoint, and then no older ones are kept against that.
	Sync func() error
	// Dense has the join's files compressed harder, for a NATS whose disk is dear.
	Dense bool

	name    string
	js      jetstream.JetStream
	bucket  jetstream.KeyValue
	blobs   jetstream.Stream
	records jetstream.Stream // under the bucket
	// damaged has the subjects of the blobs that were read and found wrong.
	damaged sync.Map
}

// Layout is what a pipeline's checkpoints must fit. Once it has read a record, that
// changes only with all of them, in a [Rewrite].
type Layout struct {
	Format int       `json:"format"`
	Topics [2]string `json:"topics"`
	Shards int       `json:"shards"`
	// Partitions is that of both topics, if there are several shards.
	Partitions int `json:"partitions,omitempty"`
	// Starts is where reading began. A partition that came later begins at 0.
	Starts Offsets `json:"starts"`
	// Resharded is where the output stream ended when the number of shards last changed.
	Resharded StreamPlace `json:"resharded,omitzero"`
	// Erased is the last message that was taken out of the output stream to forget a driver. Its
	// sequence is 0 if the stream had none of the driver's.
	Erased StreamPlace `json:"erased,omitzero"`
}

// Rewritten reports whether the checkpoints hold what reading Kafka again would not give.
func (l *Layout) Rewritten() bool { return l.Resharded != StreamPlace{} || l.Erased != StreamPlace{} }

// WholeAfter returns the sequence after which the pipeline's stream should have no hole.
func (s *Store) WholeAfter(identity *Identity) uint64 {
	if erased := s.Layout.Erased; erased.Stream == identity.Stream {
		return max(identity.Intact, erased.Sequence)
	}
	return identity.Intact
}

// StreamPlace is a place in an output stream.
type StreamPlace struct {
	Stream   string `json:"stream"`
	Sequence uint64 `json:"sequence"`
}

// Offsets holds an offset for each side and partition.
type Offsets [2]map[int32]int64

// OffsetsOf returns the offsets of some positions.
func OffsetsOf(positions []event.Position) Offsets {
	offsets := Offsets{{}, {}}
	for _, at := range positions {
		offsets[at.Side][at.Partition] = at.Offset
	}
	return offsets
}

// Positions lists the offsets.
func (o Offsets) Positions() (positions []event.Position) {
	for _, side := range event.Sides {
		for partition, offset := range o[side] {
			positions = append(positions, event.Position{Lane: event.Lane{Side: side, Partition: partition}, Offset: offset})
		}
	}
	return positions
}

const layoutKey = "layout"

func bucketName(name string) string { return strings.ToUpper(name) + "_STATE" }
func blobsName(name string) string  { return strings.ToUpper(name) + "_CHECKPOINTS" }

// Open opens the state of a pipeline that exists.
func Open(ctx context.Context, js jetstream.JetStream, name string) (*Store, error) {
	s, err := Inspect(ctx, js, name)
	if errors.Is(err, ErrNoPipeline) {
		return nil, fmt.Errorf("%w: nothing named %q has run on this NATS; start \"tipstream run\", or check --name", ErrNoPipeline, name)
	}
	if err == nil {
		s.blobs, err = ensureBlobs(ctx, js, name)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the pipeline's state: %w", err)
	}
	return s, nil
}

// ensureBlobs makes the stream of checkpoints if it is not there. If it had been, recovery finds them gone.
func ensureBlobs(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	blobs, err := js.Stream(ctx, blobsName(name))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		subjects := []string{blobSubject(name, ">")}
		blobs, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: blobsName(name), Subjects: subjects})
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // Another worker was first.
		blobs, err = js.Stream(ctx, blobsName(name))
	}
	if err != nil {
		return nil, fmt.Errorf("the stream %s: %w", blobsName(name), err)
	}
	return blobs, nil
}

// Create makes a pipeline. If another worker is first, its layout stands.
func Create(ctx context.Context, js jetstream.JetStream, name string, layout Layout) (*Store, error) {
	bucket, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName(name)})
	if err != nil {
		return nil, fmt.Errorf("making the bucket %s: %w", bucketName(name), err)
	}
	layout.Format = format
	value, err := json.Marshal(layout)
	if err == nil {
		_, err = bucket.Create(ctx, layoutKey, value)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyExists) {
		return nil, fmt.Errorf("storing the pipeline's layout: %w", err)
	}
	return Open(ctx, js, name)
}

// get reads a record, unless a newer release wrote it.
func (s *Store) get(ctx context.Context, key string, record any) (revision uint64, err error) {
	entry, err := s.records.GetLastMsgForSubject(ctx, "$KV."+s.bucket.Bucket()+"."+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, jetstream.ErrKeyNotFound
	} else if err != nil {
		return 0, err
	}
	var version struct{ Format int }
	if json.Unmarshal(entry.Data, &version) == nil && version.Format > format {
		return 0, ErrNewer
	}
	if err := json.Unmarshal(entry.Data, record); err != nil {
		return 0, fmt.Errorf("reading %s in %s: %w", key, s.bucket.Bucket(), err)
	}
	return entry.Sequence, nil
}

// getIfThere leaves the record as it is if there is none.
func (s *Store) getIfThere(ctx context.Context, key string, record any) error {
	if _, err := s.get(ctx, key, record); !errors.Is(err, jetstream.ErrKeyNotFound) {
		return err
	}
	return nil
}

func (s *Store) put(ctx context.Context, key string, record any) error {
	value, err := json.Marshal(record)
	if err == nil {
		_, err = s.bucket.Put(ctx, key, value)
	}
	return err
}

package state

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Identity is what a pipeline is made of. Workers hold their surroundings to it.
type Identity struct {
	Format int `json:"format"`
	// Pipeline tells it from another of the same name. It is empty until a worker has stored one.
	Pipeline string `json:"pipeline"`

	Cluster string `json:"kafka_cluster"`
	// Topics are the ids of the topics, and FirstTopics of those that [Layout.Starts] is for.
	Topics      [2]string `json:"topic_ids"`
	FirstTopics [2]string `json:"first_topic_ids"`
	// Compacted names the compacted topics, which a user has accepted.
	Compacted []string `json:"compacted,omitempty"`

	// Reread is when a partition that had lost its tail was last read again.
	Reread time.Time `json:"reread,omitzero"`

	// Stream is the id of the output stream, and Intact the sequence after which it has lost nothing.
	Stream string `json:"stream"`
	Intact uint64 `json:"intact_after"`
	// Lost lists the last few streams that were deleted, or lost messages.
	Lost []LostStream `json:"lost_streams,omitempty"`

	// Lake is the id of the lake's table, or empty if there is none. LakePath is only for messages.
	Lake     string `json:"lake"`
	LakePath string `json:"lake_path,omitempty"`
	// Sinks names the other sinks, in order and without their secrets.
	Sinks []string `json:"sinks,omitempty"`

	Window   time.Duration `json:"window"`
	TipWait  time.Duration `json:"tip_wait"`
	Remember time.Duration `json:"remember"`
	// These are empty without a pipeline file. Mapping is a digest of how it reads the topics.
	TimeZone string   `json:"time_zone,omitempty"`
	JoinOn   []string `json:"join_on,omitempty"`
	Mapping  string   `json:"mapping,omitempty"`

	revision uint64
}

// LostStream is an output stream that the pipeline no longer has.
type LostStream struct {
	ID string `json:"id"`
	// Kept is the last sequence that every sink had. What came after must be made again.
	Kept uint64 `json:"kept"`
}

// ErrChanged means that another worker has changed a record since it was read.
var ErrChanged = errors.New("another worker has changed the pipeline's state")

const identityKey, incidentsKey = "identity", "incidents"

// Identity reads the pipeline's identity.
func (s *Store) Identity(ctx context.Context) (identity Identity, err error) {
	identity.revision, err = s.get(ctx, identityKey, &identity)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		err = nil
	}
	return identity, err
}

// SetIdentity stores a change to an identity that was read, or fails with [ErrChanged].
func (s *Store) SetIdentity(ctx context.Context, identity *Identity) (err error) {
	identity.Format = format
	identity.revision, err = s.swap(ctx, identityKey, identity, identity.revision)
	return err
}

// swap is a compare-and-set.
func (s *Store) swap(ctx context.Context, key string, record any, revision uint64) (uint64, error) {
	value, err := json.Marshal(record)
	if err != nil {
		return 0, err
	}
	revision, err = s.bucket.Update(ctx, key, value, revision)
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		err = ErrChanged
	}
	return revision, err
}

// Incidents are the times at which a pipeline skipped, repeated or gave up data, or was told to
// accept a change.
type Incidents struct {
	Format int   `json:"format"`
	Count  int64 `json:"count"`
	// Latest holds the last few, oldest first.
	Latest []Incident `json:"latest"`
}

// Incident is one of [Incidents].
type Incident struct {
	Time time.Time `json:"time"`
	What string    `json:"what"`
}

// Incidents reads the pipeline's incidents.
func (s *Store) Incidents(ctx context.Context) (Incidents, error) {
	incidents := Incidents{Format: format, Latest: []Incident{}}
	err := s.getIfThere(ctx, incidentsKey, &incidents)
	return incidents, err
}

// AddIncident counts an incident, unless it is the same as the last, as when a task starts again.
func (s *Store) AddIncident(ctx context.Context, what string) error {
	const kept = 10
	for {
		var incidents Incidents
		revision, err := s.get(ctx, incidentsKey, &incidents)
		if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
			return err
		}
		latest := incidents.Latest
		if len(latest) > 0 && latest[len(latest)-1].What == what && time.Since(latest[len(latest)-1].Time) < time.Minute {
			return nil
		}
		latest = append(latest[max(0, len(latest)+1-kept):], Incident{time.Now(), what})
		incidents = Incidents{Format: format, Count: incidents.Count + 1, Latest: latest}
		if _, err := s.swap(ctx, incidentsKey, incidents, revision); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

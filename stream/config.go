package stream

import (
	"log/slog"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/retention"
	"github.com/tipstream/tipstream/stream/sink"
)

// Config sets up a [Worker].
type Config struct {
	Brokers broker.Config
	// Join has the cap on the state of all shards together. That is lowered to what NATS has room for.
	Join operators.Config
	// StateDir is a folder on a local disk for the rides that are not in memory, or "" for a temporary one.
	// It is only a cache of the checkpoints.
	StateDir string
	// Topics says how to read each side's records. They must have the same JoinOn.
	Topics [2]decode.Topic
	// MappingDigest stands for them in the pipeline's identity, so that all its workers read alike.
	MappingDigest string
	// FilesKeep is set if replays may bring attributes that the topics' own records do not.
	FilesKeep bool
	// Shards is fixed when the pipeline is made. Zero means as it was made, or 1.
	Shards int
	// CheckpointEvery bounds the work that is done again after a crash.
	CheckpointEvery time.Duration
	// SkipDeleted goes on from the oldest record there is when Kafka no longer has
	// the next one. Without it the worker stops, since rides have been lost.
	SkipDeleted bool
	// Accept lists the changes to its surroundings that the pipeline is to go on with. At any
	// other the worker stops, with a *[MismatchError].
	Accept []Change
	// Start says where a new pipeline begins in each partition: at the oldest record
	// if it is Earliest, after the newest if it is Latest, or else at that offset.
	Start int64
	// MaxStreamBytes, unless 0, caps the output stream. It is lowered to what NATS has room for.
	MaxStreamBytes int64
	// OmitNulls leaves the null fields out of the rides that the worker publishes. Every reader takes both
	// forms, so workers of one pipeline may differ in it.
	OmitNulls bool
	// Input, if set, is a Kafka that the worker keeps within a cap of its own.
	Input retention.Input
	// Trimming is for embedded brokers.
	Trimming Trimming
	// Model, if set, serves whatever is promoted or learned.
	Model *model.Model
	// Learn chooses the settled rides that teach the model.
	Learn model.Policy
	// Atlas is the reference data.
	Atlas *atlas.Atlas
	// Lake is the folder or address of the lake, or "" for none, and LakeEvery the time
	// between its commits.
	Lake      string
	LakeEvery time.Duration
	// Sinks are the other places that rides are written to. All workers of a pipeline must have the same.
	Sinks []sink.Target
	Log   *slog.Logger
}

// Where a new pipeline can start.
const (
	Earliest = -2
	Latest   = -1
)

// Defaults returns the settings of "tipstream run".
func Defaults() Config {
	return Config{
		Join:            operators.Defaults(),
		CheckpointEvery: 10 * time.Second,
		Start:           Earliest,
		MaxStreamBytes:  16 << 30,
		Learn:           model.Policy{Teaching: model.TeachLive},
		Atlas:           &atlas.Atlas{},
		LakeEvery:       time.Minute,
		Log:             slog.Default(),
	}
}

// forOurs returns how to read what tipstream has sent to a side's topic. That may be anyone's line,
// whose own field "attributes" is no reason to give rides a column.
func (c *Config) forOurs(side event.Side) decode.Topic {
	ours := c.Topics[side].ForOurs()
	ours.NoAttributes = !c.FilesKeep && len(c.Topics[event.Trips].Keep)+len(c.Topics[event.Fares].Keep) == 0
	return ours
}

// sinkNames returns the names of the sinks but the lake, in order.
func (c *Config) sinkNames() (names []string) {
	for _, target := range c.Sinks {
		names = append(names, target.Name)
	}
	slices.Sort(names)
	return names
}

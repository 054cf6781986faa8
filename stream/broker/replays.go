package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
)

// replayHeader marks a Kafka record as history: "<replay id>/<row>".
const replayHeader = "tipstream-replay"

// ReplayRow is a record's place in a replay. The zero value is a live record.
type ReplayRow struct {
	Replay event.ReplayID
	Number int64 // in the order of sending, from 0
}

func (r ReplayRow) encode() []byte {
	return strconv.AppendInt(append([]byte(r.Replay.String()), '/'), r.Number, 10)
}

// RowOf reads a record's headers.
func RowOf(record *kgo.Record) (row ReplayRow) {
	for _, header := range record.Headers {
		if header.Key != replayHeader {
			continue
		}
		id, number, _ := bytes.Cut(header.Value, []byte("/"))
		var err error
		if row.Number, err = strconv.ParseInt(string(number), 10, 64); err != nil || row.Replay.UnmarshalText(id) != nil {
			return ReplayRow{}
		}
	}
	return row
}

// Replay is the account of one set of files being sent to Kafka.
type Replay struct {
	Format   int            `json:"format"`
	ID       event.ReplayID `json:"id"` // a digest of the files
	Files    []ReplayFile   `json:"files"`
	Trips    int64          `json:"trips"`
	Fares    int64          `json:"fares"`
	Rejected int64          `json:"rejected"` // rows that could not be read
	Started  time.Time      `json:"started"`
	Finished time.Time      `json:"finished,omitzero"`
	// Sent is a number of records that are known to be in Kafka, and Offsets the
	// ends of the lanes at that moment.
	Sent    int64            `json:"sent"`
	Offsets []event.Position `json:"offsets"`
	// Stream is the id that the output stream had when the replay started. Format 1 has none.
	Stream string `json:"stream,omitempty"`
	// After is a mark of the output stream before any of the replay's output.
	After Mark `json:"after"`
}

// Remembered reports whether the join has kept the ids of the replay's rides. That of format 1 kept only the latest.
func (r *Replay) Remembered() bool { return r.Stream != "" }

// ReplayFile is one file of a replay.
type ReplayFile struct {
	Name string `json:"name"`
	// Digests are of its trips and its fares, whatever its name or format.
	Digests []uint64 `json:"digests"`
	// NoMedallion counts, by vendor, the rows that were left out for lack of one.
	NoMedallion map[string]int64 `json:"no_medallion,omitempty"`
	// Unused names the columns that were not read.
	Unused []string `json:"unused_columns,omitempty"`
}

const replayFormat = 1

// BothSides reports whether the replay brings its own partners. If not, its
// halves wait for theirs as live ones do.
func (r *Replay) BothSides() bool { return r.Trips > 0 && r.Fares > 0 }

// Replays is the register of a pipeline's replays.
type Replays struct{ bucket jetstream.KeyValue }

// Replays opens the register.
func (n *NATS) Replays(ctx context.Context) (*Replays, error) {
	bucket, err := n.Bucket(ctx, "REPLAYS")
	return &Replays{bucket}, err
}

// Put stores the account of a replay.
func (rs *Replays) Put(ctx context.Context, replay *Replay) error {
	replay.Format = replayFormat
	value, err := json.Marshal(replay)
	if err == nil {
		_, err = rs.bucket.Put(ctx, replay.ID.String(), value)
	}
	return err
}

// List returns every replay, oldest first.
func (rs *Replays) List(ctx context.Context) ([]Replay, error) {
	list := []Replay{}
	err := rs.watch(ctx, false, func(replay Replay) { list = append(list, replay) })
	slices.SortFunc(list, func(a, b Replay) int { return a.Started.Compare(b.Started) })
	return list, err
}

// Watch calls see with every replay, and again with each change, until ctx ends.
func (rs *Replays) Watch(ctx context.Context, see func(Replay)) error {
	return rs.watch(ctx, true, see)
}

func (rs *Replays) watch(ctx context.Context, follow bool, see func(Replay)) error {
	if !follow { // A watch has no limit of its own.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	watcher, err := rs.bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return fmt.Errorf("reading the list of replays: %w", err)
	}
	defer watcher.Stop() //nolint:errcheck // It fails only if the watch has ended already.
	for entry := range watcher.Updates() {
		if entry == nil { // marks the end of what was there before
			if follow {
				continue
			}
			return nil
		}
		var replay Replay
		if err := json.Unmarshal(entry.Value(), &replay); err != nil {
			return fmt.Errorf("reading replay %s: %w", entry.Key(), err)
		}
		if replay.Format > replayFormat {
			return fmt.Errorf("replay %s was made by a newer tipstream: upgrade this one", entry.Key())
		}
		see(replay)
	}
	return errors.Join(errors.New("the list of replays broke off"), ctx.Err())
}

package state

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
)

const (
	// Old checkpoints are kept a spacing apart, back to one that is past the horizon.
	// JetStream syncs every two minutes, so that one and its output are on disk.
	spacing = time.Minute
	horizon = 3 * time.Minute
)

// Checkpoint describes the stored state of a shard at one moment.
type Checkpoint struct {
	Parts map[string]Blob `json:"parts"`
	// FileList names the files of the shard's store, which take FileBytes. It is zero if there are none.
	FileList  Blob `json:"file_list,omitzero"`
	FileBytes int  `json:"file_bytes,omitempty"`
	// Uploaded is how many of its bytes the checkpoint before it did not have.
	Uploaded int       `json:"uploaded,omitempty"`
	Taken    time.Time `json:"taken"`
	// Heard is the last time at which Kafka had answered.
	Heard time.Time `json:"heard,omitzero"`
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

// Bytes returns the size of all its parts and files.
func (c *Checkpoint) Bytes() int {
	bytes := c.FileList.Bytes + c.FileBytes
	for _, part := range c.Parts {
		bytes += part.Bytes
	}
	return bytes
}

// sameState reports whether two checkpoints are made of the same blobs.
func (c *Checkpoint) sameState(other *Checkpoint) bool {
	return maps.Equal(c.Parts, other.Parts) && c.FileList == other.FileList
}

// Forget drops the newest checkpoints, which cannot be used, and the status that went with them.
// An owner that goes back to an older checkpoint must call it before [Claim.Save], which builds on the newest.
func (c *Claim) Forget(ctx context.Context, newest int) error {
	return c.update(ctx, func(record *Shard) { record.Checkpoints, record.Status = record.Checkpoints[newest:], nil })
}

// essential returns the indexes of the checkpoints that are always kept: the newest, the one before in case
// that is damaged, and the newest whose output is all in the sinks, in case the stream is lost. Some may be -1.
func essential(all []Checkpoint, sunk uint64) []int {
	before := slices.IndexFunc(all, func(c Checkpoint) bool { return !c.sameState(&all[0]) })
	safe := slices.IndexFunc(all, func(c Checkpoint) bool { return c.Stream == all[0].Stream && c.LastOutput <= sunk })
	return []int{0, before, safe}
}

// fewest keeps only the essential checkpoints, for a stream that cannot lose its tail.
func fewest(all []Checkpoint, sunk uint64) (kept []Checkpoint) {
	needed := essential(all, sunk)
	for i, c := range all {
		if slices.Contains(needed, i) {
			kept = append(kept, c)
		}
	}
	return kept
}

// thin keeps the essential checkpoints, and older ones in case the stream loses its tail.
//
// The older ones include those on each side of a change of stream or topics. To go
// further back across that would repeat output, or need records that are gone.
func thin(all []Checkpoint, sunk uint64) (kept []Checkpoint) {
	changesAfter := func(i int) bool {
		return i > 0 && i < len(all) && (all[i].Stream != all[i-1].Stream || all[i].Topics != all[i-1].Topics)
	}
	needed := essential(all, sunk)
	var anchor time.Time
	for i, c := range slices.Backward(all) {
		inReach := i == 0 || all[0].Taken.Sub(all[i-1].Taken) < horizon
		spaced := inReach && (c.Taken.Sub(anchor) >= spacing || changesAfter(i) || changesAfter(i+1))
		if spaced {
			anchor = c.Taken
		}
		if spaced || slices.Contains(needed, i) {
			kept = append(kept, c)
		}
	}
	slices.Reverse(kept)
	return kept
}

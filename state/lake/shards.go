package lake

import (
	"fmt"
	"slices"
	"strings"
)

// The shards of a stream land their rides side by side, each with a mark, journals and files of its own.
//
//   - Shards of one layout, which is a number of shards, share no ride. So they look no ids up in
//     each other's files, and their appends do not conflict.
//   - A layout follows another only once that has caught up. Its sources stay in the table, since
//     the stream may yet lose messages that they have read, and bring those rides to other shards.

// Source is where a batch's rides come from: one shard of a stream or, if it is zero, files.
type Source struct {
	Stream string
	// Shard counts from 0. With no more than one shard, the source is the whole stream.
	Shard, Shards int
}

const shardLayout = "shard-%d-of-%d"

func (s Source) isStream() bool { return s.Stream != "" }
func (s Source) isShard() bool  { return s.Shards > 1 }
func (s Source) whole() Source  { return Source{Stream: s.Stream} }

// normal returns the one form of a source that can be compared.
func (s Source) normal() Source {
	if s.isShard() {
		return s
	}
	return s.whole()
}

func (s Source) shardName() string { return fmt.Sprintf(shardLayout, s.Shard, s.Shards) }

// sourceNamed returns a stream's shard, or the whole stream if the name is not a shard's.
func sourceNamed(stream, shardName string) Source {
	s := Source{Stream: stream}
	if shardName == "" {
		return s
	}
	if _, err := fmt.Sscanf(shardName, shardLayout, &s.Shard, &s.Shards); err != nil {
		return s.whole()
	}
	return s
}

// sourcesOf returns the whole stream, and each of its shards that has ever committed.
func (t *Table) sourcesOf(stream string) []Source {
	sources := []Source{{Stream: stream}}
	prefix := sources[0].app(":")
	for app := range t.txns {
		name, found := strings.CutPrefix(app, prefix)
		if !found {
			continue
		}
		if s := sourceNamed(stream, name); s.app(sequenceTxn) == app {
			sources = append(sources, s)
		}
	}
	return sources
}

// otherLayouts returns the sources of a stream that had another number of shards.
func (t *Table) otherLayouts(s Source) []Source {
	return slices.DeleteFunc(t.sourcesOf(s.Stream), func(other Source) bool { return other.Shards == s.Shards })
}

// markHolder returns the source whose mark counts for one. A shard that has never committed
// has that of the whole stream, which is all that format 1 stored.
func (t *Table) markHolder(s Source) Source {
	if t.txns[s.app(sequenceTxn)] == nil {
		return s.whole()
	}
	return s
}

// isOfShard reports whether an action stores a shard's mark.
func isOfShard(a action) bool {
	return a.Txn != nil && strings.HasPrefix(a.Txn.AppID, streamApps) && strings.Contains(a.Txn.AppID, ":shard-")
}

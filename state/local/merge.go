package local

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Each checkpoint of a slow stream adds a small table to each keyspace. Pebble never merges tables
// that overlap no others, so in a week there would be tens of thousands, all listed in every checkpoint.
const (
	smallTableBytes = 1 << 20
	tablesInMerge   = 16
)

// span is the keys of some tables, with both its ends, and the size of those tables.
type span struct {
	first, last []byte
	bytes       uint64
}

func (s span) overlaps(other span) bool {
	return bytes.Compare(s.first, other.last) <= 0 && bytes.Compare(other.first, s.last) <= 0
}

// spanOf joins spans that are in order of their first keys.
func spanOf(sorted []span) span {
	whole := span{first: sorted[0].first}
	for _, s := range sorted {
		whole.bytes += s.bytes
		if bytes.Compare(s.last, whole.last) > 0 {
			whole.last = s.last
		}
	}
	return whole
}

// mergeSmallTables merges one run of small tables, if there is one.
func (d *database) mergeSmallTables(ctx context.Context) error {
	levels, err := d.pebble.SSTables()
	if err != nil {
		return err
	}
	var tables []span
	for _, table := range slices.Concat(levels...) {
		tables = append(tables, span{table.Smallest.UserKey, table.Largest.UserKey, table.Size})
	}
	run, found := d.smallRun(tables)
	if !found {
		return nil
	}
	// Written again, its two ends make a table that overlaps all of it.
	for _, key := range [][]byte{run.first, run.last} {
		if err := d.rewrite(key); err != nil {
			return err
		}
	}
	if err := d.dropReader(); err != nil {
		return err
	}
	return d.pebble.Compact(ctx, run.first, append(slices.Clone(run.last), 0), false)
}

// smallRun finds small tables that can become one, without storing much else again.
func (d *database) smallRun(tables []span) (run span, found bool) {
	small := slices.DeleteFunc(slices.Clone(tables), func(s span) bool { return s.bytes >= smallTableBytes })
	slices.SortFunc(small, func(a, b span) int { return bytes.Compare(a.first, b.first) })
	for ; len(small) >= tablesInMerge; small = small[1:] {
		run = spanOf(small[:tablesInMerge])
		if limit := d.extents.tableLimit(run.first); limit != nil && bytes.Compare(run.last, limit) >= 0 {
			continue
		}
		if bytesOverlapping(tables, run) <= 2*run.bytes+smallTableBytes {
			return run, true
		}
	}
	return span{}, false
}

func bytesOverlapping(tables []span, run span) (sum uint64) {
	for _, table := range tables {
		if table.overlaps(run) {
			sum += table.bytes
		}
	}
	return sum
}

// rewrite writes a key as it already is.
func (d *database) rewrite(key []byte) error {
	value, err := d.get(key)
	if err != nil {
		return err
	}
	if value == "" {
		return d.pebble.Delete(key, pebble.NoSync)
	}
	return d.pebble.Set(key, []byte(value), pebble.NoSync)
}

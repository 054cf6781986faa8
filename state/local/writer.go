package local

import (
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// leastTableBytes is the smallest run that gets a table of its own. Pebble never merges tables
// that overlap no others, so small ones would pile up.
const leastTableBytes = 256 << 10

// writer hands sorted changes to Pebble, so that few of them have to be compacted.
//
// It gathers a table's worth at a time, and cuts that into runs of keys that lie close together.
// A long run becomes a table, which goes straight to the lowest level if it overlaps nothing,
// and is then never written again. Short runs, such as stray keys, go through the memtable.
type writer struct {
	db           *pebble.DB
	files        *filesystem
	extents      *extents
	tableOptions sstable.WriterOptions

	// What is gathered is all of one keyspace.
	keyspace byte
	gathered []change
	bytes    []byte // their keys and values

	// These await the commit.
	batch  *pebble.Batch
	tables []string
}

// change has its key at bytes[start:split], and its value at bytes[split:end].
type change struct {
	position          uint64
	start, split, end int
}

func (c change) deletes() bool { return c.split == c.end }

func (w *writer) add(key, value []byte) error {
	if keyspaceOf(key) != w.keyspace || len(w.bytes) >= tableBytes {
		if err := w.writeGathered(); err != nil {
			return err
		}
		w.keyspace = keyspaceOf(key)
	}
	c := change{position: positionOf(key), start: len(w.bytes)}
	w.bytes = append(w.bytes, key...)
	c.split = len(w.bytes)
	w.bytes = append(w.bytes, value...)
	c.end = len(w.bytes)
	w.gathered = append(w.gathered, c)
	return nil
}

// commit makes all that has been added visible.
func (w *writer) commit() error {
	if err := w.writeGathered(); err != nil {
		return err
	}
	// The tables go first: they would have to wait for a flush if the batch lay among them.
	if len(w.tables) > 0 {
		if err := w.db.Ingest(context.Background(), w.tables); err != nil {
			return err
		}
		w.tables = nil
	}
	batch := w.batch
	if batch == nil {
		return nil
	}
	w.batch = nil
	defer batch.Close()
	return batch.Commit(pebble.NoSync)
}

func (w *writer) writeGathered() error {
	if len(w.gathered) == 0 {
		return nil
	}
	var added []extent
	for _, run := range cutAtWideGaps(nil, w.gathered) {
		for _, part := range w.cutAroundOverlap(run) {
			if err := w.writeRun(part); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(run, func(c change) bool { return !c.deletes() }) {
			added = append(added, extentOf(run))
		}
	}
	w.extents.add(w.keyspace, added)
	w.gathered, w.bytes = w.gathered[:0], w.bytes[:0]
	return nil
}

func extentOf(run []change) extent {
	return extent{First: run[0].position, Last: run[len(run)-1].position}
}

// cutAtWideGaps appends the runs of some changes, none of which has a wide gap in it.
func cutAtWideGaps(runs [][]change, changes []change) [][]change {
	wide := extentOf(changes).wideGap()
	start := 0
	for i := 1; i < len(changes); i++ {
		if changes[i].position-changes[i-1].position > wide {
			runs = cutAtWideGaps(runs, changes[start:i])
			start = i
		}
	}
	if start == 0 {
		return append(runs, changes)
	}
	return cutAtWideGaps(runs, changes[start:])
}

// cutAroundOverlap parts the ends of a run that lie beyond what is stored from its middle, which
// alone will have to be compacted.
func (w *writer) cutAroundOverlap(run []change) [][]change {
	overlaps := func(c change) bool { return w.extents.cover(w.keyspace, c.position) }
	start := slices.IndexFunc(run, overlaps)
	if start < 0 {
		return [][]change{run}
	}
	end := len(run)
	for !overlaps(run[end-1]) {
		end--
	}
	return [][]change{run[:start], run[start:end], run[end:]}
}

func (w *writer) writeRun(run []change) error {
	if len(run) == 0 {
		return nil
	}
	if run[len(run)-1].end-run[0].start >= leastTableBytes {
		return w.writeTable(run)
	}
	if w.batch == nil {
		w.batch = w.db.NewBatch()
	}
	set := func(key, value []byte) error { return w.batch.Set(key, value, nil) }
	remove := func(key []byte) error { return w.batch.Delete(key, nil) }
	return w.apply(run, set, remove)
}

func (w *writer) writeTable(run []change) error {
	name := fmt.Sprintf("new-%d.sst", len(w.tables))
	file, err := w.files.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w.tables = append(w.tables, name)
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), w.tableOptions)
	if err := w.apply(run, table.Set, table.Delete); err != nil {
		_ = table.Close() // It would repeat the error.
		return err
	}
	return table.Close()
}

func (w *writer) apply(run []change, set func(key, value []byte) error, remove func(key []byte) error) error {
	for _, c := range run {
		var err error
		if key := w.bytes[c.start:c.split]; c.deletes() {
			err = remove(key)
		} else {
			err = set(key, w.bytes[c.split:c.end])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

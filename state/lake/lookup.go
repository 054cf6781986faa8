package lake

import (
	"maps"
	"path"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// A stream repeats no ride, and nor does one load of files, but two of them can
// overlap. So a batch looks each ride up among those of its month that came by
// another way. While one stream alone feeds a month, there are none. A stream
// that has been rewound does repeat rides, which are looked up in its lost tail.

// mostLookups bounds the open files of a table's cache of ids.
const mostLookups = 128

// lookup is the ids in some files.
type lookup struct {
	files []string
	ids   *idSet // nil once it has left the cache
}

// isInLostTail reports whether a ride had landed past a place that the stream has gone back to.
func (b *Batch) isInLostTail(id event.ID) (bool, error) {
	if err := b.findTails(); err != nil {
		return false, err
	}
	if len(b.tailFiles) == 0 {
		return false, nil
	}
	key := tailTxn + b.source.Stream
	if !b.lookups[key].isOpen() {
		var tails []idSource
		for _, name := range b.tailFiles {
			tails = append(tails, b.table.idsInFile(name, 0))
		}
		if err := b.openLookup(key, b.tailFiles, concatIDs(tails)); err != nil {
			return false, err
		}
	}
	return b.lookups[key].ids.has(id)
}

// findTails learns, once, which of the stream's lost tails still have their files.
func (b *Batch) findTails() error {
	if b.tailsFound {
		return nil
	}
	b.tailFiles = nil
	for _, tail := range slices.Sorted(maps.Values(b.tails)) {
		address := b.table.tailPath(tail)
		switch exists, err := storage.Exists(b.table.ctx, address); {
		case err != nil:
			return err
		case exists:
			b.tailFiles = append(b.tailFiles, address)
		default:
			b.tailIsGone = true
		}
	}
	b.tailsFound = true
	return nil
}

// hasLanded reports whether a ride is in the table.
func (b *Batch) hasLanded(month string, id event.ID) (bool, error) {
	files, listed := b.checked[month]
	if !listed {
		files = b.overlapping(month)
		b.checked[month] = files
	}
	if len(files) == 0 {
		return false, nil
	}
	if !b.lookups[month].isOpen() {
		if err := b.openLookup(month, files, b.table.idsInParquet(files)); err != nil {
			return false, err
		}
	}
	return b.lookups[month].ids.has(id)
}

func (l *lookup) isOpen() bool { return l != nil && l.ids != nil }

// openLookup reads the ids of some files, unless the table has them from an earlier batch.
func (b *Batch) openLookup(key string, files []string, source idSource) error {
	t := b.table
	if cached := t.lookups[key]; cached != nil && slices.Equal(cached.files, files) {
		b.lookups[key] = cached
		return nil
	}
	t.evictLookup(key)
	// Any will do. Evicting the oldest would miss every time on months that come in turn.
	for other := range t.lookups {
		if len(t.lookups) < mostLookups {
			break
		}
		t.evictLookup(other)
	}
	ids, err := newIDSet(source, runIDs)
	if err != nil {
		return err
	}
	t.lookups[key] = &lookup{files, ids}
	b.lookups[key] = t.lookups[key]
	return nil
}

// followRewrites spares a month's ids from being read again, since copies hold the ids of their originals.
func (t *Table) followRewrites(rewrites map[string]*rewrite) {
	for name, r := range rewrites {
		cached := t.lookups[path.Dir(name)]
		if cached == nil || !slices.Contains(cached.files, name) {
			continue
		}
		if r.dropsRows {
			t.evictLookup(path.Dir(name))
			continue
		}
		files := slices.DeleteFunc(slices.Clone(cached.files), func(other string) bool { return other == name })
		for _, f := range r.copies {
			files = append(files, f.Path)
		}
		slices.Sort(files)
		cached.files = files
	}
}

func (t *Table) evictLookup(key string) {
	if l := t.lookups[key]; l != nil {
		l.ids.close()
		l.ids = nil
		delete(t.lookups, key)
	}
}

// overlapping returns a month's files that may hold rides of the batch, in order.
func (b *Batch) overlapping(month string) (files []string) {
	skipOwn := b.source.isStream() && !b.tailIsGone && !b.MayRepeat
	for name, f := range b.table.files {
		if skipOwn && f.Tags[sourceTag] == b.source.Stream {
			continue
		}
		if path.Dir(name) == month {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return files
}

var idColumn = event.Columns[event.ID]{event.NewColumn("id", func(id *event.ID) event.Value { return id })}

func (t *Table) idsInParquet(files []string) idSource {
	return func(visit func(*event.ID) error) error {
		for _, name := range files {
			if err := readRows(t, name, idColumn, visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// checkOverlap returns [ErrConflict] if another writer has added one of the
// batch's rides since it was looked up.
func (b *Batch) checkOverlap() error {
	for month, checked := range b.checked {
		added := slices.DeleteFunc(b.overlapping(month), func(name string) bool {
			_, found := slices.BinarySearch(checked, name)
			return found
		})
		if len(added) == 0 {
			continue
		}
		if err := b.checkOverlapWith(month, added); err != nil {
			return err
		}
	}
	return nil
}

func (b *Batch) checkOverlapWith(month string, added []string) error {
	theirs, err := newIDSet(b.table.idsInParquet(added), runIDs)
	if err != nil {
		return err
	}
	defer theirs.close()
	var ours []string
	for _, f := range b.files.done {
		if path.Dir(f.Path) == month {
			ours = append(ours, f.Path)
		}
	}
	overlaps := false
	err = b.table.idsInParquet(ours)(func(id *event.ID) error {
		found, err := theirs.has(*id)
		overlaps = overlaps || found
		return err
	})
	if overlaps {
		return ErrConflict
	}
	return err
}

package lake

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// A revision is copy-on-write: the commit that stores the stream's mark also swaps
// the file that holds the ride for a copy with the new row.
//
//   - A copy has the same rides as its original, in the same order and with the same
//     source. So whatever looks rides up by id is not affected.
//   - A revision never adds a row, and never takes a row back to an earlier revision.
//     So it may be applied again, and a ride that a user has deleted stays deleted.
//   - The commit conflicts if another writer has removed an original meanwhile.

// mostRevisions bounds the memory of the batches of all shards together, at about 25 MB.
const mostRevisions = 50_000

// rewrite is a file of the table, and the copies that are to take its place.
type rewrite struct {
	original  *addFile
	copies    []*addFile
	dropsRows bool
}

// Replace has a ride take the place of its row, which is in the table or earlier in the batch.
// It does nothing if the row is of a later revision. If there is none, it counts in Absent.
func (b *Batch) Replace(ride *event.Prediction) error { return b.table.explain(b.replace(ride)) }

func (b *Batch) replace(ride *event.Prediction) error {
	month := b.folderOf(ride)
	if b.revisions[month] == nil {
		b.revisions[month] = &revisions{byID: map[event.ID]*revision{}}
	}
	b.revisions[month].add(ride)
	if b.unapplied++; b.unapplied < mostRevisions/max(1, b.source.Shards) {
		return nil
	}
	return b.applyRevisions()
}

// applyRevisions finishes the batch's files, and puts in them and in copies the revisions that it holds.
func (b *Batch) applyRevisions() error {
	if err := b.files.finish(); err != nil {
		return err
	}
	for month, pending := range b.revisions {
		pending.sort()
		if err := b.reviseMonth(month, pending); err != nil {
			return err
		}
		b.Absent += pending.absent()
	}
	clear(b.revisions)
	b.unapplied = 0
	return nil
}

func (b *Batch) reviseMonth(month string, pending *revisions) error {
	if err := b.reviseUncommitted(&b.files.done, month, pending); err != nil {
		return err
	}
	for _, earlier := range b.rewrites {
		if err := b.reviseUncommitted(&earlier.copies, month, pending); err != nil {
			return err
		}
	}
	for _, f := range b.candidates(month, pending) {
		copies, err := b.table.revise(f, pending)
		if err != nil {
			return err
		}
		if copies != nil {
			b.rewrites[f.Path] = &rewrite{original: f, copies: copies}
		}
	}
	return nil
}

// reviseUncommitted swaps files for their copies at once, since no reader has seen them.
func (b *Batch) reviseUncommitted(files *[]*addFile, month string, pending *revisions) error {
	for i, f := range slices.Backward(*files) {
		if path.Dir(f.Path) != month {
			continue
		}
		copies, err := b.table.revise(f, pending)
		if err != nil {
			return err
		}
		if copies != nil {
			b.table.removeFiles(f)
			*files = slices.Replace(*files, i, i+1, copies...)
		}
	}
	return nil
}

// candidates returns the table's files that may hold revised rides. The search ends once every
// ride is found, so those of the batch's own source are first, and of those the smallest.
func (b *Batch) candidates(month string, pending *revisions) (files []*addFile) {
	for name, f := range b.table.files {
		if path.Dir(name) == month && b.rewrites[name] == nil && pending.soughtIn(f.pickups) {
			files = append(files, f)
		}
	}
	distance := func(f *addFile) int {
		switch source := f.source(); {
		case source == b.source:
			return 0
		case source.Stream != b.source.Stream || source.Shards != b.source.Shards:
			return 1
		}
		return 2 // A shard beside ours has other rides.
	}
	slices.SortFunc(files, func(a, b *addFile) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.Size, b.Size))
	})
	return files
}

// revise returns the copies of a file, or nil if none of its rows is to be replaced.
func (t *Table) revise(f *addFile, pending *revisions) (copies []*addFile, err error) {
	if !pending.soughtIn(f.pickups) {
		return nil, nil
	}
	stale, pickups := false, never
	err = readRows(t, f.Path, versionColumns, func(row *version) error {
		stale = pending.find(row) || stale
		pickups = pickups.including(row.pickup)
		return nil
	})
	if err == nil {
		f.pickups = pickups // so that a file with no statistics is not read at every commit
	}
	if err == nil && stale {
		copies, err = t.copyInPieces(f, pending.own, pending.apply)
	}
	if err != nil {
		return nil, fmt.Errorf("revising rides: %w", err)
	}
	return copies, nil
}

// rewriteActions swaps each original for its copies.
func (b *Batch) rewriteActions() (actions []action) {
	now := b.table.now()
	for _, r := range b.rewrites {
		tombstone := &removeFile{
			Path: r.original.Path, DeletionTimestamp: now.UnixMilli(), DataChange: true,
			Extended: true, PartitionValues: r.original.PartitionValues, Size: r.original.Size,
		}
		if !r.dropsRows {
			tombstone.Tags = revisedAt(nil, now)
		}
		actions = append(actions, action{Remove: tombstone})
		for _, f := range r.copies {
			f.DataChange = true
			actions = append(actions, action{Add: f})
		}
	}
	return actions
}

// dropRows has the batch swap a file for a copy without some rows, which are marked by their places.
func (b *Batch) dropRows(f *addFile, dropped []bool) (err error) {
	r := &rewrite{original: f, dropsRows: true}
	if slices.Contains(dropped, false) {
		r.copies, err = b.table.copyFile(f, copying{mostRows: fileRows, dropped: dropped})
	}
	if err == nil {
		b.rewrites[f.Path] = r
	}
	return err
}

func (b *Batch) dropRewrites() {
	for _, r := range b.rewrites {
		b.table.removeFiles(r.copies...)
	}
	clear(b.rewrites)
}

// checkRewrites fails unless the table still has each original, and lets it be removed.
func (b *Batch) checkRewrites() error {
	if len(b.rewrites) == 0 {
		return nil
	}
	for name := range b.rewrites {
		if b.table.files[name] == nil {
			return ErrConflict
		}
	}
	return b.table.checkRevisable()
}

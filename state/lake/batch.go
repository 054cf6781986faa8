package lake

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// Batch is rides on their way into the table. None is part of it until the
// batch is committed, and then all are. The caller must abort it in any case.
type Batch struct {
	// Repeats counts the rides that were left out because they had landed before.
	Repeats int64
	// Absent counts the revisions that were left out because their rides have no row. It is whole after the commit.
	Absent int64
	// MayRepeat, set before a ride is added, has it looked up among the stream's own rides too.
	MayRepeat bool

	table   *Table
	source  Source
	files   *partitionWriter
	journal *journal            // of a stream's batch, from its first ride
	load    *loadWriter         // of a batch of files, if they are recorded
	reloads census              // of a reload, whose rides are not looked up, since they take the place of their rows
	folders map[[2]int64]string // by year and month

	revisions map[string]*revisions // by month, those that are in no file yet
	unapplied int                   // how many those are, at most
	rewrites  map[string]*rewrite   // by the original's path

	tails      map[Source]int64    // names the stream's lost tails, as they were when the batch began
	tailsFound bool                // and so the next two are set
	tailFiles  []string            // in order, those that are still there
	tailIsGone bool                // the file of one has been deleted
	checked    map[string][]string // by month, the files that its rides were looked up in
	lookups    map[string]*lookup  // those of the table's that are known to be for those files
}

// Begin starts a batch of rides from a source.
func (t *Table) Begin(source Source) *Batch {
	return &Batch{
		table:     t,
		source:    source.normal(),
		files:     newPartitionWriter(t, fileRows, t.own()),
		folders:   map[[2]int64]string{},
		revisions: map[string]*revisions{},
		rewrites:  map[string]*rewrite{},
		tails:     t.tailsOf(source.Stream),
		checked:   map[string][]string{},
		lookups:   map[string]*lookup{},
	}
}

// folderOf names the partition of a ride.
func (b *Batch) folderOf(ride *event.Prediction) string {
	return b.folderAt(ride.From.Year.Value, ride.From.Month.Value)
}

func (b *Batch) folderAt(year, month int64) string {
	folder, ok := b.folders[[2]int64{year, month}]
	if !ok {
		folder = fmt.Sprintf("%s=%d/%s=%d", partitionColumns[0], year, partitionColumns[1], month)
		b.folders[[2]int64{year, month}] = folder
	}
	return folder
}

// Add writes a ride to the file of its month, unless it has landed before. A stream's ride
// that has may still be newer than its row, and then replaces it.
func (b *Batch) Add(ride *event.Prediction) error {
	if err := b.add(ride); err != nil {
		return b.table.explain(err)
	}
	return nil
}

func (b *Batch) add(ride *event.Prediction) error {
	if err := b.addToJournal(&ride.ID); err != nil {
		return err
	}
	month := b.folderOf(ride)
	if b.reloads != nil {
		b.reloads.add(&ride.Trip)
	}
	landed, err := b.isRepeat(month, ride.ID)
	if err != nil {
		return err
	}
	if !landed {
		return b.files.write(month, ride)
	}
	b.Repeats++
	mayBringTip := ride.Fare.Tip.Valid && !ride.Replay.Value // see [version.supersedes]
	if b.source.isStream() && (ride.Revision.Value > 0 || mayBringTip) {
		return b.replace(ride)
	}
	return nil
}

// isRepeat reports whether a ride has landed before.
func (b *Batch) isRepeat(month string, id event.ID) (bool, error) {
	if lost, err := b.isInLostTail(id); err != nil || lost || b.reloads != nil {
		return lost, err
	}
	return b.hasLanded(month, id)
}

// addToJournal notes a ride, if it is a stream's.
func (b *Batch) addToJournal(id *event.ID) error {
	if !b.source.isStream() {
		return nil
	}
	if err := b.startJournal(); err != nil {
		return err
	}
	return b.journal.add(id)
}

// Has reports whether the table has a ride.
func (b *Batch) Has(ride *event.Prediction) (bool, error) {
	has, err := b.hasLanded(b.folderOf(ride), ride.ID)
	return has, b.table.explain(err)
}

func (b *Batch) startJournal() (err error) {
	if b.journal == nil {
		b.journal, err = b.table.createJournal()
	}
	return err
}

// commit adds the batch's files, with tags, in one version with other actions.
// It returns [ErrConflict] once valid no longer holds.
func (b *Batch) commit(operation string, tags map[string]string, actions []action, valid func() bool) error {
	if err := b.applyRevisions(); err != nil {
		return b.table.explain(err)
	}
	if len(b.rewrites) > 0 && operation == write {
		operation = merge
	}
	actions = append(actions, b.rewriteActions()...)
	for _, file := range b.files.done {
		file.DataChange, file.Tags = operation != optimize, withTags(file.Tags, tags)
		actions = append(actions, action{Add: file})
	}
	if err := b.table.checkAdded(actions); err != nil {
		return b.table.explain(err)
	}
	err := b.table.commit(operation, actions, func() error {
		if !valid() {
			return ErrConflict
		}
		if err := b.checkRewrites(); err != nil {
			return err
		}
		if slices.ContainsFunc(actions, b.table.addsRemovedFile) {
			return ErrConflict
		}
		return b.checkOverlap()
	})
	if err == nil {
		b.table.followRewrites(b.rewrites)
	}
	if err == nil || errors.Is(err, storage.ErrUncertain) {
		b.files.done, b.journal, b.load = nil, nil, nil // The log may name them.
		clear(b.rewrites)
	}
	return b.table.explain(err)
}

// checkAdded fails if a file that some actions add is not there, as after a VACUUM that spared nothing.
func (t *Table) checkAdded(actions []action) error {
	for _, a := range actions {
		if a.Add == nil {
			continue
		}
		if _, err := storage.Stat(t.ctx, t.filePath(a.Add.Path)); err != nil {
			return fmt.Errorf("looking for a new file: %w", err)
		}
	}
	return nil
}

// addsRemovedFile reports whether [Forget] has taken a new file for a crash's leftover.
func (t *Table) addsRemovedFile(a action) bool { return a.Add != nil && t.removed[a.Add.Path] != nil }

// Abort removes the files of a batch, unless it was committed.
func (b *Batch) Abort() {
	b.files.discard()
	b.dropRewrites()
	if b.load != nil {
		b.load.discard()
		b.load = nil
	}
	if b.journal != nil {
		b.journal.discard()
		b.journal = nil
	}
}

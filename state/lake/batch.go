package lake

import (
	"errors"
	"fmt"
	"os"

	"github.com/tipstream/tipstream/event"
)

// Batch is rides on their way into the table. None is part of it until the
// batch is committed, and then all are. The caller must abort it in any case.
type Batch struct {
	// Repeats counts the rides that were left out because they had landed before.
	Repeats int64
	// MayRepeat, set before a ride is added, has it looked up among the stream's own rides too.
	MayRepeat bool

	table   *Table
	stream  string
	files   partitionWriter
	journal *journal            // of a stream's batch, from its first ride
	folders map[[2]int64]string // by year and month

	tail       int64               // names the stream's lost tail, as it was when the batch began
	tailIsGone bool                // its file has been deleted
	checked    map[string][]string // by month, the files that its rides were looked up in
	lookups    map[string]*lookup  // those of the table's that are known to be for those files
}

// Begin starts a batch of rides from a stream or, given "", from files.
func (t *Table) Begin(stream string) *Batch {
	tail := t.streamTxn(stream, tailTxn)
	return &Batch{
		table:      t,
		stream:     stream,
		files:      partitionWriter{table: t, spill: spill{table: t, months: map[string]*spilledMonth{}}},
		folders:    map[[2]int64]string{},
		tail:       tail,
		tailIsGone: tail != 0 && !exists(t.tailPath(tail)),
		checked:    map[string][]string{},
		lookups:    map[string]*lookup{},
	}
}

// folderOf names the partition of a ride.
func (b *Batch) folderOf(ride *event.Prediction) string {
	month := [2]int64{ride.From.Year.Value, ride.From.Month.Value}
	folder, ok := b.folders[month]
	if !ok {
		folder = fmt.Sprintf("%s=%d/%s=%d", partitionColumns[0], month[0], partitionColumns[1], month[1])
		b.folders[month] = folder
	}
	return folder
}

// Add writes a ride to the file of its month, unless it has landed before.
func (b *Batch) Add(ride *event.Prediction) error {
	if err := b.add(ride); err != nil {
		return b.table.explain(err)
	}
	return nil
}

func (b *Batch) add(ride *event.Prediction) error {
	if b.stream != "" {
		if err := b.startJournal(); err != nil {
			return err
		}
		if err := b.journal.add(&ride.ID); err != nil {
			return err
		}
	}
	month := b.folderOf(ride)
	landed, err := b.hasLanded(month, ride.ID)
	if err != nil {
		return err
	}
	if landed {
		b.Repeats++
		return nil
	}
	return b.files.write(month, ride)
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
	if err := b.files.finish(); err != nil {
		return b.table.explain(err)
	}
	for _, file := range b.files.done {
		file.DataChange, file.Tags = operation != optimize, tags
		actions = append(actions, action{Add: file})
	}
	err := b.table.commit(operation, actions, func() error {
		if !valid() {
			return ErrConflict
		}
		for _, file := range b.files.done {
			if _, err := os.Stat(b.table.filePath(file.Path)); err != nil {
				return fmt.Errorf("a new file has gone: %w", err)
			}
		}
		return b.checkOverlap()
	})
	if err == nil || errors.Is(err, errUncertain) {
		b.files.done, b.journal = nil, nil // The log may name them.
	}
	return b.table.explain(err)
}

// Abort removes the files of a batch, unless it was committed.
func (b *Batch) Abort() {
	b.files.discard()
	if b.journal != nil {
		discard(b.journal.file)
		b.journal = nil
	}
}

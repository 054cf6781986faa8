package lake

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

const tailPrefix = "tail-"

func (t *Table) tailPath(name int64) string {
	return t.privatePath(fmt.Sprintf("%s%016x.ids", tailPrefix, name))
}

// Rewind is a step back in a stream that had lost messages which the lake had read.
type Rewind struct {
	From, To uint64 // sequences
}

// Rewound reports whether the last call of [Table.Resume] had to go back.
func (t *Table) Rewound() (Rewind, bool) {
	if t.rewound == nil {
		return Rewind{}, false
	}
	return *t.rewound, true
}

// Resume returns the mark after which a source's rides have yet to be added.
// Given a mark, rewind returns its sequence if the stream still holds that
// message, or else the sequence of the last message from before it.
//
// A stream that has lost its tail gets those rides again, in any order and at any
// time. Resume removes none. It stores the ids that had landed past the place that
// it goes back to, and every later batch of the stream leaves those rides out,
// whether the table still has them or a user has deleted them.
func (t *Table) Resume(source Source, rewind func(Mark) (uint64, error)) (Mark, error) {
	source, t.rewound = source.normal(), nil
	if err := t.Refresh(); err != nil {
		return Mark{}, err
	}
	if err := t.checkStore(); err != nil {
		return Mark{}, err
	}
	if err := t.reserveID(); err != nil {
		return Mark{}, err
	}
	if err := t.rewindIfLost(t.markHolder(source), rewind); err != nil {
		return Mark{}, err
	}
	for _, earlier := range t.otherLayouts(source) {
		if t.mark(earlier).Sequence <= t.mark(source).Sequence {
			continue // The stream has a later message.
		}
		if err := t.rewindIfLost(earlier, rewind); err != nil {
			return Mark{}, err
		}
	}
	return t.mark(source), nil
}

// rewindIfLost takes a source back to a message that the stream has. Several shards may try at once.
func (t *Table) rewindIfLost(source Source, rewind func(Mark) (uint64, error)) error {
	for {
		if err := t.tryRewind(source, rewind); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (t *Table) tryRewind(source Source, rewind func(Mark) (uint64, error)) error {
	last := t.mark(source)
	if last.Sequence == 0 {
		return nil
	}
	asked := last
	if asked.Stamp == 0 {
		asked.Stamp = t.streamTxn(source, boundTxn) // Without a time, a second loss could go unseen.
	}
	to, err := rewind(asked)
	if err != nil || to == last.Sequence {
		return err
	}
	if to > last.Sequence {
		to = 0 // It has older messages than ours in their place, so it is another stream, of which we have read none.
	}
	if err := t.commitRewind(source, to, asked.Stamp); err != nil {
		return t.explain(err)
	}
	t.rewound = &Rewind{From: last.Sequence, To: to}
	return nil
}

// tailsOf names the lost tail of each source of a stream that has one.
func (t *Table) tailsOf(stream string) map[Source]int64 {
	tails := map[Source]int64{}
	for _, source := range t.sourcesOf(stream) {
		if tail := t.streamTxn(source, tailTxn); tail != 0 {
			tails[source] = tail
		}
	}
	return tails
}

// knowsItsTails reports whether no source that may have had the batch's rides has been rewound since it began.
func (b *Batch) knowsItsTails() bool {
	isRewound := func(source Source) bool { return b.table.streamTxn(source, tailTxn) != b.tails[source] }
	return !isRewound(b.source) && !slices.ContainsFunc(b.table.otherLayouts(b.source), isRewound)
}

func (t *Table) commitRewind(source Source, to uint64, bound int64) error {
	last, lastTail := t.mark(source), t.streamTxn(source, tailTxn)
	ids, journal, err := t.landedPast(source, to)
	if err != nil {
		return err
	}
	tail := newName()
	if err := t.writeTail(tail, concatIDs(ids)); err != nil {
		return err
	}
	actions := append(t.setMark(source, Mark{Sequence: to}, journal),
		t.txn(source.app(boundTxn), bound),
		t.txn(source.app(tailTxn), tail))
	err = t.commit(write, actions, func() error {
		if t.mark(source) != last || t.streamTxn(source, tailTxn) != lastTail {
			return ErrConflict
		}
		return nil
	})
	if err != nil && !errors.Is(err, storage.ErrUncertain) {
		t.discard(t.tailPath(tail))
	}
	return err
}

// landedPast returns at least the ids that a stream landed after a sequence, and
// those of its earlier lost tails. It also names the newest journal that it left out.
func (t *Table) landedPast(source Source, sequence uint64) (ids []idSource, journal int64, err error) {
	unjournaled := t.mark(source).Sequence // The ids have all that is after this.
	journal = t.streamTxn(source, journalTxn)
	for journal != 0 {
		header, err := t.readJournalHeader(t.journalPath(journal))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, 0, err
		}
		if header.Through <= sequence {
			break
		}
		ids = append(ids, t.idsInFile(t.journalPath(journal), journalHeaderBytes))
		if header.Through >= unjournaled {
			unjournaled = header.After
		}
		journal = header.Previous
	}
	if tail := t.streamTxn(source, tailTxn); tail != 0 {
		switch exists, err := storage.Exists(t.ctx, t.tailPath(tail)); {
		case err != nil:
			return nil, 0, err
		case exists:
			ids = append(ids, t.idsInFile(t.tailPath(tail), 0))
		default: // Any of the source's files may hold rides of the tail whose file has gone.
			sequence, unjournaled = 0, t.mark(source).Sequence
		}
	}
	if unjournaled <= sequence {
		return ids, journal, nil
	}
	files, err := t.filesPast(source, sequence)
	return append(ids, t.idsInParquet(files)), journal, err
}

// filesPast stands in for journals that have expired, or were never written. It
// returns a stream's files with rides after a sequence, and the files that another
// program has deleted rides from and not yet vacuumed.
func (t *Table) filesPast(source Source, sequence uint64) (files []string, err error) {
	for name, f := range t.files {
		if f.source() == source && t.through(f) > sequence {
			files = append(files, name)
		}
	}
	for name, tombstone := range t.removed {
		// One with no size is from tipstream, which once removed rides in order to land them again.
		deleted := tombstone.DataChange && tombstone.Size > 0 && tombstone.Tags[revisedTag] == ""
		if !deleted {
			continue
		}
		if exists, err := storage.Exists(t.ctx, t.filePath(name)); err != nil {
			return nil, err
		} else if exists {
			files = append(files, name)
		}
	}
	return files, nil
}

func (t *Table) writeTail(name int64, ids idSource) error {
	file, err := t.startFile(t.tailPath(name))
	if err != nil {
		return err
	}
	defer file.abort()
	err = ids(func(id *event.ID) error {
		_, err := file.Write(id[:])
		return err
	})
	if err == nil {
		_, err = file.finish()
	}
	return err
}

package lake

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tipstream/tipstream/event"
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

// Resume returns the mark after which a stream's rides have yet to be added.
// Given a mark, rewind returns its sequence if the stream still holds that
// message, or else the sequence of the last message from before it.
//
// A stream that has lost its tail gets those rides again, in any order and at any
// time. Resume removes none. It stores the ids that had landed past the place that
// it goes back to, and every later batch of the stream leaves those rides out,
// whether the table still has them or a user has deleted them.
func (t *Table) Resume(stream string, rewind func(Mark) (uint64, error)) (Mark, error) {
	t.rewound = nil
	if err := t.refresh(); err != nil {
		return Mark{}, err
	}
	if err := t.reserveID(); err != nil {
		return Mark{}, err
	}
	last := t.mark(stream)
	asked := last
	if asked.Stamp == 0 {
		asked.Stamp = t.streamTxn(stream, boundTxn) // Without a time, a second loss could go unseen.
	}
	if last.Sequence == 0 {
		return last, nil
	}
	to, err := rewind(asked)
	if err != nil || to == last.Sequence {
		return last, err
	}
	if to > last.Sequence {
		to = 0 // It has older messages than ours in their place, so it is another stream, of which we have read none.
	}
	if err := t.commitRewind(stream, to, asked.Stamp); err != nil {
		return last, t.explain(err)
	}
	t.rewound = &Rewind{From: last.Sequence, To: to}
	return Mark{Sequence: to}, nil
}

func (t *Table) commitRewind(stream string, to uint64, bound int64) error {
	last, lastTail := t.mark(stream), t.streamTxn(stream, tailTxn)
	sources, journal, err := t.landedPast(stream, to)
	if err != nil {
		return err
	}
	tail := newName()
	if err := t.writeTail(tail, sources); err != nil {
		return err
	}
	actions := append(t.setMark(stream, Mark{Sequence: to}, journal),
		t.txn(streamApp(stream, boundTxn), bound),
		t.txn(streamApp(stream, tailTxn), tail))
	err = t.commit(write, actions, func() error {
		if t.mark(stream) != last || t.streamTxn(stream, tailTxn) != lastTail {
			return ErrConflict
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUncertain) {
		_ = os.Remove(t.tailPath(tail)) // or else it is swept up later
	}
	return err
}

// landedPast returns at least the ids that a stream landed after a sequence, and
// those of its earlier lost tails. It also names the newest journal that it left out.
func (t *Table) landedPast(stream string, sequence uint64) (sources []idSource, journal int64, err error) {
	unjournaled := t.mark(stream).Sequence // The sources have all that is after this.
	journal = t.streamTxn(stream, journalTxn)
	for journal != 0 {
		header, err := readJournalHeader(t.journalPath(journal))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, 0, err
		}
		if header.Through <= sequence {
			break
		}
		sources = append(sources, idsInFile(t.journalPath(journal), journalHeaderBytes))
		if header.Through >= unjournaled {
			unjournaled = header.After
		}
		journal = header.Previous
	}
	switch tail := t.streamTxn(stream, tailTxn); {
	case tail != 0 && exists(t.tailPath(tail)):
		sources = append(sources, idsInFile(t.tailPath(tail), 0))
	case tail != 0: // Any of the stream's files may hold rides of the tail whose file has gone.
		sequence = 0
		unjournaled = t.mark(stream).Sequence
	}
	if unjournaled > sequence {
		sources = append(sources, t.idsInParquet(t.filesPast(stream, sequence)))
	}
	return sources, journal, nil
}

// filesPast stands in for journals that have expired, or were never written. It
// returns a stream's files with rides after a sequence, and the files that another
// program has deleted rides from and not yet vacuumed.
func (t *Table) filesPast(stream string, sequence uint64) (files []string) {
	for name, f := range t.files {
		if f.Tags[sourceTag] == stream && t.through(f) > sequence {
			files = append(files, name)
		}
	}
	for name, tombstone := range t.removed {
		// One with no size is from tipstream, which once removed rides in order to land them again.
		deleted := tombstone.DataChange && tombstone.Size > 0 && tombstone.Tags[revisedTag] == ""
		if deleted && exists(t.filePath(name)) {
			files = append(files, name)
		}
	}
	return files
}

func (t *Table) writeTail(name int64, sources []idSource) error {
	if err := t.makeFolder(t.privatePath("")); err != nil {
		return err
	}
	return writeDurably(t.tailPath(name), os.Rename, func(out *bufio.Writer) error {
		for _, source := range sources {
			err := source(func(id *event.ID) error {
				_, err := out.Write(id[:])
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

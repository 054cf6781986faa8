package lake

import (
	"errors"
	"maps"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// selectionRun is how many ids a selection holds in memory, in 8 MB.
const selectionRun = 512 << 10

// Selection is some rides that are to be read from a table, each with a label. It keeps their ids on
// disk, and is quickest if they are added in order of pickup. It must be closed.
type Selection[Label comparable] struct {
	pending map[Label][]event.ID
	runs    []labelledIDs[Label] // the one that last had a ride comes first
}

type labelledIDs[Label any] struct {
	label Label
	ids   *idSet
}

// Add selects a ride.
func (s *Selection[Label]) Add(id event.ID, label Label) error {
	if s.pending == nil {
		s.pending = map[Label][]event.ID{}
	}
	s.pending[label] = append(s.pending[label], id)
	if len(s.pending[label]) < selectionRun {
		return nil
	}
	return s.flush()
}

func (s *Selection[Label]) flush() error {
	for label, ids := range s.pending {
		file, err := createScratch("ids")
		if err != nil {
			return err
		}
		set := &idSet{file: file}
		s.runs = append(s.runs, labelledIDs[Label]{label, set})
		if err := set.addRun(ids); err != nil {
			return err
		}
	}
	clear(s.pending)
	return nil
}

// Close frees its disk.
func (s *Selection[Label]) Close() {
	for _, run := range s.runs {
		run.ids.close()
	}
}

func (s *Selection[Label]) find(id event.ID) (label Label, found bool, err error) {
	for i, run := range s.runs {
		if found, err := run.ids.has(id); found || err != nil {
			s.runs[0], s.runs[i] = run, s.runs[0]
			return run.label, found, err
		}
	}
	return label, false, nil
}

// Read visits the selected rides that a table has, at their last revisions. A stream's come in the order
// in which they landed. A ride is valid only during its visit.
func (s *Selection[Label]) Read(t *Table, visit func(Label, *event.Prediction) error) error {
	if err := s.flush(); err != nil {
		return err
	}
	visitSelected := func(ride *event.Prediction) error {
		label, found, err := s.find(ride.ID)
		if !found || err != nil {
			return err
		}
		return visit(label, ride)
	}
	for _, f := range slices.SortedFunc(maps.Values(t.files), t.compareAge) {
		overlaps, err := s.overlaps(t, f)
		if overlaps {
			err = readRows(t, f.Path, t.own().withUsual(), visitSelected)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errOverlap = errors.New("the file has a selected ride")

// overlaps reads only ids, so that the files of other rides cost little.
func (s *Selection[Label]) overlaps(t *Table, f *addFile) (bool, error) {
	err := readRows(t, f.Path, idColumn, func(id *event.ID) error {
		_, found, err := s.find(*id)
		if found {
			return errOverlap
		}
		return err
	})
	return errors.Is(err, errOverlap), err
}

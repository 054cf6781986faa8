package lake

import (
	"slices"

	"github.com/tipstream/tipstream/event"
)

const (
	// mostOpen bounds memory: an open file holds a row group.
	mostOpen = 4
	// fileRows makes files of about 75 MB.
	fileRows = 1_000_000
	// spillRows rides of a month are worth a file, even if another must be closed for it.
	spillRows = 100_000
)

// partitionWriter writes rides to the files of their months. When too many files
// are open, a month's rides are spilled until there are enough for a file, so
// that rides in any order make few files.
type partitionWriter struct {
	table    *Table
	mostRows int64       // of a file
	own      ownSet      // the columns of the next file, which are all that any ride has had
	open     []*dataFile // the last was written last
	spill    spill
	done     []*addFile
}

func newPartitionWriter(t *Table, mostRows int64, own ownSet) *partitionWriter {
	return &partitionWriter{
		table:    t,
		mostRows: mostRows,
		own:      own,
		spill:    spill{months: map[string]*spilledMonth{}},
	}
}

func (w *partitionWriter) write(month string, ride *event.Prediction) error {
	if err := w.gain(ownOf(ride)); err != nil {
		return err
	}
	f := w.openFile(month)
	if f == nil {
		return w.writeWithoutFile(month, ride)
	}
	if err := f.rides.Write(ride); err != nil {
		return err
	}
	return w.finishIfFull(f)
}

// writeAll writes rides of one month.
func (w *partitionWriter) writeAll(month string, rides *Rides) error {
	if err := w.gain(ownOfAll(rides)); err != nil {
		return err
	}
	f := w.openFile(month)
	if f == nil {
		for ride := range rides.Rows() { // That finds them a file, or spills them.
			if err := w.write(month, ride); err != nil {
				return err
			}
		}
		return nil
	}
	if err := f.rides.WriteBatch(rides); err != nil {
		return err
	}
	return w.finishIfFull(f)
}

// gain has the files that are written from now on include some columns.
func (w *partitionWriter) gain(own ownSet) error {
	if w.own|own == w.own {
		return nil
	}
	w.own |= own
	return w.finishOpenFiles() // A file cannot gain a column.
}

// openFile returns a month's file, if it has one, and makes it the last.
func (w *partitionWriter) openFile(month string) *dataFile {
	i := slices.IndexFunc(w.open, func(f *dataFile) bool { return f.month == month })
	if i < 0 {
		return nil
	}
	f := w.open[i]
	if i < len(w.open)-1 {
		w.open = append(slices.Delete(w.open, i, i+1), f)
	}
	return f
}

func (w *partitionWriter) finishIfFull(last *dataFile) error {
	if last.rides.Rows() < w.mostRows {
		return nil
	}
	return w.finishFile(len(w.open) - 1)
}

func (w *partitionWriter) writeWithoutFile(month string, ride *event.Prediction) error {
	if len(w.open) == mostOpen {
		if w.spill.rows(month) < spillRows {
			return w.spill.add(month, ride)
		}
		if err := w.finishFile(0); err != nil {
			return err
		}
	}
	if err := w.startFile(month); err != nil {
		return err
	}
	return w.write(month, ride)
}

// startFile opens a file for a month, and moves the month's spilled rides into it.
func (w *partitionWriter) startFile(month string) error {
	f, err := w.table.createFile(month, w.own)
	if err != nil {
		return err
	}
	w.open = append(w.open, f)
	return w.spill.drain(month, f.rides.Write)
}

func (w *partitionWriter) finishFile(i int) error {
	added, err := w.table.finishFile(w.open[i])
	if err != nil {
		return err
	}
	w.open = slices.Delete(w.open, i, i+1)
	w.done = append(w.done, added)
	return nil
}

func (w *partitionWriter) finishOpenFiles() error {
	for len(w.open) > 0 {
		if err := w.finishFile(0); err != nil {
			return err
		}
	}
	return nil
}

// finish leaves every ride in a durable file.
func (w *partitionWriter) finish() error {
	if err := w.finishOpenFiles(); err != nil {
		return err
	}
	for month := range w.spill.months {
		if err := w.startFile(month); err != nil {
			return err
		}
		if err := w.finishFile(0); err != nil {
			return err
		}
	}
	return nil
}

func (w *partitionWriter) discard() {
	for _, f := range w.open {
		f.file.abort()
	}
	w.table.removeFiles(w.done...)
	w.open, w.done = nil, nil
	w.spill.discard()
}

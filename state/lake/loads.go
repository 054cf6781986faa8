package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// A row does not say which file it came from. So each load of files leaves a record, and the
// ids of each file's rides, in a folder of their own. The commit has a transaction for each
// of the files, which is 1 until a later load replaces that file.

const (
	loadsFolder = "_loads"
	loadLayout  = "tipstream:load:%016x:%d"
	// recorded is the number in the transaction of a file that has a record. Any other has 0.
	recorded = 1
	// loadMemory is how many bytes of ids a load holds before it writes them.
	loadMemory = 4 << 20
)

func (t *Table) loadRecordPath(load int64) string {
	return storage.Join(t.dir, loadsFolder, fmt.Sprintf("%016x.json", load))
}

func (t *Table) loadIDsPath(load int64) string {
	return storage.Join(t.dir, loadsFolder, fmt.Sprintf("%016x.ids", load))
}

// Input is a file whose rides a batch is offered.
type Input struct {
	Name string `json:"name"`
	// NoMedallion counts, by vendor, the rows that were left out for lacking a medallion.
	NoMedallion map[string]int64 `json:"no_medallion,omitempty"`
	Digests     []uint64         `json:"-"`
}

// loadedFile is what is recorded of an input.
type loadedFile struct {
	Input
	Days census     `json:"days"`
	IDs  []idExtent `json:"ids"`

	load  int64
	index int
	// unchanged is set if just these rows were loaded before, by a release that kept no record.
	unchanged bool
}

// idExtent is a part of a load's file of ids, with rides of one month.
type idExtent struct {
	Month  string `json:"month"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
}

func (f *loadedFile) app() string { return fmt.Sprintf(loadLayout, f.load, f.index) }

// currentLoads returns, by load, the places of the files that have not been replaced.
func (t *Table) currentLoads() map[int64][]int {
	loads := map[int64][]int{}
	for app, txn := range t.txns {
		if txn.Version == 0 || !strings.HasPrefix(app, "tipstream:load:") {
			continue
		}
		var f loadedFile
		if _, err := fmt.Sscanf(app, loadLayout, &f.load, &f.index); err == nil {
			loads[f.load] = append(loads[f.load], f.index)
		}
	}
	return loads
}

// loadedFiles returns the files that have not been replaced, as far as their records are there.
func (t *Table) loadedFiles() (current []*loadedFile, err error) {
	for load, places := range t.currentLoads() {
		content, err := storage.ReadFile(t.ctx, t.loadRecordPath(load))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var files []*loadedFile
		if err := json.Unmarshal(content, &files); err != nil {
			return nil, fmt.Errorf("%s is damaged, and can be deleted: %w", t.loadRecordPath(load), err)
		}
		for i, f := range files {
			if f != nil && slices.Contains(places, i) {
				f.load, f.index = load, i
				current = append(current, f)
			}
		}
	}
	return current, nil
}

// NoMedallion counts, by vendor, the rows of loaded files that were left out for lacking a medallion.
func (t *Table) NoMedallion() (map[string]int64, error) {
	files, err := t.loadedFiles()
	rows := map[string]int64{}
	for _, f := range files {
		for vendor, count := range f.NoMedallion {
			rows[vendor] += count
		}
	}
	return rows, err
}

// idsOfFiles returns the ids that some files have in the months that are wanted.
func (t *Table) idsOfFiles(files []*loadedFile, wanted func(month string) bool) idSource {
	var sources []idSource
	for _, f := range files {
		extents := slices.DeleteFunc(slices.Clone(f.IDs), func(e idExtent) bool { return !wanted(e.Month) })
		if len(extents) > 0 {
			sources = append(sources, t.idsInExtents(t.loadIDsPath(f.load), extents))
		}
	}
	return concatIDs(sources)
}

func (t *Table) idsInExtents(address string, extents []idExtent) idSource {
	return func(visit func(*event.ID) error) error {
		file, err := storage.Open(t.ctx, address)
		if err != nil {
			return err
		}
		defer file.Close()
		for _, e := range extents {
			if e.Offset+e.Length > file.Size() {
				return fmt.Errorf("%s is cut short: restore it, or delete it and the .json beside it", address)
			}
			if err := readIDs(io.NewSectionReader(file, e.Offset, e.Length), visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// loadWriter records a batch's inputs.
type loadWriter struct {
	table    *Table
	name     int64
	files    []*loadedFile
	ids      *newFile
	written  int64
	pending  map[fileMonth][]byte
	buffered int
	finished bool
}

type fileMonth struct {
	file  *loadedFile
	month string
}

// Record tells a batch of files which they are. [Batch.Offered] then takes their trips.
func (b *Batch) Record(inputs []Input) error {
	w := &loadWriter{table: b.table, name: newName(), pending: map[fileMonth][]byte{}}
	for i, input := range inputs {
		f := &loadedFile{Input: input, Days: census{}, load: w.name, index: i}
		f.unchanged = !slices.ContainsFunc(input.Digests, func(digest uint64) bool {
			txn := b.table.txns[fileApp(digest)]
			return txn == nil || txn.Version == recorded
		})
		w.files = append(w.files, f)
	}
	var err error
	if w.ids, err = b.table.startFile(b.table.loadIDsPath(w.name)); err != nil {
		return err
	}
	b.load = w
	return nil
}

// Offered notes that one of the inputs has a trip, whether or not that becomes a row.
func (b *Batch) Offered(input int, trip *event.Trip) error {
	w, id := b.load, trip.ID()
	year, month, _ := trip.Pickup.Clock().Date()
	key := fileMonth{w.files[input], b.folderAt(int64(year), int64(month))}
	key.file.Days.add(trip)
	w.pending[key] = append(w.pending[key], id[:]...)
	if w.buffered += idBytes; w.buffered < loadMemory {
		return nil
	}
	return w.flush()
}

// Partner notes that an input of fares belongs to one of trips, and so is replaced with it.
func (b *Batch) Partner(fares, trips int) {
	from, to := b.load.files[fares], b.load.files[trips]
	to.unchanged = to.unchanged && from.unchanged
	if len(from.NoMedallion) == 0 {
		return
	}
	sum := maps.Clone(from.NoMedallion)
	for vendor, rows := range to.NoMedallion {
		sum[vendor] += rows
	}
	from.NoMedallion, to.NoMedallion = nil, sum
}

func (w *loadWriter) flush() error {
	for key, ids := range w.pending {
		if _, err := w.ids.Write(ids); err != nil {
			return err
		}
		key.file.IDs = append(key.file.IDs, idExtent{key.month, w.written, int64(len(ids))})
		w.written += int64(len(ids))
	}
	clear(w.pending)
	w.buffered = 0
	return nil
}

// finish makes the record durable, and returns the actions that name it.
func (w *loadWriter) finish() (actions []action, err error) {
	if w == nil {
		return nil, nil
	}
	if err := w.flush(); err != nil {
		return nil, err
	}
	w.finished = true
	if _, err := w.ids.finish(); err != nil {
		return nil, err
	}
	for _, f := range w.files {
		if len(f.IDs) > 0 {
			actions = append(actions, w.table.txn(f.app(), recorded))
		}
	}
	record, _ := json.Marshal(w.files) // It has nothing that can fail.
	return actions, w.table.writeFile(w.table.loadRecordPath(w.name), record)
}

func (w *loadWriter) discard() {
	w.ids.abort()
	if w.finished {
		w.table.discard(w.table.loadRecordPath(w.name))
		w.table.discard(w.table.loadIDsPath(w.name))
	}
}

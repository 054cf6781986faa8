package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// Forgetting goes in steps. Each finds its work by looking, so that a second run finishes a first.
//
//  1. Commits swap the table's files that hold the driver's rides for copies without them.
//  2. A commit gives a tombstone to every other file that holds one. No writer of ours adds a file
//     that has a tombstone, so these can then be deleted, though a batch was about to commit one.
//  3. Set-aside messages are deleted.
//  4. If other programs have named the driver in the log, that part goes, once a checkpoint stands in for it.

// Forgotten is what [Forget] has removed.
type Forgotten struct {
	// Rides counts the rows that left the table's latest version.
	Rides int64 `json:"rides"`
	// Files counts the data files that were deleted, since they held such rides.
	Files int `json:"files"`
	// SetAside counts the deleted messages that had been set aside.
	SetAside int `json:"set_aside"`
	// ReadableFrom is the version before which time travel may now fail. It is 0 if this run has not affected that.
	ReadableFrom int64 `json:"readable_from_version"`
	// Notes are sentences for the user: what became of time travel, and what could not be reached.
	Notes []string `json:"notes"`
}

// Forget removes a driver's rides from a table and from its old versions. Other writers may go on, and
// rides that they land meanwhile may stay. After an error, it returns what it has done so far.
func Forget(ctx context.Context, address string, driver event.Driver) (Forgotten, error) {
	if driver == (event.Driver{}) {
		return Forgotten{}, errors.New("no medallion or licence was given")
	}
	t, err := OpenContext(ctx, address, Latest)
	if err != nil || !t.Exists() {
		return Forgotten{}, err
	}
	return t.forget(driver)
}

func (t *Table) forget(driver event.Driver) (Forgotten, error) {
	t.anyZone = true
	f := &forgetting{table: t, driver: driver, clean: map[string]bool{}}
	for _, step := range []func() error{t.checkStore, f.rewriteTable, f.deleteOldFiles, f.deleteSetAside, f.scrubLog} {
		if err := step(); err != nil {
			return f.done, fmt.Errorf("forgetting rides in the lake, which is safe to run again: %w", t.explain(err))
		}
	}
	if f.done.ReadableFrom > 0 {
		f.note("Time travel works from version %d of the lake on. "+
			"An earlier version cannot be read if it had one of these rides.", f.done.ReadableFrom)
	}
	if t.isRemote() {
		f.note("If the lake's bucket keeps old versions of objects, or has soft delete, those must be purged there.")
	}
	return f.done, nil
}

// CountRides returns how many rows of a table's latest version [Forget] would remove.
func CountRides(ctx context.Context, address string, driver event.Driver) (total int64, err error) {
	t, err := OpenContext(ctx, address, Latest)
	if err != nil {
		return 0, err
	}
	f := forgetting{table: t, driver: driver}
	for name := range t.files {
		_, rides, err := f.find(name)
		if err != nil {
			return 0, err
		}
		total += rides
	}
	return total, nil
}

type forgetting struct {
	table  *Table
	driver event.Driver
	clean  map[string]bool // the files that are known to have none of the rides
	done   Forgotten
}

func (f *forgetting) note(format string, args ...any) {
	f.done.Notes = append(f.done.Notes, fmt.Sprintf(format, args...))
}

var driverColumns = event.Columns[event.Key]{
	event.NewColumn(medallionColumn, func(k *event.Key) event.Value { return (*event.Text)(&k.Medallion) }),
	event.NewColumn(licenseColumn, func(k *event.Key) event.Value { return (*event.Text)(&k.HackLicense) }),
}

// find marks the driver's rows in a file.
func (f *forgetting) find(name string) (theirs []bool, rides int64, err error) {
	err = readRows(f.table, name, driverColumns, func(key *event.Key) error {
		drove := f.driver.Drove(*key)
		if drove {
			rides++
		}
		theirs = append(theirs, drove)
		return nil
	})
	return theirs, rides, err
}

// rewriteTable makes a commit for each month, so that another writer's conflict undoes little.
func (f *forgetting) rewriteTable() error {
	months := map[string]bool{}
	for name := range f.table.files {
		months[path.Dir(name)] = true
	}
	for _, month := range slices.Sorted(maps.Keys(months)) {
		err := ErrConflict
		for attempt := 0; attempt < mostAttempts && errors.Is(err, ErrConflict); attempt++ {
			err = f.table.explain(f.rewriteMonth(month))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *forgetting) rewriteMonth(month string) error {
	t := f.table
	if err := t.Refresh(); err != nil {
		return err
	}
	batch := t.Begin(Source{})
	defer batch.Abort()
	var removed int64
	for _, name := range batch.overlapping(month) {
		if f.clean[name] {
			continue
		}
		theirs, rides, err := f.find(name)
		if err != nil {
			return err
		}
		if rides == 0 && !f.isInStatistics(t.files[name].Stats) {
			f.clean[name] = true
			continue
		}
		if err := batch.dropRows(t.files[name], theirs); err != nil {
			return err
		}
		removed += rides
	}
	if len(batch.rewrites) == 0 {
		return nil
	}
	err := batch.commit(deletion, nil, nil, func() bool { return true })
	if err == nil {
		f.done.Rides += removed
	}
	return err
}

package lake

import (
	"errors"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// A reload puts the rides of some files in place of earlier ones, in one commit.
//
//   - A row with the id of a new ride is replaced, wherever it came from.
//   - The other rows of the files that the new ones correct are removed, unless a file that stays has them too.
//   - So are rows from files that the lake has no record of, on the days of a new file that has no other predecessor.
//   - No other row is touched, and a live ride is never removed.
//   - Unless it is forced, a reload that would take most of a day's rides away changes nothing.

// Reloaded is what [Batch.CommitReload] has done.
type Reloaded struct {
	// Replaced counts the rows that had the id of a new ride, and Live those of them that did not come from a file.
	Replaced, Live int64
	// Removed counts the rows that no new ride took the place of, and Unrecorded those of them from an unknown file.
	Removed, Unrecorded int64
	// Kept counts the other rows of the new files' days and types of cab, which stay.
	Kept int64
	// Files names the earlier files that the new ones have taken the place of.
	Files []string
}

// BeginReload starts a batch of files that takes every ride, though the table has it. It needs [Batch.Record].
func (t *Table) BeginReload() *Batch {
	b := t.Begin(Source{})
	b.reloads = census{}
	return b
}

// mostAttempts bounds how often a rewrite starts again because another writer has changed its files.
const mostAttempts = 10

// CommitReload commits a batch from [Table.BeginReload] that was offered all the rides of some files.
// Without force, it may return a [*ShortfallError].
func (b *Batch) CommitReload(digests []uint64, force bool) (done Reloaded, err error) {
	actions, err := b.finishFiles(digests)
	if err != nil {
		return done, b.table.explain(err)
	}
	var names []string
	for _, f := range b.files.done {
		names = append(names, f.Path)
	}
	fresh, err := newIDSet(b.table.idsInParquet(names), runIDs)
	if err != nil {
		return done, b.table.explain(err)
	}
	defer fresh.close()
	for range mostAttempts {
		r := reload{batch: b, fresh: fresh, force: force, renewed: census{}, removed: census{}}
		if err = b.table.explain(r.commit(actions)); !errors.Is(err, ErrConflict) {
			return r.done, err
		}
		b.dropRewrites()
	}
	return done, err
}

// reload is one attempt at the commit.
type reload struct {
	batch *Batch
	fresh *idSet // the new rides
	force bool

	done             Reloaded
	renewed, removed census // the rows that leave the table

	replaced, staying []*loadedFile
	covered           cover         // by any new file
	claims            []*loadedFile // the new files that may remove unrecorded rows
}

func (r *reload) commit(actions []action) error {
	b, t := r.batch, r.batch.table
	if err := t.Refresh(); err != nil {
		return err
	}
	if err := r.findPredecessors(); err != nil {
		return err
	}
	if err := r.rewrite(); err != nil {
		return err
	}
	for _, f := range r.replaced {
		actions = append(slices.Clip(actions), t.txn(f.app(), 0))
		r.done.Files = append(r.done.Files, f.Name)
	}
	slices.Sort(r.done.Files)
	if err := r.checkShortfall(); err != nil && !r.force {
		return err
	}
	return b.commit(write, nil, actions, func() bool {
		return !slices.ContainsFunc(r.replaced, func(f *loadedFile) bool { return t.txns[f.app()].Version == 0 })
	})
}

// origin is as much of a row as says where it came from.
type origin struct {
	id     event.ID
	pickup event.Time
	cab    event.Text
	replay event.Bool
}

var originColumns = event.Columns[origin]{
	event.NewColumn("id", func(o *origin) event.Value { return &o.id }),
	event.NewColumn(pickupColumn, func(o *origin) event.Value { return &o.pickup }),
	event.NewColumn("cab_type", func(o *origin) event.Value { return &o.cab }),
	event.NewColumn("replay", func(o *origin) event.Value { return &o.replay }),
}

func (o *origin) day() cabDay { return cabDayOf(string(o.cab), o.pickup) }

// rewrite has the batch take the old rows out of each month that the new or the replaced files have rides in.
func (r *reload) rewrite() error {
	b := r.batch
	clear(b.checked)
	for _, f := range slices.Concat(b.load.files, r.replaced) {
		for _, e := range f.IDs {
			if _, listed := b.checked[e.Month]; !listed {
				b.checked[e.Month] = b.overlapping(e.Month)
			}
		}
	}
	for month, files := range b.checked {
		if err := r.rewriteMonth(month, files); err != nil {
			return err
		}
	}
	return nil
}

// standing is how a row of the table stands to a reload.
type standing int

const (
	isRenewed    standing = iota // a new ride has its id
	isOthers                     // it is live, or of a file that stays
	isDropped                    // it is of a replaced file
	isUnrecorded                 // it is of a file that the lake has no record of
)

// monthIDs is the ids that earlier files have in one month.
type monthIDs struct{ fresh, staying, replaced *idSet }

func (m monthIDs) standingOf(row *origin) (standing, error) {
	if found, err := m.fresh.has(row.id); found || err != nil {
		return isRenewed, err
	}
	if !row.replay.Value {
		return isOthers, nil
	}
	if found, err := m.staying.has(row.id); found || err != nil {
		return isOthers, err
	}
	if found, err := m.replaced.has(row.id); found || err != nil {
		return isDropped, err
	}
	return isUnrecorded, nil
}

func (r *reload) rewriteMonth(month string, files []string) (err error) {
	if len(files) == 0 {
		return nil
	}
	t, ids := r.batch.table, monthIDs{fresh: r.fresh}
	isMonth := func(other string) bool { return other == month }
	if ids.staying, err = newIDSet(t.idsOfFiles(r.staying, isMonth), runIDs); err != nil {
		return err
	}
	defer ids.staying.close()
	if ids.replaced, err = newIDSet(t.idsOfFiles(r.replaced, isMonth), runIDs); err != nil {
		return err
	}
	defer ids.replaced.close()
	claimed, err := r.claimedDays(files, ids)
	if err != nil {
		return err
	}
	for _, name := range files {
		var dropped []bool
		err := readRows(t, name, originColumns, func(row *origin) error {
			s, err := ids.standingOf(row)
			dropped = append(dropped, r.drops(row, s, claimed))
			return err
		})
		if err == nil && slices.Contains(dropped, true) {
			err = r.batch.dropRows(t.files[name], dropped)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// claimedDays returns the days of a month on which unrecorded rows are removed.
func (r *reload) claimedDays(files []string, ids monthIDs) (cover, error) {
	if len(r.claims) == 0 {
		return cover{}, nil
	}
	unrecorded := census{}
	for _, name := range files {
		err := readRows(r.batch.table, name, originColumns, func(row *origin) error {
			s, err := ids.standingOf(row)
			if s == isUnrecorded || s == isRenewed {
				unrecorded[row.day()]++
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return daysOf(r.largeClaims(unrecorded)), nil
}

// drops counts a row, and reports whether it leaves the table.
func (r *reload) drops(row *origin, s standing, claimed cover) bool {
	switch {
	case s == isRenewed:
		r.done.Replaced++
		r.renewed[row.day()]++
		if !row.replay.Value {
			r.done.Live++
		}
	case s == isDropped:
		r.done.Removed++
		r.removed[row.day()]++
	case s == isUnrecorded && claimed[row.day()]:
		r.done.Removed++
		r.done.Unrecorded++
		r.removed[row.day()]++
	default:
		if r.covered[row.day()] {
			r.done.Kept++
		}
		return false
	}
	return true
}

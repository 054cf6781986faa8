package lake

import (
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// findPredecessors sorts the earlier files into those that are replaced and those that stay.
// A new file corrects those that it has most rides of. Failing that, it corrects one of its name
// and days. Failing that too, it claims its days, whichever files they came from.
func (r *reload) findPredecessors() (err error) {
	if r.staying, err = r.batch.table.loadedFiles(); err != nil {
		return err
	}
	r.covered = daysOf(r.batch.load.files)
	r.claims = slices.DeleteFunc(slices.Clone(r.batch.load.files), func(f *loadedFile) bool {
		return f.unchanged || len(f.IDs) == 0
	})

	sharing := map[*loadedFile]bool{}
	for _, earlier := range r.staying {
		if sharing[earlier], err = r.hasMostOf(earlier); err != nil {
			return err
		}
	}
	r.replace(func(earlier *loadedFile) bool { return sharing[earlier] })
	r.dropSettledClaims()

	r.replace(func(earlier *loadedFile) bool {
		isNamesake := func(f *loadedFile) bool { return f.Name == earlier.Name && f.sharesDays(earlier) }
		return slices.ContainsFunc(r.claims, isNamesake)
	})
	r.dropSettledClaims()
	return r.replaceByDays()
}

func (f *loadedFile) sharesDays(other *loadedFile) bool {
	return f.Days.isMostlyWithin(other.Days.cover()) || other.Days.isMostlyWithin(f.Days.cover())
}

// dropSettledClaims leaves the claims of the new files that have no predecessor yet.
func (r *reload) dropSettledClaims() {
	r.claims = slices.DeleteFunc(r.claims, func(f *loadedFile) bool {
		return slices.ContainsFunc(r.replaced, f.sharesDays)
	})
}

// replaceByDays is for a corrected file with another name, in which every id has changed.
func (r *reload) replaceByDays() error {
	rivals, days := census{}, daysOf(r.claims)
	for _, earlier := range r.staying {
		if earlier.Days.isMostlyWithin(days) {
			rivals.addAll(earlier.Days)
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	renewed, err := r.countRenewed()
	if err != nil {
		return err
	}
	// If the table has most of a file's ids, it is those rows that the file corrects.
	days = daysOf(slices.DeleteFunc(r.largeClaims(rivals), func(f *loadedFile) bool {
		return 2*renewed.within(f.Days.cover()) > f.Days.total()
	}))
	r.replace(func(earlier *loadedFile) bool { return earlier.Days.isMostlyWithin(days) })
	r.dropSettledClaims()
	return nil
}

// countRenewed counts the table's rows that have the id of a new ride.
func (r *reload) countRenewed() (census, error) {
	renewed := census{}
	for name := range r.batch.table.files {
		if !r.batch.hasMonth(path.Dir(name)) {
			continue
		}
		err := readRows(r.batch.table, name, originColumns, func(row *origin) error {
			found, err := r.fresh.has(row.id)
			if found {
				renewed[row.day()]++
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return renewed, nil
}

func (r *reload) replace(isReplaced func(*loadedFile) bool) {
	r.staying = slices.DeleteFunc(r.staying, func(earlier *loadedFile) bool {
		if !isReplaced(earlier) {
			return false
		}
		r.replaced = append(r.replaced, earlier)
		return true
	})
}

func daysOf(files []*loadedFile) cover {
	days := cover{}
	for _, f := range files {
		maps.Copy(days, f.Days.cover())
	}
	return days
}

// largeClaims keeps a few corrected rides from wiping out their month: on its
// days, a claim needs the new files to have half as many rides as there were.
func (r *reload) largeClaims(old census) []*loadedFile {
	offered := census{}
	for _, f := range r.batch.load.files {
		offered.addAll(f.Days)
	}
	return slices.DeleteFunc(slices.Clone(r.claims), func(f *loadedFile) bool {
		days := f.Days.cover()
		return 2*offered.within(days) < old.within(days)
	})
}

var errMostFound = errors.New("most have been found")

// hasMostOf reports whether over half of an earlier file's rides are among the new.
func (r *reload) hasMostOf(earlier *loadedFile) (bool, error) {
	isNewMonth := r.batch.hasMonth
	var possible int64
	for _, e := range earlier.IDs {
		if isNewMonth(e.Month) {
			possible += e.Length / int64(idBytes)
		}
	}
	needed := earlier.Days.total()/2 + 1
	if possible < needed {
		return false, nil
	}
	err := r.batch.table.idsOfFiles([]*loadedFile{earlier}, isNewMonth)(func(id *event.ID) error {
		found, err := r.fresh.has(*id)
		if found {
			needed--
		}
		if needed == 0 {
			return errMostFound
		}
		return err
	})
	if errors.Is(err, errMostFound) {
		return true, nil
	}
	return false, err
}

func (b *Batch) hasMonth(month string) bool {
	return slices.ContainsFunc(b.files.done, func(f *addFile) bool { return path.Dir(f.Path) == month })
}

package lake

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

// A stream repeats no ride, and nor does one load of files, but two of them can
// overlap. So a batch looks each ride up among those of its month that came by
// another way. While one stream alone feeds a month, there are none.

// known is the ids in some files of one month, in order.
type known struct {
	month string
	files []*addFile
	ids   []event.ID
}

// monthsKnown bounds memory. Rides come in order of time, give or take.
const monthsKnown = 2

func compareIDs(a, b event.ID) int { return bytes.Compare(a[:], b[:]) }

func (k *known) has(id event.ID) bool {
	_, found := slices.BinarySearchFunc(k.ids, id, compareIDs)
	return found
}

// rivals returns a month's files that may hold rides that a stream also has.
func (t *Table) rivals(month, stream string) []*addFile {
	files := slices.DeleteFunc(slices.Collect(maps.Values(t.files)), func(f *addFile) bool {
		return path.Dir(f.Path) != month || stream != "" && f.Tags[sourceTag] == stream
	})
	slices.SortFunc(files, func(a, b *addFile) int { return cmp.Compare(a.Path, b.Path) })
	return files
}

// know reads the ids of a month's files, unless it has lately done so.
func (t *Table) know(month string, files []*addFile) (k *known, err error) {
	if i := slices.IndexFunc(t.known, func(k *known) bool { return slices.Equal(k.files, files) }); i >= 0 {
		return t.known[i], nil
	}
	t.known = slices.DeleteFunc(t.known, func(k *known) bool { return k.month == month })
	t.known = slices.Delete(t.known, 0, max(0, len(t.known)+1-monthsKnown))
	if k, err = t.readIDs(month, files); err == nil {
		t.known = append(t.known, k)
	}
	return k, err
}

var idColumn = event.Columns[event.ID]{event.NewColumn("id", func(id *event.ID) event.Value { return id })}

func (t *Table) readIDs(month string, files []*addFile) (*known, error) {
	var rows int64
	for _, f := range files {
		rows += f.rows()
	}
	k := &known{month, files, make([]event.ID, 0, rows)}
	for _, f := range files {
		err := table.ReadParquetColumns(t.filePath(f.Path), idColumn, func(id *event.ID) error {
			k.ids = append(k.ids, *id)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.filePath(f.Path), err)
		}
	}
	slices.SortFunc(k.ids, compareIDs)
	return k, nil
}

// overtaken reports whether another writer has added one of the batch's rides
// since it was looked up.
func (b *Batch) overtaken() (bool, error) {
	for month, checked := range b.checked {
		added := slices.DeleteFunc(b.table.rivals(month, b.stream), func(f *addFile) bool {
			return slices.ContainsFunc(checked, func(old *addFile) bool { return old.Path == f.Path })
		})
		if len(added) == 0 {
			continue
		}
		theirs, errTheirs := b.table.readIDs(month, added)
		ours, errOurs := b.table.readIDs(month, slices.DeleteFunc(slices.Clone(b.done), func(f *addFile) bool { return path.Dir(f.Path) != month }))
		if err := cmp.Or(errTheirs, errOurs); err != nil || slices.ContainsFunc(ours.ids, theirs.has) {
			return err == nil, err
		}
	}
	return false, nil
}

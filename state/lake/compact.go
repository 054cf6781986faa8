package lake

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const (
	// compactAt files of one month and source, with row counts of one magnitude, become one.
	compactAt = 10
	// smallBytes is the size from which a file is left as it is.
	smallBytes = 8 << 20
	// smallHotRows is that size for a file that was lately written for a revision.
	smallHotRows = 1000
)

// compactionGroups returns the sets of files that are worth merging. Merging by
// magnitude rewrites each ride only a few times. Keeping sources apart spares a
// stream from looking its rides up among its own.
func (t *Table) compactionGroups() (groups [][]*addFile) {
	type kind struct {
		month     string
		source    Source
		magnitude int
		hot       bool
	}
	byKind := map[kind][]*addFile{}
	for _, f := range t.files {
		if t.isWorthMerging(f) {
			k := kind{path.Dir(f.Path), f.source(), len(strconv.FormatInt(f.rows, 10)), t.isHot(f)}
			byKind[k] = append(byKind[k], f)
		}
	}
	for _, files := range byKind {
		if len(files) >= compactAt {
			slices.SortFunc(files, t.compareAge)
			groups = append(groups, files)
		}
	}
	return groups
}

func (t *Table) isWorthMerging(f *addFile) bool {
	if !isOurs(f.Path) || strings.Contains(path.Base(f.Path), wideMark) {
		return false
	}
	if t.isHot(f) {
		return f.rows < smallHotRows
	}
	return f.Size < smallBytes
}

// compareAge orders files as their rides came, which keeps the pickup times of a later piece close together.
func (t *Table) compareAge(a, b *addFile) int {
	return cmp.Or(
		cmp.Compare(t.through(a), t.through(b)),
		cmp.Compare(a.ModificationTime, b.ModificationTime),
	)
}

// compact rewrites a group of files as one.
func (t *Table) compact(files []*addFile) error {
	batch := t.Begin(Source{})
	defer batch.Abort()
	month := path.Dir(files[0].Path)
	copyRide := func(ride *event.Prediction) error { return batch.files.write(month, ride) }
	var actions []action
	var through uint64
	columns := t.own().withUsual()
	for _, f := range files {
		if err := readWith(t.ctx, t.filePath(f.Path), table.ReadParquetWhole, columns, copyRide); err != nil {
			return err
		}
		actions = append(actions, action{Remove: &removeFile{Path: f.Path, DeletionTimestamp: t.now().UnixMilli()}})
		through = max(through, t.through(f))
	}
	var tags map[string]string
	if source := files[0].source(); source.isStream() {
		tags = source.tags(through)
	}
	if t.isHot(files[0]) {
		tags = revisedAt(tags, t.now())
	}
	return batch.commit(optimize, tags, actions, func() bool {
		return !slices.ContainsFunc(files, func(f *addFile) bool { return t.files[f.Path] == nil })
	})
}

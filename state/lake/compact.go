package lake

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const (
	// compactAt files of one month and source, with row counts of one magnitude, become one.
	compactAt = 10
	// smallBytes is the size from which a file is left as it is.
	smallBytes = 16 << 20
)

// compactionGroups returns the sets of files that are worth merging. Merging by
// magnitude rewrites each ride only a few times. Keeping sources apart spares a
// stream from looking its rides up among its own.
func (t *Table) compactionGroups() (groups [][]*addFile) {
	type kind struct {
		month, source string
		magnitude     int
	}
	byKind := map[kind][]*addFile{}
	for _, f := range t.files {
		if isOurs(f.Path) && f.Size < smallBytes {
			k := kind{path.Dir(f.Path), f.Tags[sourceTag], len(strconv.FormatInt(f.rows(), 10))}
			byKind[k] = append(byKind[k], f)
		}
	}
	for _, files := range byKind {
		if len(files) >= compactAt {
			slices.SortFunc(files, func(a, b *addFile) int {
				return cmp.Compare(a.ModificationTime, b.ModificationTime)
			})
			groups = append(groups, files)
		}
	}
	return groups
}

// compact rewrites a group of files as one.
func (t *Table) compact(files []*addFile) error {
	batch := t.Begin("")
	defer batch.Abort()
	month := path.Dir(files[0].Path)
	copyRide := func(ride *event.Prediction) error { return batch.files.write(month, ride) }
	var actions []action
	var through uint64
	for _, f := range files {
		if err := table.ReadParquetWhole(t.filePath(f.Path), event.PredictionColumns, copyRide); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		actions = append(actions, action{Remove: &removeFile{Path: f.Path, DeletionTimestamp: t.now().UnixMilli()}})
		through = max(through, t.through(f))
	}
	var tags map[string]string
	if stream := files[0].Tags[sourceTag]; stream != "" {
		tags = streamTags(stream, through)
	}
	return batch.commit(optimize, tags, actions, func() bool {
		return !slices.ContainsFunc(files, func(f *addFile) bool { return t.files[f.Path] == nil })
	})
}

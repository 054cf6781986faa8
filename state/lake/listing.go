package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/state/storage"
)

// LiveFile is a Parquet file that holds some of a table's rows.
type LiveFile struct {
	Path string // its address
	// Partition has the values of the columns that the file leaves out. A null is "".
	Partition map[string]string
}

// List returns the files of the latest version of any Delta table, whoever made it. It refuses
// a table whose rows are not just what those files hold.
func List(ctx context.Context, dir string) (files []LiveFile, err error) {
	t := &Table{ctx: ctx, dir: dir, anyTable: true}
	if err := t.load(Latest); err != nil {
		return nil, err
	}
	if t.Version < 0 {
		return nil, t.checkNeverWritten()
	}
	// Before tables listed their features, this one went by the version of the protocol.
	if mode := t.metaData.Configuration["delta.columnMapping.mode"]; mode != "" && mode != "none" {
		return nil, errors.New("another program has turned on Delta's columnMapping, which tipstream cannot read")
	}
	for _, logged := range slices.Sorted(maps.Keys(t.files)) {
		if name := unescape(logged); !filepath.IsLocal(name) || storage.IsRemote(name) {
			return nil, fmt.Errorf("its file %s lies outside its folder", storage.Printable(logged))
		}
		files = append(files, LiveFile{t.filePath(logged), t.files[logged].PartitionValues})
	}
	return files, nil
}

// checkNeverWritten tells a new table, which has no rows, from one that has lost its log.
func (t *Table) checkNeverWritten() error {
	entries, err := storage.List(t.ctx, t.dir)
	isData := func(entry storage.Info) bool { return !strings.HasPrefix(entry.Name(), "_") }
	if slices.ContainsFunc(entries, isData) {
		return errors.New("its log has no commit")
	}
	return err
}

package ingest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tipstream/tipstream/state/lake"
)

const deltaLog = "_delta_log"

// deltaTable is what the log of a table says.
type deltaTable struct {
	files []lake.LiveFile
	live  map[string]bool // by absolute path
	err   error
}

// deltaRoot returns the absolute folder of the Delta table that a folder is, or is a partition of, or else "".
func deltaRoot(folder string) string {
	folder, err := filepath.Abs(folder)
	for ; err == nil; folder = filepath.Dir(folder) {
		if info, err := os.Stat(filepath.Join(folder, deltaLog)); err == nil && info.IsDir() {
			return folder
		}
		if !strings.Contains(filepath.Base(folder), "=") {
			break
		}
	}
	return ""
}

func (in *Inputs) deltaTable(root string) deltaTable {
	table, known := in.tables[root]
	if !known {
		table.files, table.err = lake.List(root)
		table.live = map[string]bool{}
		for _, file := range table.files {
			table.live[file.Path] = true
		}
		in.tables[root] = table
	}
	return table
}

// addIfDelta adds the live files within a folder of a Delta table, and then returns [fs.SkipDir].
func (in *Inputs) addIfDelta(folder string) error {
	root := deltaRoot(folder)
	if root == "" {
		return nil
	}
	table := in.deltaTable(root)
	if table.err != nil {
		return fmt.Errorf("%s: the Delta table cannot be read: %w; export its rides as Parquet", folder, table.err)
	}
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	for _, file := range table.files {
		within, err := filepath.Rel(absolute, file.Path)
		if err != nil || !filepath.IsLocal(within) {
			continue
		}
		name := filepath.Join(folder, within)
		info, err := os.Stat(name)
		if err != nil {
			return fmt.Errorf("%s: the Delta table's log lists a file that cannot be read: %w", folder, err)
		}
		// A file of a table may have no rows, but one with no bytes is damaged.
		source := &Source{Name: name, partition: file.Partition, optional: info.Size() > 0}
		if err := in.addFile(source, name); err != nil {
			return err
		}
	}
	return fs.SkipDir
}

// warnIfRemoved is for a file that was named, as by a glob, and so is read whatever its table says.
func (in *Inputs) warnIfRemoved(file string) {
	root := deltaRoot(filepath.Dir(file))
	absolute, err := filepath.Abs(file)
	if root == "" || err != nil || filepath.Ext(file) != ".parquet" {
		return
	}
	if table := in.deltaTable(root); table.err != nil || !table.live[absolute] {
		in.options.notef("%s is in a Delta table, and its rows may have been removed or replaced: "+
			"to read the table as it is now, name its folder, %s", file, root)
	}
}

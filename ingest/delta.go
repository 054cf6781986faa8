package ingest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
)

const deltaLog = "_delta_log"

// deltaTable is what the log of a table says.
type deltaTable struct {
	files []lake.LiveFile
	live  map[string]bool // by absolute path
	err   error
}

// deltaRoot returns the absolute folder of the Delta table that a folder is, or is a partition of, or else "".
func (in *Inputs) deltaRoot(ctx context.Context, folder string) (root string, err error) {
	if folder, err = storage.Abs(folder); err != nil {
		return "", err
	}
	if root, known := in.roots[folder]; known {
		return root, nil
	}
	switch log, err := storage.Stat(ctx, storage.Join(folder, deltaLog)); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case log.IsFolder:
		root = folder
	case strings.Contains(storage.Base(folder), "="):
		if root, err = in.deltaRoot(ctx, storage.Dir(folder)); err != nil {
			return "", err
		}
	}
	in.roots[folder] = root
	return root, nil
}

func (in *Inputs) deltaTable(ctx context.Context, root string) deltaTable {
	table, known := in.tables[root]
	if !known {
		table.files, table.err = lake.List(ctx, root)
		table.live = map[string]bool{}
		for _, file := range table.files {
			table.live[file.Path] = true
		}
		in.tables[root] = table
	}
	return table
}

// addIfDelta adds the live files within a folder of a Delta table, and then returns [fs.SkipDir].
func (in *Inputs) addIfDelta(ctx context.Context, folder string) error {
	root, err := in.deltaRoot(ctx, folder)
	if root == "" {
		return err
	}
	table := in.deltaTable(ctx, root)
	if table.err != nil {
		return fmt.Errorf("%s: the Delta table cannot be read: %w; export its rides as Parquet", folder, table.err)
	}
	absolute, err := storage.Abs(folder)
	if err != nil {
		return err
	}
	for _, file := range table.files {
		member, within := storage.Rel(absolute, file.Path)
		if !within {
			continue
		}
		name := storage.Join(folder, member)
		info, err := storage.Stat(ctx, name)
		if err != nil {
			return fmt.Errorf("%s: the Delta table's log lists a file that cannot be read: %w", folder, err)
		}
		// A file of a table may have no rows, but one with no bytes is damaged.
		source := &Source{Name: name, partition: file.Partition, optional: info.Size > 0}
		if err := in.addFile(source, info); err != nil {
			return err
		}
	}
	return fs.SkipDir
}

// warnIfRemoved is for a file that was named, as by a glob, and so is read whatever its table says.
func (in *Inputs) warnIfRemoved(ctx context.Context, file string) {
	absolute, err := storage.Abs(file)
	if err != nil || filepath.Ext(file) != ".parquet" {
		return
	}
	root, err := in.deltaRoot(ctx, storage.Dir(file))
	if err != nil { // Credentials may allow reading a file, and not listing its folder.
		in.options.notef("%s is read without a check that no Delta table has removed it: %v", file, err)
	}
	if root == "" {
		return
	}
	if table := in.deltaTable(ctx, root); table.err != nil || !table.live[absolute] {
		in.options.notef("%s is in a Delta table, and its rows may have been removed or replaced: "+
			"to read the table as it is now, name its folder, %s", file, root)
	}
}

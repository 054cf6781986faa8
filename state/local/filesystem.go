package local

import (
	"io"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// filesystem is what Pebble sees. Only the bytes of its tables are on disk. Its folders, its names
// and its MANIFEST are in memory, where they cannot fail: Pebble ends the process if they do.
// So a checkpoint needs no hard links, and nothing is ever synced.
type filesystem struct {
	*vfs.MemFS // has an empty file for each table
	tables     *tables

	mu     sync.Mutex
	byName map[string]Content // each entry holds its table
}

func newFilesystem(tables *tables) *filesystem {
	return &filesystem{MemFS: vfs.NewMem(), tables: tables, byName: map[string]Content{}}
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

func (f *filesystem) table(name string) (Content, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	table, found := f.byName[name]
	return table, found
}

// name takes over the caller's hold on a table.
func (f *filesystem) name(name string, table Content) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byName[name] = table
}

func (f *filesystem) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.MemFS.Create(name, category)
	if err != nil || !isTable(name) {
		return file, err
	}
	return &tableFile{File: file, filesystem: f, name: name, draft: f.tables.newDraft()}, nil
}

func (f *filesystem) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	table, found := f.table(name)
	if !found {
		return f.MemFS.Open(name, options...)
	}
	file, err := f.tables.disk.Open(f.tables.path(table), options...)
	if err != nil {
		f.tables.fail(err) // Pebble would bury the cause under an account of its own folder.
	}
	return file, err
}

func (f *filesystem) Stat(name string) (vfs.FileInfo, error) {
	if table, found := f.table(name); found {
		return f.tables.disk.Stat(f.tables.path(table))
	}
	return f.MemFS.Stat(name)
}

func (f *filesystem) Link(name, newName string) error {
	if err := f.MemFS.Link(name, newName); err != nil {
		return err
	}
	if table, found := f.table(name); found {
		f.tables.hold(table)
		f.name(newName, table)
	}
	return nil
}

func (f *filesystem) Remove(name string) error {
	f.mu.Lock()
	table, found := f.byName[name]
	delete(f.byName, name)
	f.mu.Unlock()
	if found {
		f.tables.release(table)
	}
	return f.MemFS.Remove(name)
}

// put adds a file of a checkpoint: a table that is on disk, or else the given bytes.
func (f *filesystem) put(name string, content Content, data []byte) error {
	if isTable(name) {
		f.tables.hold(content)
		f.name(name, content)
	}
	file, err := f.MemFS.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(data)
	return err
}

// read returns the bytes of a file that is in memory.
func (f *filesystem) read(name string) ([]byte, error) {
	file, err := f.MemFS.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// tableFile sends what Pebble writes to a draft on disk.
type tableFile struct {
	vfs.File   // in memory
	filesystem *filesystem
	name       string
	draft      *draft
}

func (t *tableFile) Write(data []byte) (int, error) { return t.draft.Write(data) }

func (t *tableFile) Close() error {
	t.filesystem.name(t.name, t.draft.finish())
	return t.File.Close()
}

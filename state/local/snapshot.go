package local

import (
	"context"
	"path"
	"slices"
	"strings"
)

const (
	// snapshotDir is where Pebble makes a checkpoint in its filesystem.
	snapshotDir = "snapshot"
	// extentsName is the one file of a checkpoint that is not Pebble's.
	extentsName = "extents.json"
)

// snapshot is the files of a store at one moment.
type snapshot struct {
	files []File
	small map[string][]byte // the bytes of those that are not tables, by name
}

func (s *snapshot) tables() (tables []Content) {
	for _, file := range s.files {
		if isTable(file.Name) {
			tables = append(tables, file.Content)
		}
	}
	return tables
}

func (s *snapshot) hold(tables *tables) {
	for _, table := range s.tables() {
		tables.hold(table)
	}
}

func (s *snapshot) release(tables *tables) {
	for _, table := range s.tables() {
		tables.release(table)
	}
}

func (s *snapshot) addSmall(name string, data []byte) {
	s.files = append(s.files, File{Name: name, Content: contentOf(data)})
	s.small[name] = data
}

// snapshot returns the files that have all that has been written. The caller must release it.
func (d *database) snapshot(ctx context.Context) (*snapshot, error) {
	if err := d.pebble.Flush(); err != nil {
		return nil, err
	}
	if err := d.mergeSmallTables(ctx); err != nil {
		return nil, err
	}
	if err := d.pebble.Checkpoint(snapshotDir); err != nil {
		return nil, err
	}
	names, err := d.files.List(snapshotDir)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	taken := &snapshot{small: map[string][]byte{}}
	for _, name := range names {
		if err := d.moveInto(taken, name); err != nil {
			return nil, err
		}
	}
	extents, err := d.extents.encode()
	if err != nil {
		return nil, err
	}
	taken.addSmall(extentsName, extents)
	return taken, d.files.Remove(snapshotDir)
}

// moveInto takes a file out of Pebble's checkpoint.
func (d *database) moveInto(taken *snapshot, name string) error {
	source := path.Join(snapshotDir, name)
	if table, found := d.files.table(source); found {
		d.files.tables.hold(table)
		taken.files = append(taken.files, File{Name: name, Content: table})
	} else if !strings.HasPrefix(name, "OPTIONS") { // The options are in our code.
		data, err := d.files.read(source)
		if err != nil {
			return err
		}
		taken.addSmall(name, data)
	}
	return d.files.Remove(source)
}

// startFrom starts Pebble on a snapshot whose tables are on disk.
func (d *database) startFrom(from *snapshot) error {
	if err := d.extents.decode(from.small[extentsName]); err != nil {
		return err
	}
	if err := d.files.MkdirAll(liveDir, 0o700); err != nil {
		return err
	}
	for _, file := range from.files {
		if err := d.files.put(path.Join(liveDir, file.Name), file.Content, from.small[file.Name]); err != nil {
			return err
		}
	}
	return d.start()
}

// Package lake keeps settled rides in a Delta Lake table on a local disk.
//
// Any number of processes may read and write one table. A commit is a new file in
// its log, which is synced and then linked into place, so it either exists whole
// or not at all, and of two with one version only one does.
package lake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Table is one version of the lake. It is not safe for concurrent use.
type Table struct {
	// Version is -1 until the first commit.
	Version int64

	dir        string
	anyTable   bool // it is only listed, so another program may have made it
	id         string
	lastCommit uint64 // the hash of the version's commit, or 0 if that was not read
	protocol   *protocol
	metaData   *metaData
	files      map[string]*addFile
	removed    map[string]*removeFile
	txns       map[string]*transaction
	lookups    map[string]*lookup // by month, or by the name of a file of ids
	rewound    *Rewind            // by the last Resume

	now  func() time.Time
	link func(from, to string) error
}

// Latest asks [Open] for the newest version.
const Latest = -1

// Open reads a version of the table in a folder, which need not exist yet.
func Open(dir string, version int64) (*Table, error) {
	if err := CheckPath(dir); err != nil {
		return nil, err
	}
	t := &Table{dir: dir, lookups: map[string]*lookup{}, now: time.Now, link: os.Link}
	if err := t.load(version); err != nil {
		return nil, fmt.Errorf("the lake %s: %w", dir, err)
	}
	return t, nil
}

func (t *Table) load(version int64) error {
	t.Version = -1
	t.files, t.removed, t.txns = map[string]*addFile{}, map[string]*removeFile{}, map[string]*transaction{}
	if err := t.loadCheckpoint(version); err != nil {
		return err
	}
	if err := t.readCommits(version); err != nil {
		return err
	}
	switch {
	case version != Latest && t.Version != version && t.Version >= 0:
		return fmt.Errorf("it has no version %d: the latest is %d", version, t.Version)
	case version != Latest && t.Version != version:
		return fmt.Errorf("it has no version %d: its log does not go back that far", version)
	}
	if t.Version < 0 {
		var err error
		t.id, err = t.reservedID()
		return err
	}
	t.id = t.metaData.ID
	// Going on from before a gap in the log would hide all that follows it.
	if _, err := os.Stat(t.commitPath(t.Version + 2)); err == nil && version == Latest {
		if err := t.readCommits(Latest); err != nil || !exists(t.commitPath(t.Version+2)) {
			return err
		}
		return fmt.Errorf("%s is missing from its log: restore that file", filepath.Base(t.commitPath(t.Version+1)))
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Exists reports whether the table has a commit, or a writer that will make one.
func (t *Table) Exists() bool { return exists(t.logPath("")) }

func (t *Table) logPath(name string) string { return filepath.Join(t.dir, "_delta_log", name) }

func (t *Table) commitPath(version int64) string {
	return t.logPath(fmt.Sprintf("%020d.json", version))
}

// readCommits applies the commits that follow the table's version.
func (t *Table) readCommits(upTo int64) error {
	for upTo == Latest || t.Version < upTo {
		path := t.commitPath(t.Version + 1)
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		var actions []action
		for line := range bytes.Lines(bytes.TrimSpace(content)) {
			actions = append(actions, action{})
			if err := json.Unmarshal(line, &actions[len(actions)-1]); err != nil {
				return fmt.Errorf("%s is damaged: %w", filepath.Base(path), err)
			}
		}
		if len(actions) == 0 {
			return fmt.Errorf("%s is damaged: it is empty", filepath.Base(path))
		}
		t.apply(t.Version+1, actions)
		t.lastCommit = xxhash.Sum64(content)
	}
	return t.checkReadable()
}

func (t *Table) apply(version int64, actions []action) {
	t.Version = version
	for _, a := range actions {
		t.protocol, t.metaData = cmp.Or(a.Protocol, t.protocol), cmp.Or(a.MetaData, t.metaData)
		switch {
		case a.Txn != nil:
			t.txns[a.Txn.AppID] = a.Txn
		case a.Add != nil:
			t.files[a.Add.Path] = a.Add
			delete(t.removed, a.Add.Path)
		case a.Remove != nil:
			t.removed[a.Remove.Path] = a.Remove
			delete(t.files, a.Remove.Path)
		}
	}
}

// Files returns the Parquet files that hold the table's rows.
func (t *Table) Files() (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(t.files)) {
		paths = append(paths, t.filePath(path))
	}
	return paths
}

func (t *Table) filePath(logged string) string {
	if path, err := url.PathUnescape(logged); err == nil {
		logged = path
	}
	return filepath.Join(t.dir, filepath.FromSlash(logged))
}

// Rows returns the number of rides in the table.
func (t *Table) Rows() (rows int64) {
	for _, file := range t.files {
		rows += file.rows()
	}
	return rows
}

// Package lake keeps settled rides in a Delta Lake table, on a disk or in an object store.
//
// Any number of processes may read and write one table. A commit is a new file in
// its log, which is written only if there is none of its name, so it either exists
// whole or not at all, and of two with one version only one does.
package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/state/storage"
)

// Table is one version of the lake. It is not safe for concurrent use.
type Table struct {
	// Version is -1 until the first commit.
	Version int64

	ctx          context.Context
	dir          string // its address
	anyTable     bool   // it is only listed, so another program may have made it
	anyZone      bool   // it gains no rides, so its time zone does not matter
	id           string
	hasLogFolder bool   // known only while it has no id
	lastCommit   uint64 // the hash of the version's commit, or 0 if that was not read
	protocol     *protocol
	metaData     *metaData
	files        map[string]*addFile
	removed      map[string]*removeFile
	txns         map[string]*transaction
	lookups      map[string]*lookup // by month, or by the name of a file of ids
	rewound      *Rewind            // by the last Resume

	checkpointed int64 // a version that is known to have a checkpoint, or -1
	swept        time.Time

	now   func() time.Time
	place func(commit *storage.Writer) error
}

// Latest asks [Open] for the newest version.
const Latest = -1

// Open reads a version of the table at an address, which need not exist yet.
func Open(address string, version int64) (*Table, error) {
	return OpenContext(context.Background(), address, version)
}

// OpenContext is [Open] with a context, which applies to all that is then done with the table.
func OpenContext(ctx context.Context, address string, version int64) (*Table, error) {
	if err := CheckPath(address); err != nil {
		return nil, err
	}
	t := &Table{ctx: ctx, dir: address, lookups: map[string]*lookup{}, now: time.Now, place: (*storage.Writer).CommitNew}
	if err := t.load(version); err != nil {
		return nil, fmt.Errorf("the lake %s: %w", address, err)
	}
	return t, nil
}

func (t *Table) load(version int64) error {
	t.Version, t.checkpointed, t.lastCommit = -1, -1, 0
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
	case t.Version < 0:
		return t.loadUnwritten()
	}
	t.id = t.metaData.ID
	if version != Latest {
		return nil
	}
	return t.checkNoGap()
}

func (t *Table) loadUnwritten() error {
	id, err := t.reservedID()
	if err != nil {
		return err
	}
	if t.id = id; id == "" {
		t.hasLogFolder, err = storage.Exists(t.ctx, t.logPath(""))
	}
	return err
}

// checkNoGap fails if a commit is missing, since going on from before it would hide all that follow.
func (t *Table) checkNoGap() error {
	for {
		version := t.Version
		if _, err := t.hashCommit(version + 2); err != nil {
			return unlessAbsent(err)
		}
		if err := t.readCommits(Latest); err != nil { // Both may have just been made.
			return err
		}
		if t.Version == version {
			return fmt.Errorf("%s is missing from its log: restore that file", storage.Base(t.commitPath(version+1)))
		}
	}
}

// Exists reports whether the table has a commit, or a writer that will make one.
func (t *Table) Exists() bool { return t.id != "" || t.hasLogFolder }

const logFolder = "_delta_log"

func (t *Table) logPath(name string) string { return storage.Join(t.dir, logFolder, name) }

func (t *Table) commitPath(version int64) string {
	return t.logPath(fmt.Sprintf("%020d.json", version))
}

// readCommits applies the commits that follow the table's version.
func (t *Table) readCommits(upTo int64) error {
	for upTo == Latest || t.Version < upTo {
		path := t.commitPath(t.Version + 1)
		content, err := storage.ReadFile(t.ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		var actions []action
		for line := range bytes.Lines(bytes.TrimSpace(content)) {
			actions = append(actions, action{})
			if err := json.Unmarshal(line, &actions[len(actions)-1]); err != nil {
				return fmt.Errorf("%s is damaged: %w", storage.Base(path), err)
			}
		}
		if len(actions) == 0 {
			return fmt.Errorf("%s is damaged: it is empty", storage.Base(path))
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
			a.Add.readStatistics()
			t.files[a.Add.Path] = a.Add
			delete(t.removed, a.Add.Path)
		case a.Remove != nil:
			t.removed[a.Remove.Path] = a.Remove
			delete(t.files, a.Remove.Path)
		}
	}
}

// Files returns the addresses of the Parquet files that hold the table's rows.
func (t *Table) Files() (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(t.files)) {
		paths = append(paths, t.filePath(path))
	}
	return paths
}

// Rows returns the number of rides in the table.
func (t *Table) Rows() (rows int64) {
	for _, file := range t.files {
		rows += file.rows
	}
	return rows
}

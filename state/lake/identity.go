package lake

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"
)

// ErrReplaced means that the folder no longer holds the table that was opened.
var ErrReplaced = errors.New("its folder was deleted or replaced while it was open")

// reservationName holds the id of a table before its first commit. It is in the
// log's folder, so that a table whose log is deleted gets a new id.
const reservationName = "_tipstream_id"

// Identify returns the id of the table in a folder. If there is none, it returns
// "" or, with create, reserves the id that the first commit will use. It is for
// writers, and refuses a table of another time zone.
func Identify(dir string, create bool) (id string, err error) {
	t, err := Open(dir, Latest)
	if err != nil {
		return "", err
	}
	if err := t.CheckZone(); err != nil {
		return "", err
	}
	if create {
		if err := t.reserveID(); err != nil {
			return "", err
		}
	}
	return t.id, nil
}

// ID returns the table's id, or "" if it has no commit and none is reserved.
func (t *Table) ID() string { return t.id }

func (t *Table) reservedID() (string, error) {
	id, err := os.ReadFile(t.logPath(reservationName))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(id), err
}

// reserveID gives the table an id, unless it has one. Of writers that race, all get the first one's.
func (t *Table) reserveID() error {
	if t.id != "" {
		return nil
	}
	if err := os.MkdirAll(t.logPath(""), 0o777); err != nil {
		return err
	}
	failure := writeDurably(t.logPath(reservationName), t.link, func(out *bufio.Writer) error {
		_, err := out.WriteString(uuid.NewString())
		return err
	})
	id, err := t.reservedID()
	if id == "" {
		return fmt.Errorf("the lake %s could not be given an id: %w", t.dir, errors.Join(failure, err))
	}
	// The link may be another writer's, and the folder may be new.
	if err := syncDirs(t.logPath(""), t.dir, filepath.Dir(t.dir)); err != nil {
		return err
	}
	t.id = id
	return nil
}

func (t *Table) hashCommit(version int64) (uint64, error) {
	content, err := os.ReadFile(t.commitPath(version))
	if err != nil {
		return 0, err
	}
	return xxhash.Sum64(content), nil
}

func (t *Table) replaced() error { return fmt.Errorf("the lake %s: %w", t.dir, ErrReplaced) }

// checkIdentity returns [ErrReplaced] unless the folder holds this version of
// the table, or one that follows from it.
func (t *Table) checkIdentity() error {
	if t.id == "" {
		return nil
	}
	if t.Version >= 0 && t.lastCommit != 0 {
		switch hash, err := t.hashCommit(t.Version); {
		case err == nil && hash == t.lastCommit:
			return nil
		case err == nil:
			return t.replaced()
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	// There is no commit to compare: none has been made, or the log has been trimmed.
	there := Table{dir: t.dir}
	err := there.load(Latest)
	switch {
	case there.metaData != nil && there.metaData.ID != t.id:
		return t.replaced()
	case err != nil:
		return fmt.Errorf("the lake %s: %w", t.dir, err)
	case there.id != t.id || there.Version < t.Version:
		return t.replaced()
	}
	return nil
}

// explain returns [ErrReplaced] in place of a missing file's error, if that is its cause.
func (t *Table) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) && errors.Is(t.checkIdentity(), ErrReplaced) {
		return t.replaced()
	}
	return err
}

package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// ErrReplaced means that the folder no longer holds the table that was opened.
var ErrReplaced = errors.New("its folder was deleted or replaced while it was open")

// reservationName holds the id of a table before its first commit. It is in the
// log's folder, so that a table whose log is deleted gets a new id.
const reservationName = "_tipstream_id"

// witness is a file of a table's log that is never changed. While it is there, so is the table.
type witness struct {
	file storage.Info
	id   string
}

// witnesses has the [witness] that Identify last found, by address and time zone.
var witnesses sync.Map

// Identify returns the id of the table at an address. If there is none, it returns
// "" or, with create, reserves the id that the first commit will use. It is for
// writers, and refuses a table of another time zone or a store that cannot keep writers apart.
// Asked again about a table that is still there, it makes one request.
func Identify(address string, create bool) (id string, err error) {
	key := [2]string{address, event.TimeZone().String()}
	if known, ok := witnesses.Load(key); ok {
		w := known.(witness)
		now, err := storage.Stat(context.Background(), w.file.Address)
		if unlessAbsent(err) != nil {
			return "", fmt.Errorf("the lake %s: %w", address, err)
		}
		if err == nil && now.Version == w.file.Version && now.Modified.Equal(w.file.Modified) {
			return w.id, nil
		}
		witnesses.Delete(key)
	}

	t, err := Open(address, Latest)
	if err != nil {
		return "", err
	}
	if err := t.CheckZone(); err != nil {
		return "", err
	}
	if err := t.checkStore(); err != nil {
		return "", err
	}
	if create {
		if err := t.reserveID(); err != nil {
			return "", err
		}
	}
	if w, ok := t.findWitness(); ok {
		witnesses.Store(key, w)
	}
	return t.id, nil
}

// findWitness may fail, which only costs another read of the log.
func (t *Table) findWitness() (w witness, ok bool) {
	if t.id == "" {
		return w, false
	}
	address := t.logPath(reservationName)
	if t.Version >= 0 {
		address = t.commitPath(t.Version)
	}
	file, err := storage.Stat(t.ctx, address)
	return witness{file, t.id}, err == nil && t.checkIdentity() == nil
}

// checkStore refuses an object store that would let two writers make one version.
func (t *Table) checkStore() error {
	if !t.isRemote() {
		return nil // A disk with no hard links refuses the first commit itself.
	}
	if err := storage.CheckConditionalWrites(t.ctx, t.logPath("")); err != nil {
		return fmt.Errorf("the lake cannot be written: %w", err)
	}
	return nil
}

// ID returns the table's id, or "" if it has no commit and none is reserved.
func (t *Table) ID() string { return t.id }

func (t *Table) reservedID() (string, error) {
	id, err := storage.ReadFile(t.ctx, t.logPath(reservationName))
	return string(id), unlessAbsent(err)
}

// reserveID gives the table an id, unless it has one. Of writers that race, all get the first one's.
func (t *Table) reserveID() error {
	if t.id != "" {
		return nil
	}
	if err := storage.MakeFolder(t.logPath("")); err != nil {
		return err
	}
	failure := storage.WriteNew(t.ctx, t.logPath(reservationName), []byte(uuid.NewString()))
	id, err := t.reservedID()
	if id == "" {
		return fmt.Errorf("the lake %s could not be given an id: %w", t.dir, errors.Join(failure, err))
	}
	t.id = id
	return nil
}

func (t *Table) hashCommit(version int64) (uint64, error) {
	content, err := storage.ReadFile(t.ctx, t.commitPath(version))
	if err != nil {
		return 0, err
	}
	return xxhash.Sum64(content), nil
}

func (t *Table) replaced() error { return fmt.Errorf("the lake %s: %w", t.dir, ErrReplaced) }

// checkIdentity returns [ErrReplaced] unless the folder holds this version of
// the table, or one that follows from it.
func (t *Table) checkIdentity() error {
	_, err := t.findOwnCommit()
	return err
}

// findOwnCommit is checkIdentity, and also reports whether the log still has the commit of this version.
func (t *Table) findOwnCommit() (found bool, err error) {
	if t.id == "" {
		return false, nil
	}
	if t.Version >= 0 && t.lastCommit != 0 {
		switch hash, err := t.hashCommit(t.Version); {
		case err == nil && hash == t.lastCommit:
			return true, nil
		case err == nil:
			return false, t.replaced()
		case !errors.Is(err, fs.ErrNotExist):
			return false, err
		}
	}
	// There is no commit to compare: none has been made, or the log has been trimmed.
	there := Table{ctx: t.ctx, dir: t.dir}
	err = there.load(Latest)
	switch {
	case there.metaData != nil && there.metaData.ID != t.id:
		return false, t.replaced()
	case err != nil:
		return false, fmt.Errorf("the lake %s: %w", t.dir, err)
	case there.id != t.id || there.Version < t.Version:
		return false, t.replaced()
	}
	return false, nil
}

// explain returns the cause in place of a missing file's error: [ErrReplaced], or [ErrConflict]
// if another writer has taken the file out of the table and deleted it.
func (t *Table) explain(err error) error {
	missing, ok := errors.AsType[*fs.PathError](err)
	if !ok || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if errors.Is(t.Refresh(), ErrReplaced) {
		return t.replaced()
	}
	if name, _ := storage.Rel(t.dir, missing.Path); t.removed[name] != nil {
		return ErrConflict
	}
	return err
}

package lake

import (
	"errors"
	"path"
	"strings"
	"time"

	"github.com/tipstream/tipstream/state/storage"
)

// sweep removes our files that have expired. Those of other writers are left to their VACUUM.
func (t *Table) sweep(expiry expiry) error {
	return errors.Join(t.sweepRemoved(expiry.tombstones), t.sweepUnlogged(expiry.unlogged))
}

// sweepRemoved removes our files that have long been out of the table. A tombstone
// stays for as long as its file does, since VACUUM finds files by their tombstones.
func (t *Table) sweepRemoved(expired time.Time) error {
	for name, tombstone := range t.removed {
		if tombstone.DeletionTimestamp >= expired.UnixMilli() {
			continue
		}
		var stays bool
		var err error
		if isOurs(name) {
			err = storage.Remove(t.ctx, t.filePath(name))
		} else {
			stays, err = storage.Exists(t.ctx, t.filePath(name))
		}
		if err != nil {
			return err
		}
		if !stays {
			delete(t.removed, name)
		}
	}
	return nil
}

// sweepUnlogged removes old journals, and what a crash kept from ever being in the table.
func (t *Table) sweepUnlogged(expired time.Time) error {
	needed := t.privateFiles()
	return t.walk(func(name string, file storage.Info) error {
		if t.files[name] != nil || t.removed[name] != nil || needed[file.Address] || !file.Modified.Before(expired) {
			return nil
		}
		folder := path.Dir(name)
		isDraft := storage.IsTemporary(name) && (isInPartition(name) || folder == logFolder || folder == setAsideFolder)
		if isOurs(name) || isDraft || folder == privateFolder || folder == loadsFolder {
			return storage.Remove(t.ctx, file.Address)
		}
		return nil
	})
}

// privateFiles returns those of our files that are not Delta's, and never expire.
func (t *Table) privateFiles() map[string]bool {
	needed := map[string]bool{}
	for app, txn := range t.txns {
		if strings.HasSuffix(app, tailTxn) {
			needed[t.tailPath(txn.Version)] = true
		}
	}
	for load := range t.currentLoads() {
		needed[t.loadRecordPath(load)], needed[t.loadIDsPath(load)] = true, true
	}
	return needed
}

// walk visits each file in the table's folder, with its name from there.
func (t *Table) walk(visit func(name string, file storage.Info) error) error {
	return storage.Walk(t.ctx, t.dir, func(entry storage.Info) error {
		if entry.IsFolder {
			return nil
		}
		name, _ := storage.Rel(t.dir, entry.Address)
		return visit(name, entry)
	})
}

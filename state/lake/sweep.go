package lake

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// sweep removes our files that have expired. Those of other writers are left to their VACUUM.
func (t *Table) sweep(expiry expiry) error {
	return errors.Join(t.sweepRemoved(expiry.tombstones), t.sweepUnlogged(expiry.unlogged))
}

// sweepRemoved removes our files that have long been out of the table. A tombstone
// stays for as long as its file does, since VACUUM finds files by their tombstones.
func (t *Table) sweepRemoved(expired time.Time) (failures error) {
	for name, tombstone := range t.removed {
		if tombstone.DeletionTimestamp >= expired.UnixMilli() {
			continue
		}
		if isOurs(name) {
			failures = errors.Join(failures, os.RemoveAll(t.filePath(name)))
		}
		if _, err := os.Stat(t.filePath(name)); errors.Is(err, fs.ErrNotExist) {
			delete(t.removed, name)
		}
	}
	return failures
}

// sweepUnlogged removes old journals, and what a crash kept from ever being in the table.
func (t *Table) sweepUnlogged(expired time.Time) error {
	tails := map[string]bool{}
	for app, txn := range t.txns {
		if strings.HasSuffix(app, tailTxn) {
			tails[t.tailPath(txn.Version)] = true
		}
	}
	return fs.WalkDir(os.DirFS(t.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || t.files[name] != nil || t.removed[name] != nil || tails[t.filePath(name)] {
			return err
		}
		temporary := path.Dir(name) == "_delta_log" && strings.HasSuffix(name, temporarySuffix)
		if !isOurs(name) && !temporary && path.Dir(name) != privateFolder {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Before(expired) {
			return os.RemoveAll(t.filePath(name))
		}
		return nil
	})
}

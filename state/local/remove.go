package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// RemoveStores removes the stores in a folder, and then the folder if that is empty. It leaves the
// stores that are open, and whatever is not a store.
func RemoveStores(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if _, err := os.Stat(filepath.Join(path, lockName)); err != nil {
			continue
		}
		f := &folder{path: path, lock: flock.New(filepath.Join(path, lockName))}
		if err := f.remove(); err != nil {
			return err
		}
	}
	_ = os.Remove(dir) // It fails if anything was left.
	return nil
}

func (f *folder) remove() error {
	if locked, err := f.lock.TryLock(); !locked {
		return err
	}
	err := os.RemoveAll(f.tables())
	f.unlock() // Windows cannot remove a locked file.
	if err != nil {
		return err
	}
	err = os.Remove(f.lock.Path())
	_ = os.Remove(f.path) // It fails if somebody has put a file of their own there.
	return err
}

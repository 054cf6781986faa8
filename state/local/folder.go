package local

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

const (
	// lockName also marks a folder as a store's. It is the first thing to be made there.
	lockName = "tipstream-state.lock"
	// tablesName is the only subfolder in which anything is deleted.
	tablesName = "tables"
)

// folder is a store's place on disk, which no other store uses while it is locked.
type folder struct {
	path string
	lock *flock.Flock
}

// lockFolder takes the first of dir, dir.1, dir.2 and so on that is free.
func lockFolder(dir string) (*folder, error) {
	dir = filepath.Clean(dir)
	for sibling := 0; ; sibling++ {
		path := dir
		if sibling > 0 {
			path = fmt.Sprintf("%s.%d", dir, sibling)
		}
		f := &folder{path: path, lock: flock.New(filepath.Join(path, lockName))}
		if locked, err := f.tryLock(); locked || err != nil {
			return f, err
		}
	}
}

// tryLock reports false if another store has the folder, or if it is not a store's at all.
func (f *folder) tryLock() (bool, error) {
	if info, err := os.Stat(f.path); err == nil && !info.IsDir() {
		return false, nil
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return false, err
	}
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return false, err
	}
	marked := slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == lockName })
	if len(entries) > 0 && !marked {
		return false, nil
	}
	return f.lock.TryLock()
}

func (f *folder) tables() string { return filepath.Join(f.path, tablesName) }

func (f *folder) unlock() {
	_ = f.lock.Unlock() // or else it ends with the process, and later stores take a sibling
}

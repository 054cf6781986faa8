package query

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const scratchPrefix, lockName = "tipstream-query-", "lock"

// scratch is a folder for what DuckDB spills, and for copies of objects. It is locked while it is in use.
type scratch struct {
	dir  string
	lock *flock.Flock
}

func newScratch() (*scratch, error) {
	removeAbandoned()
	dir, err := os.MkdirTemp("", scratchPrefix)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	_ = s.lock.Lock() // Where there are no locks, nobody can take this one either.
	return s, nil
}

func (s *scratch) remove() {
	_ = s.lock.Close()
	_ = os.RemoveAll(s.dir)
}

// removeAbandoned removes the folders of queries that were killed, which may hold a whole lake.
func removeAbandoned() {
	locks, _ := fs.Glob(os.DirFS(os.TempDir()), scratchPrefix+"*/"+lockName) // The pattern is sound.
	for _, name := range locks {
		path := filepath.Join(os.TempDir(), name)
		if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue // It may be about to be locked.
		}
		s := scratch{dir: filepath.Dir(path), lock: flock.New(path)}
		if free, _ := s.lock.TryLock(); free {
			s.remove()
		}
	}
}

package stream

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tipstream/tipstream/state/local"
)

// shardDir returns the folder in which a shard keeps the rides that are not in memory.
func shardDir(stateDir, pipeline string, shard int) string {
	return filepath.Join(stateDir, pipeline, fmt.Sprint("shard-", shard))
}

// makeStateDir makes sure that the worker has a folder for its shards.
func (w *Worker) makeStateDir() (err error) {
	if w.config.StateDir == "" {
		w.temporaryDir, err = os.MkdirTemp("", "tipstream-state-")
		w.config.StateDir = w.temporaryDir
		return err
	}
	if err := os.MkdirAll(filepath.Join(w.config.StateDir, w.NATS.Name), 0o700); err != nil {
		return fmt.Errorf("the worker needs a folder on a local disk for its rides: %w; name one with --state-dir", err)
	}
	return nil
}

// DropLargeCache removes the worker's own copy of its rides, unless that is small. The next start fetches
// it from the checkpoints. Call it after Run has returned.
func (w *Worker) DropLargeCache() {
	const smallBytes = 32 << 20
	dir := filepath.Join(w.config.StateDir, w.NATS.Name)
	var size int64
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	})
	if size > smallBytes {
		_ = local.RemoveStores(dir) // What is left only takes room.
	}
}

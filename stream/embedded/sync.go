package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// CanSyncNATS reports whether [Brokers.SyncNATS] works. On Windows, NATS could not replace a file
// while that is being synced.
func (b *Brokers) CanSyncNATS() bool { return b.NATS != "" && runtime.GOOS != "windows" }

// SyncNATS puts on disk all that NATS has acknowledged. With one replica it has written that to its
// files by then, but syncs them only every two minutes.
func (b *Brokers) SyncNATS() error {
	b.syncing.Lock()
	defer b.syncing.Unlock()
	const coarsestFileTime = 2 * time.Second
	started := time.Now()
	since := b.synced.Add(-coarsestFileTime)
	if started.Round(0).Before(b.synced.Round(0)) { // The clock has been set back.
		since = time.Time{}
	}
	err := filepath.WalkDir(filepath.Join(b.config.Dir, natsFolder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = syncIfChanged(path, entry, since)
		}
		if errors.Is(err, fs.ErrNotExist) { // NATS removes files meanwhile.
			return nil
		}
		return err
	})
	if err != nil {
		if isDiskFull(err) {
			b.failure.record(err)
		}
		return fmt.Errorf("syncing the embedded NATS: %w", err)
	}
	b.synced = started
	return nil
}

func syncIfChanged(path string, entry fs.DirEntry, since time.Time) error {
	info, err := entry.Info()
	if err != nil || info.ModTime().Before(since) {
		return err
	}
	return syncFile(path)
}

// syncFile takes a folder too.
func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

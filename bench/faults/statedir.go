//go:build linux

package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// These faults strike a worker's --state-dir. It is only a cache, so the worker must go on, and lose nothing.

func (c *cluster) emptyStateDir(ctx context.Context) error {
	worker, _, err := c.someState(ctx)
	if err != nil {
		return err
	}
	c.workers[worker].end(syscall.SIGKILL)
	if err := os.RemoveAll(c.stateDir(workerName(worker))); err != nil {
		return err
	}
	return c.startWorker(worker)
}

// spoilState spoils about half of a running worker's files. Now and then the worker is
// killed too, so that it starts on what is left.
func (c *cluster) spoilState(ctx context.Context, spoil func(path string) error) error {
	worker, files, err := c.someState(ctx)
	if err != nil {
		return err
	}
	c.random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, file := range files[:1+len(files)/2] {
		if err := spoil(file); err != nil && !errors.Is(err, fs.ErrNotExist) { // The worker deletes files too.
			return err
		}
	}
	if c.random.IntN(4) > 0 {
		return broker.Pause(ctx, time.Second)
	}
	c.workers[worker].end(syscall.SIGKILL)
	return c.startWorker(worker)
}

// damage cuts a file short, or overwrites a few of its bytes.
func (c *cluster) damage(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	at := int64(c.random.Float64() * float64(info.Size()))
	if c.random.IntN(3) == 0 {
		return file.Truncate(at)
	}
	_, err = file.WriteAt([]byte("damage"), at)
	return err
}

// someState returns a worker that has files in its folder, and those files. A standby may have none.
func (c *cluster) someState(ctx context.Context) (worker int, files []string, err error) {
	err = retry(ctx, func() error {
		for _, worker = range c.random.Perm(len(c.workers)) {
			files = filesWithData(c.stateDir(workerName(worker)))
			if len(files) > 0 {
				return nil
			}
		}
		return errors.New("no worker has state on disk: lower -budget")
	})
	return worker, files, err
}

// filesWithData passes over errors, which are of files that the worker has just deleted.
func filesWithData(dir string) (files []string) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			files = append(files, path)
		}
		return nil
	})
	return files
}

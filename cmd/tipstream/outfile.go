package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/storage"
)

// outFile is a file that appears whole or not at all.
type outFile struct {
	io.Writer
	path    string
	draft   string // on disk, the hidden file that is being written
	commit  func() error
	discard func() // does nothing after commit
}

// createOut starts a file that must not replace any of the inputs.
func createOut(path string, inputs ...string) (*outFile, error) {
	for _, input := range inputs {
		if ingest.SameFile(path, input) {
			return nil, usagef("%s is also an input: write to another file", path)
		}
	}
	if storage.IsRemote(path) {
		return createObject(path)
	}
	return createOnDisk(path)
}

// createObject takes no context, since a run that is stopped with Ctrl-C writes its --out afterwards.
func createObject(address string) (*outFile, error) {
	ctx := context.Background()
	if err := storage.Check(address); err != nil {
		return nil, usageError{err}
	}
	if err := storage.CheckWritable(ctx, storage.Dir(address)); err != nil {
		return nil, err
	}
	if info, err := storage.Stat(ctx, address); err == nil && info.IsFolder {
		return nil, fmt.Errorf("cannot write %s: it is a folder", address)
	}
	w, err := storage.Create(ctx, address)
	if err != nil {
		return nil, err
	}
	return &outFile{Writer: w, path: address, commit: w.Commit, discard: w.Abort}, nil
}

// createOnDisk writes through a symbolic link, and keeps the permissions of the file that it replaces.
func createOnDisk(path string) (*outFile, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := os.FileMode(0o666)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is not a plain file", path)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	// A writer that was killed has left its file, which goes now.
	prefix := fmt.Sprintf(".tipstream-%08x-", crc32.ChecksumIEEE([]byte(filepath.Base(path))))
	stale, _ := fs.Glob(os.DirFS(filepath.Dir(path)), prefix+"*") // The pattern is sound.
	for _, name := range stale {
		_ = os.Remove(filepath.Join(filepath.Dir(path), name))
	}
	temporary := filepath.Join(filepath.Dir(path), prefix+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	commit := func() error {
		if err := cmp.Or(file.Sync(), file.Close()); err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
		return os.Rename(temporary, path)
	}
	discard := func() {
		_ = file.Close()
		_ = os.Remove(temporary)
	}
	return &outFile{Writer: file, path: path, draft: temporary, commit: commit, discard: discard}, nil
}

// formatOf returns the format that a file's name asks for.
func formatOf(path string) (format table.Format, err error) {
	if err = storage.Check(path); err == nil { // The next error would quote a secret.
		format, err = table.FormatOf(path)
	}
	if err != nil {
		return format, usageError{err}
	}
	return format, nil
}

// outTable is the rows of --out or, without that, of standard output.
type outTable[T any] struct {
	table.Writer[T]
	file *outFile
}

func createTable[T any](a *app, path string, columns event.Columns[T], inputs []string) (_ *outTable[T], err error) {
	t := &outTable[T]{}
	if path == "" {
		t.Writer, err = rowPrinter(a, columns)
		return t, err
	}
	format, err := formatOf(path)
	if err != nil {
		return nil, err
	}
	if t.file, err = createOut(path, inputs...); err != nil {
		return nil, err
	}
	if t.Writer, err = table.NewWriter(t.file, format, columns); err != nil {
		t.discard()
	}
	return t, err
}

func (t *outTable[T]) commit() error {
	if err := t.Close(); err != nil || t.file == nil {
		return err
	}
	return t.file.commit()
}

func (t *outTable[T]) discard() {
	if t.file != nil {
		t.file.discard()
	}
}

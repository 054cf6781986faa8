package lake

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

const temporarySuffix = ".tmp"

// errUncertain means that a file may be in place, or may not survive a power cut.
var errUncertain = errors.New("the outcome of a write is unknown")

func temporaryName() string { return "." + rand.Text() + temporarySuffix }

// writeDurably writes a hidden file, syncs it, and puts it in place. It makes no
// folder, so that it cannot bring back a part of a deleted table.
func writeDurably(path string, place func(from, to string) error, fill func(*bufio.Writer) error) error {
	dir := filepath.Dir(path)
	file, err := os.Create(filepath.Join(dir, temporaryName()))
	if err != nil {
		return err
	}
	defer discard(file)
	out := bufio.NewWriter(file)
	if err := fill(out); err != nil {
		return err
	}
	if err := closeDurably(file, out); err != nil {
		return err
	}
	if err := place(file.Name(), path); err != nil {
		return err
	}
	if err := syncDirs(dir, filepath.Dir(dir)); err != nil {
		return fmt.Errorf("%w: %w", errUncertain, err)
	}
	return nil
}

func closeDurably(file *os.File, out *bufio.Writer) error {
	if err := out.Flush(); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

// discard closes and removes a file. If it cannot, the file is swept up later.
func discard(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
}

func syncDirs(dirs ...string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call, and needs none.
	}
	for _, name := range dirs {
		dir, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}

// makeFolder makes a folder within the table, unless the table has been replaced.
func (t *Table) makeFolder(dir string) error {
	if err := t.checkIdentity(); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o777)
}

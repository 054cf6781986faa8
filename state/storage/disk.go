package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// disk is the file system.
type disk struct{}

// link is replaced by tests, to fail as NFS does.
var link = os.Link

func describe(path string, info fs.FileInfo) Info {
	if info.IsDir() {
		return Info{Address: path, IsFolder: true, Modified: info.ModTime()}
	}
	version := fmt.Sprintf("%x-%x", info.ModTime().UnixNano(), info.Size())
	return Info{Address: path, Size: info.Size(), Modified: info.ModTime(), Version: version}
}

func (disk) stat(_ context.Context, path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	return describe(path, info), nil
}

func (disk) readFile(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) }

type diskFile struct {
	*os.File
	size int64
}

func (f diskFile) Size() int64 { return f.size }

func (disk) open(_ context.Context, path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return diskFile{file, info.Size()}, nil
}

func (disk) list(_ context.Context, folder, prefix string) (found []Info, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		switch info, err := entry.Info(); {
		case err == nil:
			found = append(found, describe(filepath.Join(folder, entry.Name()), info))
		case !errors.Is(err, fs.ErrNotExist): // or else it has just been removed
			return nil, err
		}
	}
	return found, nil
}

func (disk) remove(_ context.Context, path string) error { return os.Remove(path) }

func (disk) draft(path string) (*draft, error) {
	file, err := os.Create(filepath.Join(filepath.Dir(path), temporaryName()))
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return &draft{file}, nil
}

func (d *draft) closeDurably() error {
	if err := d.Sync(); err != nil {
		return err
	}
	return d.Close()
}

func (disk) replace(_ context.Context, path string, content *draft) error {
	if err := content.closeDurably(); err != nil {
		return err
	}
	return os.Rename(content.Name(), path)
}

func (disk) create(_ context.Context, path string, content *draft) (inDoubt bool, err error) {
	if err := content.closeDurably(); err != nil {
		return false, err
	}
	err = link(content.Name(), path)
	return !isRefusal(err), err // A link that timed out may yet be made.
}

// isRefusal reports whether a file system has answered that it will not make a link.
func isRefusal(err error) bool {
	refusals := []error{
		fs.ErrNotExist, fs.ErrPermission, errors.ErrUnsupported, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS,
	}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// sync includes the folder above, since another process may have just made the file's folder.
func (disk) sync(path string) error {
	folder := filepath.Dir(path)
	if err := syncFolders(folder); err != nil {
		return err
	}
	if err := syncFolders(filepath.Dir(folder)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func syncFolders(folders ...string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call, and needs none.
	}
	for _, name := range folders {
		folder, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (disk) probe(_ context.Context, folder string) error {
	first, second := filepath.Join(folder, temporaryName()), filepath.Join(folder, temporaryName())
	if err := os.WriteFile(first, nil, 0o666); err != nil {
		return err
	}
	defer os.Remove(first)
	defer os.Remove(second)
	err := link(first, second)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w: its file system has no hard links", folder, ErrNoConditionalWrites)
	}
	return err
}

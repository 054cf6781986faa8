package lake

import (
	"context"
	"fmt"
	"net/url"

	"github.com/tipstream/tipstream/state/storage"
)

// CheckPath refuses an address that is neither a folder's path nor a place in an object store.
func CheckPath(address string) error {
	if err := storage.Check(address); err != nil {
		return fmt.Errorf("the lake %w", err)
	}
	return nil
}

func (t *Table) isRemote() bool { return storage.IsRemote(t.dir) }

// unescape turns a name as the log has it into the file's own.
func unescape(logged string) string {
	if name, err := url.PathUnescape(logged); err == nil {
		return name
	}
	return logged
}

func (t *Table) filePath(logged string) string { return storage.Join(t.dir, unescape(logged)) }

// create starts a file in the table's folder, unless that has been replaced.
func (t *Table) create(address string) (*storage.Writer, error) {
	if !t.isRemote() {
		if err := t.checkIdentity(); err != nil {
			return nil, err
		}
		if err := storage.MakeFolder(storage.Dir(address)); err != nil {
			return nil, err
		}
	}
	return storage.Create(t.ctx, address)
}

// writeFile writes a small file as [Table.create] does.
func (t *Table) writeFile(address string, content []byte) error {
	file, err := t.create(address)
	if err != nil {
		return err
	}
	defer file.Abort()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.Commit()
}

// discard removes a file that no commit names, even once the work has been cancelled. If it
// cannot, the file is swept up later.
func (t *Table) discard(address string) { _ = storage.Remove(context.WithoutCancel(t.ctx), address) }

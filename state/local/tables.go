package local

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tables keeps Pebble's sorted tables on disk, each named after its content, for as long as Pebble
// or a checkpoint holds it.
type tables struct {
	disk vfs.FS
	dir  string
	fail func(error)

	mu      sync.Mutex
	holders map[Content]int
	left    bool // so the folder may be another store's
}

func newTables(disk vfs.FS, dir string, fail func(error)) *tables {
	return &tables{disk: disk, dir: dir, fail: fail, holders: map[Content]int{}}
}

func (t *tables) path(table Content) string { return t.disk.PathJoin(t.dir, table.diskName()) }

func (t *tables) hold(table Content) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holders[table]++
}

// release deletes a table if nothing else holds it.
func (t *tables) release(table Content) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holders[table]--
	if t.holders[table] > 0 || t.left {
		return
	}
	delete(t.holders, table)
	_ = t.disk.Remove(t.path(table)) // or else the next store does
}

// leave ends all deleting.
func (t *tables) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = true
}

// keepOnly makes the folder if need be, and deletes all in it but some tables.
func (t *tables) keepOnly(wanted []Content) error {
	if err := t.disk.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	names, err := t.disk.List(t.dir)
	if err != nil {
		return err
	}
	keep := map[string]bool{}
	for _, table := range wanted {
		keep[table.diskName()] = true
	}
	for _, name := range names {
		if keep[name] {
			continue
		}
		if err := t.disk.RemoveAll(t.disk.PathJoin(t.dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// copyTo writes a table out, and then checks that it was whole. An error of the disk is returned
// apart from one of the destination.
func (t *tables) copyTo(to io.Writer, table Content) (diskErr, writeErr error) {
	file, err := t.disk.Open(t.path(table), vfs.SequentialReadsOption)
	if err != nil {
		return err, nil
	}
	defer file.Close()
	read := newDigest()
	buffer := make([]byte, 64<<10)
	for err == nil {
		var n int
		n, err = file.Read(buffer)
		if _, err := io.MultiWriter(read, to).Write(buffer[:n]); err != nil {
			return nil, err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err, nil
	}
	if read.content() != table {
		return fmt.Errorf("%s has been damaged since it was written", t.path(table)), nil
	}
	return nil, nil
}

// draft is a table that is being written. It does not return the disk's errors, but stops the store
// with them: Pebble would try again for ever, while those who wait for it hang.
type draft struct {
	tables  *tables
	path    string
	file    vfs.File      // nil if it could not be made
	buffer  *bufio.Writer // of the file
	written *digest
}

// draftBufferBytes spares a system call for each of Pebble's blocks.
const draftBufferBytes = 128 << 10

func (t *tables) newDraft() *draft {
	d := &draft{tables: t, path: t.disk.PathJoin(t.dir, rand.Text()+".draft"), written: newDigest()}
	file, err := t.disk.Create(d.path, vfs.WriteCategoryUnspecified)
	if d.check(err) {
		d.file, d.buffer = file, bufio.NewWriterSize(file, draftBufferBytes)
	}
	return d
}

func (d *draft) Write(data []byte) (int, error) {
	_, _ = d.written.Write(data) // A hash cannot fail.
	if d.file != nil {
		if _, err := d.buffer.Write(data); !d.check(err) {
			d.discard()
		}
	}
	return len(data), nil
}

// finish makes a table of the draft, which the caller then holds.
func (d *draft) finish() Content {
	if d.file != nil && !d.check(d.buffer.Flush()) {
		d.discard()
	}
	t, table := d.tables, d.written.content()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holders[table]++
	if d.file == nil || t.holders[table] > 1 {
		d.discard()
		return table
	}
	if d.check(d.file.Close()) {
		d.check(t.disk.Rename(d.path, t.path(table)))
	}
	d.file = nil
	return table
}

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()
		_ = d.tables.disk.Remove(d.path) // or else the next store does
		d.file = nil
	}
}

func (d *draft) check(err error) (ok bool) {
	if err != nil {
		d.tables.fail(err)
	}
	return err == nil
}

package local

import (
	"iter"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// liveDir is the folder of the open database in its filesystem.
const liveDir = "live"

// database is Pebble, which is not started until there is something to keep.
// Only get may be called out of turn.
type database struct {
	files   *filesystem
	extents extents
	fail    func(error)
	writer  *writer
	// dense is set if small tables matter more than quick look-ups.
	dense bool

	mu     sync.Mutex
	pebble *pebble.DB // nil before start and after close
	// reader is kept from one get to the next, since keys are mostly asked for in order.
	// Unlike Pebble's own Get, it can use the filters of the lowest level, where most keys are.
	reader *pebble.Iterator
}

func newDatabase(tables *tables, fail func(error)) *database {
	return &database{files: newFilesystem(tables), fail: fail}
}

func (d *database) start() error {
	options := d.pebbleOptions()
	db, err := pebble.Open(liveDir, options)
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pebble = db
	d.writer = &writer{
		db:           db,
		files:        d.files,
		extents:      &d.extents,
		tableOptions: options.MakeWriterOptions(0, db.TableFormat()),
	}
	return nil
}

func (d *database) get(key []byte) (string, error) {
	if !d.extents.cover(keyspaceOf(key), positionOf(key)) {
		return "", nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pebble == nil {
		return "", ErrClosed
	}
	if d.reader == nil {
		reader, err := d.pebble.NewIter(&pebble.IterOptions{UseL6Filters: true})
		if err != nil {
			return "", err
		}
		d.reader = reader
	}
	if !d.reader.SeekPrefixGE(key) { // All of a key is its prefix.
		return "", d.reader.Error()
	}
	value, err := d.reader.ValueAndErr()
	return string(value), err
}

// write applies changes that are in order of key, and counts them.
func (d *database) write(changes iter.Seq2[[]byte, []byte]) (count int, err error) {
	for key, value := range changes {
		if d.writer == nil {
			if err := d.start(); err != nil {
				return count, err
			}
		}
		if err := d.writer.add(key, value); err != nil {
			return count, err
		}
		count++
	}
	if count == 0 {
		return 0, nil
	}
	if err := d.writer.commit(); err != nil {
		return count, err
	}
	return count, d.dropReader()
}

// dropReader lets later reads see what has been written, and frees the tables that earlier ones saw.
func (d *database) dropReader() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.dropReaderLocked()
}

func (d *database) dropReaderLocked() error {
	reader := d.reader
	if reader == nil {
		return nil
	}
	d.reader = nil
	return reader.Close()
}

func (d *database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pebble == nil {
		return
	}
	// The store has stopped, so an error here can spoil nothing.
	_ = d.dropReaderLocked()
	_ = d.pebble.Close()
	d.pebble, d.writer = nil, nil
}

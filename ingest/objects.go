package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tipstream/tipstream/state/storage"
)

// headBytes is the start of an object, which is looked at many times before the rest is read.
const headBytes = 1 << 20

// objects reads the inputs that are in object stores, where they are.
//
//   - Every pass over an object reads the version that was first found, or fails.
//   - One object at a time keeps its blocks in memory, however many archives are open.
//   - After one failure every read fails. A look ahead leaves its errors to the main pass, so a failure
//     that came only once would otherwise change what a file is taken for.
type objects struct {
	ctx context.Context

	mu     sync.Mutex
	failed error
	info   storage.Info // of file
	file   storage.File
}

// failure returns the error of the first read that failed. Formats would describe it as damage.
func (o *objects) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failed
}

// opener returns how to open an object for one pass.
func (o *objects) opener(info storage.Info) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return &objectReader{objects: o, info: info}, o.failure() }
}

func (o *objects) open(info storage.Info) (storage.File, error) {
	file, err := storage.Open(o.ctx, info.Address)
	if err != nil {
		return nil, err
	}
	now, err := storage.Stat(o.ctx, info.Address)
	if err == nil && now.Version != info.Version {
		err = fmt.Errorf("%s was replaced while it was being read: run the command again", info.Address)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (o *objects) readAt(info storage.Info, p []byte, offset int64) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failed == nil && o.info != info {
		o.closeFile()
		o.info = info
		o.file, o.failed = o.open(info)
	}
	if o.failed != nil {
		return 0, o.failed
	}
	n, err := o.file.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) && offset >= 0 { // A damaged file may name any offset.
		o.failed = err
	}
	return n, err
}

func (o *objects) fail(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = cmp.Or(o.failed, err)
}

func (o *objects) closeFile() {
	if o.file != nil {
		_ = o.file.Close() // It was only read.
	}
	o.file, o.info = nil, storage.Info{}
}

// objectReader is one pass over an object. Past the head, Read streams it in one request.
type objectReader struct {
	objects *objects
	info    storage.Info
	offset  int64
	stream  storage.File
}

func (r *objectReader) ReadAt(p []byte, offset int64) (int, error) {
	return r.objects.readAt(r.info, p, offset)
}

func (r *objectReader) Read(p []byte) (n int, err error) {
	switch {
	case r.offset >= r.info.Size:
		return 0, io.EOF
	case r.offset < headBytes:
		n, err = r.ReadAt(p[:min(int64(len(p)), headBytes-r.offset)], r.offset)
	default:
		n, err = r.readStream(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.objects.fail(err)
	}
	r.offset += int64(n)
	return n, err
}

func (r *objectReader) readStream(p []byte) (n int, err error) {
	if err := r.objects.failure(); err != nil {
		return 0, err
	}
	if r.stream == nil {
		if r.stream, err = r.objects.open(r.info); err != nil {
			return 0, err
		}
		if _, err := r.stream.Seek(r.offset, io.SeekStart); err != nil {
			return 0, err
		}
	}
	return r.stream.Read(p)
}

func (r *objectReader) Close() error {
	if r.stream == nil {
		return nil
	}
	return r.stream.Close()
}

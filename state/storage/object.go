package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"gocloud.dev/blob"
)

const (
	blockSize = 1 << 20
	// keptBlocks leaves one for each column of a wide Parquet file, whose columns are read side by side.
	keptBlocks = 64
	// maxBreaks is how often a download may break with no byte between.
	maxBreaks = 3
	toTheEnd  = -1
)

var errChanged = errors.New("it was replaced while it was being read")

// download reads a range of one version of an object, and goes on after a broken connection.
type download struct {
	ctx         context.Context
	bucket      *bucket
	address     string
	version     string // or "" for whichever is found first
	offset, end int64
	body        *blob.Reader
}

func (d *download) Read(p []byte) (int, error) {
	for breaks := 1; ; breaks++ {
		if d.body == nil && d.offset != d.end {
			if err := d.request(); err != nil {
				return 0, err
			}
		}
		if d.offset == d.end {
			return 0, io.EOF
		}
		n, err := d.body.Read(p)
		d.offset += int64(n)
		if err != nil {
			d.close()
		}
		if n > 0 || err == nil {
			return n, nil
		}
		if breaks == maxBreaks || d.ctx.Err() != nil {
			return 0, d.bucket.explain(d.ctx, "read", d.address, fmt.Errorf("the connection broke: %w", err))
		}
	}
}

func (d *download) request() error {
	length := d.end - d.offset
	if d.end == toTheEnd {
		length = toTheEnd
	}
	body, err := d.bucket.blobs.NewRangeReader(d.ctx, locate(d.address).key, d.offset, length, nil)
	if err != nil {
		return d.bucket.explain(d.ctx, "read", d.address, err)
	}
	d.body = body
	version := unquote(d.bucket.cloud.etag(body.As))
	if d.version != "" && version != d.version {
		d.close()
		return &fs.PathError{Op: "read", Path: d.address, Err: errChanged}
	}
	d.version = version
	if d.end == toTheEnd {
		d.end = body.Size()
	}
	return nil
}

func (d *download) close() {
	if d.body != nil {
		_ = d.body.Close() // Nothing more is wanted of it.
		d.body = nil
	}
}

func (b *bucket) readFile(ctx context.Context, address string) ([]byte, error) {
	if namesFolder(locate(address).key) {
		return nil, &fs.PathError{Op: "read", Path: address, Err: errIsFolder}
	}
	d := download{ctx: ctx, bucket: b, address: address, end: toTheEnd}
	defer d.close()
	return io.ReadAll(&d)
}

// object is a [File] in a bucket.
type object struct {
	stream download // what Read reads
	size   int64

	mu     sync.Mutex
	ranges download // what a block's download starts from
	blocks []block  // the last is the one last used
}

type block struct {
	offset int64
	data   []byte
}

func (b *bucket) open(ctx context.Context, address string) (File, error) {
	info, err := b.stat(ctx, address)
	if err != nil {
		return nil, err
	}
	if info.IsFolder {
		return nil, &fs.PathError{Op: "open", Path: address, Err: errIsFolder}
	}
	whole := download{ctx: ctx, bucket: b, address: address, version: info.Version, end: info.Size}
	return &object{stream: whole, ranges: whole, size: info.Size}, nil
}

func (o *object) Size() int64 { return o.size }

func (o *object) Read(p []byte) (int, error) {
	if o.stream.offset > o.size {
		return 0, io.EOF
	}
	return o.stream.Read(p)
}

func (o *object) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += o.stream.offset
	case io.SeekEnd:
		offset += o.size
	}
	if offset < 0 {
		return 0, &fs.PathError{Op: "seek", Path: o.stream.address, Err: fs.ErrInvalid}
	}
	if offset != o.stream.offset {
		o.stream.close()
		o.stream.offset = offset
	}
	return offset, nil
}

func (o *object) ReadAt(p []byte, offset int64) (n int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: o.ranges.address, Err: fs.ErrInvalid}
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= o.size {
			return n, io.EOF
		}
		data, err := o.block(at - at%blockSize)
		if err != nil {
			return n, err
		}
		n += copy(p[n:], data[at%blockSize:])
	}
	return n, nil
}

func (o *object) block(offset int64) ([]byte, error) {
	if i := slices.IndexFunc(o.blocks, func(b block) bool { return b.offset == offset }); i >= 0 {
		found := o.blocks[i]
		o.blocks = append(slices.Delete(o.blocks, i, i+1), found)
		return found.data, nil
	}
	d := o.ranges
	d.offset, d.end = offset, min(offset+blockSize, o.size)
	defer d.close()
	data := make([]byte, d.end-d.offset)
	if _, err := io.ReadFull(&d, data); err != nil {
		return nil, err
	}
	if len(o.blocks) == keptBlocks {
		o.blocks = slices.Delete(o.blocks, 0, 1)
	}
	o.blocks = append(o.blocks, block{offset, data})
	return data, nil
}

func (o *object) Close() error {
	o.stream.close()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.blocks = nil
	return nil
}

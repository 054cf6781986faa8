package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// maxZstdWindow is that of zstd's highest level.
const maxZstdWindow = 128 << 20

// decompressor reads compressed bytes as a stream, so that its reader can stop at any size.
type decompressor struct {
	*bufio.Reader
	gzip   gzip.Reader
	snappy snappyReader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var decompressors = sync.Pool{New: func() any {
	// The options are valid. With a concurrency of 1 it starts no goroutine, and needs no Close.
	zstdReader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	return &decompressor{Reader: bufio.NewReaderSize(nil, 64<<10), lz4: lz4.NewReader(nil), zstd: zstdReader}
}}

func decompress(compressed []byte, codec kgo.CompressionCodecType) (d *decompressor, err error) {
	d = decompressors.Get().(*decompressor)
	source := bytes.NewReader(compressed)
	switch codec {
	case kgo.CodecNone:
		d.Reset(source)
	case kgo.CodecGzip:
		err = d.gzip.Reset(source)
		d.Reset(&d.gzip)
	case kgo.CodecSnappy:
		d.snappy.reset(compressed)
		d.Reset(&d.snappy)
	case kgo.CodecLz4:
		d.lz4.Reset(source)
		d.Reset(d.lz4)
	case kgo.CodecZstd:
		err = d.zstd.Reset(source)
		d.Reset(d.zstd)
	default:
		err = fmt.Errorf("unknown compression codec %d", codec)
	}
	return d, err
}

func (d *decompressor) release() { decompressors.Put(d) }

// snappyReader reads one bare block, as librdkafka writes, or the xerial framing of Java's producer.
type snappyReader struct {
	compressed []byte
	framed     bool
	block      []byte
	unread     []byte // of the block
}

const (
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = 16
)

var errXerialFraming = errors.New("a snappy block is cut short")

func (r *snappyReader) reset(compressed []byte) {
	r.framed = len(compressed) >= xerialHeaderBytes && bytes.HasPrefix(compressed, []byte(xerialMagic))
	if r.framed {
		compressed = compressed[xerialHeaderBytes:]
	}
	r.compressed = compressed
	r.unread = nil
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.decodeBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) decodeBlock() error {
	if len(r.compressed) == 0 {
		return io.EOF
	}
	start, end := 0, len(r.compressed)
	if r.framed {
		start = 4
		if end < start || int64(binary.BigEndian.Uint32(r.compressed)) > int64(end-start) {
			return errXerialFraming
		}
		end = start + int(binary.BigEndian.Uint32(r.compressed))
	}
	encoded := r.compressed[start:end]
	r.compressed = r.compressed[end:]
	size, err := s2.DecodedLen(encoded)
	if err != nil {
		return err
	}
	if size > maxIndivisibleBytes {
		return fmt.Errorf("%w: it is one snappy block of %d bytes", ErrBatchTooLarge, size)
	}
	r.block, err = s2.Decode(r.block[:cap(r.block)], encoded)
	r.unread = r.block
	return err
}

package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tipstream/tipstream/event/decode"
)

// Source is one file of taxi data. What it holds is told by its content, never
// by its name.
type Source struct {
	// Name is how messages refer to it.
	Name string
	// Size is its length as stored, and Position how much of that has been read.
	Size     int64
	Position atomic.Int64

	packedSize int64 // if it is in an archive
	open       func() (io.ReadCloser, error)
}

// The first bytes of each binary format.
const (
	gzipMagic    = "\x1f\x8b"
	zstdMagic    = "\x28\xb5\x2f\xfd"
	zipMagic     = "PK\x03\x04"
	parquetMagic = "PAR1"
)

// records makes one pass over the file.
func (s *Source) records(mapping *decode.Mapping, yield func(*record) bool) error {
	file, err := s.open()
	if err != nil {
		return err
	}
	defer file.Close()
	data := bufio.NewReaderSize(&tracker{Reader: file, source: s}, 64<<10)
	direct, isFile := file.(io.ReaderAt)
	if hasPrefix(data, gzipMagic) || hasPrefix(data, zstdMagic) {
		plain, err := decompress(data)
		if err != nil {
			return err
		}
		defer plain.Close()
		data, isFile = bufio.NewReaderSize(plain, 64<<10), false
	}
	if !hasPrefix(data, parquetMagic) {
		return readText(data, mapping, yield)
	}

	size, limit := s.Size, unpackLimit(cmp.Or(s.packedSize, s.Size))
	if !isFile { // Parquet is read from its end.
		copied, err := spool(io.LimitReader(data, limit+1))
		if err != nil {
			return err
		}
		defer copied.discard()
		if copied.Size() > limit {
			return fmt.Errorf("it unpacks to over the limit of %d bytes for a file of this size: unpack it first", limit)
		}
		direct, size = copied, copied.Size()
	}
	progress := func(share float64) { s.reach(int64(share * float64(s.Size))) }
	return readParquet(direct, size, limit, mapping, progress, yield)
}

func readText(data io.Reader, mapping *decode.Mapping, yield func(*record) bool) error {
	text := bufio.NewReader(transform.NewReader(data, unicode.BOMOverride(transform.Nop)))
	start, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch start = bytes.TrimSpace(start); {
	case bytes.IndexByte(start, 0) >= 0 || bytes.HasPrefix(start, []byte(zipMagic)):
		return fmt.Errorf("not taxi data: it is not CSV, Parquet, XML or JSON; %s", expectedColumns)
	case bytes.HasPrefix(start, []byte("<")):
		return readXML(text, mapping, yield)
	case bytes.HasPrefix(start, []byte("{")):
		return readJSONLines(text, yield)
	case bytes.HasPrefix(start, []byte("[")) && bytes.HasPrefix(bytes.TrimSpace(start[1:]), []byte("{")):
		return readJSONArray(text, yield)
	default:
		return readCSV(text, rideHeader(mapping), yield)
	}
}

func hasPrefix(data *bufio.Reader, magic string) bool {
	start, _ := data.Peek(len(magic)) // The read that follows meets the same error.
	return string(start) == magic
}

func decompress(data *bufio.Reader) (io.ReadCloser, error) {
	if hasPrefix(data, gzipMagic) {
		plain, err := gzip.NewReader(data)
		return damageReader{plain}, damaged(err)
	}
	plain, err := newZstdReader(data)
	if err != nil {
		return nil, err
	}
	return damageReader{plain.IOReadCloser()}, nil
}

// maxZstdWindow is the most memory that zstd's own command gives a file unasked.
const maxZstdWindow = 128 << 20

func newZstdReader(data io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(data, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
}

// damageReader explains a decompressor's errors.
type damageReader struct{ io.ReadCloser }

func (r damageReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, damaged(err)
}

func damaged(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // Readers return it bare.
		return err
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("its zstd window is over the limit of %d bytes: unpack it first", maxZstdWindow)
	}
	return fmt.Errorf("the compressed file is cut off or damaged (%v): fetch it again", err) //nolint:errorlint // It must not pass for an EOF.
}

// tracker moves a source's position on as it is read.
type tracker struct {
	io.Reader
	source *Source
	read   int64
}

func (t *tracker) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	t.read += int64(n)
	t.source.reach(t.read)
	return n, err
}

func (s *Source) reach(position int64) { s.Position.Store(max(s.Position.Load(), position)) }

// spooled is a copy of a stream in a temporary file.
type spooled struct {
	*io.SectionReader
	file *os.File
}

func spool(data io.Reader) (*spooled, error) {
	file, err := os.CreateTemp("", "tipstream-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Where an open file can lose its name, no crash leaves it behind.
	size, err := io.Copy(file, data)
	s := &spooled{io.NewSectionReader(file, 0, size), file}
	if err != nil {
		s.discard()
		return nil, fmt.Errorf("copying to a temporary file: %w", err)
	}
	return s, nil
}

// Close ends one pass. The file stays until it is discarded.
func (*spooled) Close() error { return nil }

func (s *spooled) discard() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

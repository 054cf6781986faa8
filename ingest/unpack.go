package ingest

import (
	"bufio"
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// content is a source that is open, without its compression.
type content struct {
	*bufio.Reader
	limit   int64             // on what it may unpack to at one time
	direct  *io.SectionReader // nil unless it can be read at any place
	closers []func()
}

func (s *Source) unpack() (*content, error) {
	file, err := s.open()
	if err != nil {
		return nil, err
	}
	c := &content{
		Reader:  bufio.NewReaderSize(&tracker{Reader: file, source: s}, 64<<10),
		limit:   unpackLimit(cmp.Or(s.packedSize, s.Size)),
		closers: []func(){func() { _ = file.Close() }},
	}
	plain, err := c.decompress()
	if err != nil {
		c.close()
		return nil, damaged(err)
	}
	if direct, ok := file.(io.ReaderAt); ok && plain == nil {
		c.direct = io.NewSectionReader(direct, 0, s.Size)
	} else if plain != nil {
		c.Reader = bufio.NewReaderSize(damageReader{io.NopCloser(plain)}, 64<<10)
	}
	return c, nil
}

// bzip2Start goes as far as the mark of the first block, or of the end, since text may start with BZh.
var bzip2Start = regexp.MustCompile(`^BZh[1-9](1AY&SY|\x17rE8P)`)

// decompress returns nil if the content is not compressed.
func (c *content) decompress() (io.Reader, error) {
	switch {
	case c.startsWith("\x1f\x8b"):
		return gzip.NewReader(c.Reader)
	case c.startsWith("\xfd7zXZ\x00"):
		return xz.NewReader(c.Reader, maxWindow)
	case bzip2Start.Match(c.start(10)):
		return bzip2.NewReader(c.Reader), nil
	case c.startsWith("\x28\xb5\x2f\xfd"):
		plain, err := newZstdReader(c.Reader)
		if err == nil {
			c.closers = append(c.closers, plain.Close)
		}
		return plain, err
	}
	return nil, nil
}

// start returns up to so many of the first bytes.
func (c *content) start(length int) []byte {
	start, _ := c.Peek(length) // The read that follows meets the same error.
	return start
}

func (c *content) startsWith(magic string) bool { return string(c.start(len(magic))) == magic }

// whole returns all of the content, to be read at any place until it is closed.
func (c *content) whole() (*io.SectionReader, error) {
	if c.direct != nil {
		return c.direct, nil
	}
	copied, err := spool(io.LimitReader(c, c.limit+1))
	if err != nil {
		return nil, err
	}
	c.closers = append(c.closers, copied.discard)
	if copied.Size() > c.limit {
		return nil, c.overLimit("unpack it first")
	}
	c.direct = copied.SectionReader
	return c.direct, nil
}

func (c *content) overLimit(remedy string) error {
	return fmt.Errorf("it unpacks to over the limit of %d bytes for a file of this size: %s", c.limit, remedy)
}

func (c *content) close() {
	for _, closeOne := range slices.Backward(c.closers) {
		closeOne()
	}
}

// maxWindow is the most memory that zstd's own command gives a file unasked. It is twice what xz -9 needs.
const maxWindow = 128 << 20

func newZstdReader(data io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(data, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
}

// damageReader explains a decompressor's errors.
type damageReader struct{ io.ReadCloser }

func (r damageReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, damaged(err)
}

func damaged(err error) error {
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // Readers return it bare.
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("its zstd window is over the limit of %d bytes: unpack it first", maxWindow)
	case errors.Is(err, xz.ErrMemlimit):
		return fmt.Errorf("its xz dictionary is over the limit of %d bytes: unpack it first", maxWindow)
	}
	//nolint:errorlint // It must not pass for an EOF.
	return fmt.Errorf("the compressed file is cut off or damaged (%v): fetch it again", err)
}

package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// unpackLimit bounds what a stored file may unpack to at one time. Taxi data packs about
// five to one, and some writers put a whole column in one page, so the limit grows with the file.
func unpackLimit(stored int64) int64 { return 64<<20 + 64*stored }

// pageChecker looks through a row group's pages before parquet-go reads them. That library
// allocates what a page's header claims, and unpacks all that the page holds whatever it claims.
type pageChecker struct {
	file  io.ReaderAt
	size  int64 // of the file
	limit int64 // on the memory of the pages that are open together

	packed, unpacked []byte
	zstd             *zstd.Decoder
}

func (c *pageChecker) close() {
	if c.zstd != nil {
		c.zstd.Close()
	}
}

// checkGroup checks the chunks of some columns, which will be read side by side.
func (c *pageChecker) checkGroup(group *format.RowGroup, columns []*parquetColumn) error {
	left := c.limit
	for _, column := range columns {
		needed, err := c.checkChunk(&group.Columns[column.index].MetaData, left)
		if err != nil {
			return fmt.Errorf("column %s: %w", column.name, err)
		}
		left -= needed
	}
	return nil
}

// checkChunk returns the memory that a chunk needs: that of its dictionary and its largest page.
func (c *pageChecker) checkChunk(chunk *format.ColumnMetaData, left int64) (int64, error) {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	pages := bufio.NewReader(io.NewSectionReader(c.file, start, chunk.TotalCompressedSize))
	headers := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(pages))
	var dictionary, largest int64
	for {
		if _, err := pages.Peek(1); errors.Is(err, io.EOF) {
			return dictionary + largest, nil
		}
		var header format.PageHeader
		if err := headers.Decode(&header); err != nil {
			return 0, err
		}
		if header.Type == format.DictionaryPage {
			dictionary = max(dictionary, pageMemory(&header))
		} else {
			largest = max(largest, pageMemory(&header))
		}
		if dictionary+largest > left {
			return 0, fmt.Errorf("its pages would unpack to over the limit of %d bytes for a file of this size; "+
				"if the file is sound, write it again with smaller pages", c.limit)
		}
		if err := c.checkPage(pages, &header, chunk.Codec); err != nil {
			return 0, err
		}
	}
}

// pageMemory returns about what a page takes once it is decoded. A few bytes can stand for many values.
func pageMemory(header *format.PageHeader) int64 {
	const valueBytes = 8
	values := max(
		header.DataPageHeader.V.NumValues,
		header.DataPageHeaderV2.V.NumValues,
		header.DictionaryPageHeader.V.NumValues,
	)
	return max(int64(header.UncompressedPageSize), valueBytes*int64(values))
}

// checkPage reads the page that follows a header, and fails if it holds more than the header says.
func (c *pageChecker) checkPage(pages io.Reader, header *format.PageHeader, codec format.CompressionCodec) error {
	stored, claimed := int64(header.CompressedPageSize), int64(header.UncompressedPageSize)
	if stored < 0 || stored > c.size || claimed < 0 {
		return errors.New("a page has an impossible size")
	}
	c.packed = resized(c.packed, stored)
	if _, err := io.ReadFull(pages, c.packed); err != nil {
		return fmt.Errorf("a page is cut off: %w", err)
	}
	packed := c.packed
	if header.Type == format.DataPageV2 { // Its levels come first, and are never compressed.
		v2 := header.DataPageHeaderV2.V
		levels := int64(v2.RepetitionLevelsByteLength) + int64(v2.DefinitionLevelsByteLength)
		if levels < 0 || levels > stored {
			return errors.New("a page has an impossible size")
		}
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			return nil
		}
		packed = packed[levels:]
	}
	if len(packed) == 0 {
		return nil
	}
	held, err := c.unpackedSize(codec, packed, claimed+1)
	if err != nil {
		return fmt.Errorf("a page cannot be unpacked: %w", err)
	}
	if held > claimed {
		return fmt.Errorf("a page holds more than the %d bytes that it claims", claimed)
	}
	return nil
}

// unpackedSize measures a compressed page. It unpacks no more than most bytes.
func (c *pageChecker) unpackedSize(codec format.CompressionCodec, packed []byte, most int64) (int64, error) {
	var plain io.Reader
	var err error
	switch codec {
	case format.Snappy:
		size, err := snappy.DecodedLen(packed)
		return int64(size), err
	case format.Lz4Raw:
		c.unpacked = resized(c.unpacked, most)
		size, err := lz4.UncompressBlock(packed, c.unpacked)
		return int64(size), err
	case format.Gzip:
		plain, err = gzip.NewReader(bytes.NewReader(packed))
	case format.Brotli:
		plain = brotli.NewReader(bytes.NewReader(packed))
	case format.Zstd:
		plain, err = c.zstdReader(packed)
	default: // It is not compressed, or parquet-go will refuse it.
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return io.Copy(io.Discard, io.LimitReader(plain, most))
}

func (c *pageChecker) zstdReader(packed []byte) (_ io.Reader, err error) {
	if c.zstd == nil {
		if c.zstd, err = newZstdReader(nil); err != nil {
			return nil, err
		}
	}
	return c.zstd, c.zstd.Reset(bytes.NewReader(packed))
}

func resized(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) < size {
		return make([]byte, size)
	}
	return buffer[:size]
}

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
	"github.com/parquet-go/parquet-go"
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
		needed, err := c.checkChunk(&group.Columns[column.index].MetaData, column.nullable, left)
		if err != nil {
			return fmt.Errorf("column %s: %w", column.name, err)
		}
		left -= needed
	}
	return nil
}

// checkChunk returns the memory that a chunk needs: that of its dictionary and its largest page.
func (c *pageChecker) checkChunk(chunk *format.ColumnMetaData, nullable bool, left int64) (int64, error) {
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
		needed, err := c.checkPage(pages, &header, chunk.Codec, nullable, left-dictionary)
		if err != nil {
			return 0, err
		}
		if header.Type == format.DictionaryPage {
			dictionary += needed
		} else {
			largest = max(largest, needed)
		}
	}
}

// checkPage reads the page that follows a header, and returns about what it takes once it is decoded.
func (c *pageChecker) checkPage(
	pages io.Reader, header *format.PageHeader, codec format.CompressionCodec, nullable bool, left int64,
) (int64, error) {
	const valueBytes = 8 // A few stored bytes can stand for many values.
	claimed := int64(header.UncompressedPageSize)
	needed := max(claimed, valueBytes*valuesOf(header))
	if needed > left {
		return 0, c.overLimit()
	}
	packed, err := c.readValues(pages, header)
	if err != nil || len(packed) == 0 {
		return needed, err
	}
	if compressed := header.DataPageHeaderV2.V.IsCompressed; compressed.Valid && !compressed.V {
		codec = format.Uncompressed
	}
	held, err := c.unpackedSize(codec, packed, claimed+1)
	if err != nil {
		return 0, fmt.Errorf("a page cannot be unpacked: %w", err)
	}
	if held > claimed {
		return 0, fmt.Errorf("a page holds more than the %d bytes that it claims", claimed)
	}
	if !sharesPrefixes(header) {
		return needed, nil
	}

	values, err := parquet.LookupCompressionCodec(codec).Decode(make([]byte, 0, claimed), packed)
	if err != nil {
		return 0, err
	}
	if nullable && header.Type == format.DataPage {
		values = withoutLevels(values)
	}
	shared, err := prefixBytes(values, header)
	if needed+shared > left {
		return 0, c.overLimit()
	}
	return needed + shared, err
}

func (c *pageChecker) overLimit() error {
	return fmt.Errorf("its pages would unpack to over the limit of %d bytes for a file of this size; "+
		"if the file is sound, write it again with smaller pages", c.limit)
}

func valuesOf(header *format.PageHeader) int64 {
	return int64(max(
		header.DataPageHeader.V.NumValues,
		header.DataPageHeaderV2.V.NumValues,
		header.DictionaryPageHeader.V.NumValues,
	))
}

// readValues reads a page, and returns the part of it that may be compressed.
func (c *pageChecker) readValues(pages io.Reader, header *format.PageHeader) ([]byte, error) {
	stored := int64(header.CompressedPageSize)
	v2 := header.DataPageHeaderV2.V // Its levels come first, and are never compressed.
	levels := int64(v2.RepetitionLevelsByteLength) + int64(v2.DefinitionLevelsByteLength)
	if levels < 0 || levels > stored || stored > c.size || header.UncompressedPageSize < 0 {
		return nil, errImpossibleSize
	}
	c.packed = resized(c.packed, stored)
	if _, err := io.ReadFull(pages, c.packed); err != nil {
		return nil, fmt.Errorf("a page is cut off: %w", err)
	}
	return c.packed[levels:], nil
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

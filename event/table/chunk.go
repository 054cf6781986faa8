package table

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/compress"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/metadata"
	"github.com/apache/arrow/go/v15/parquet/schema"
	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"
)

// chunk is one of the file's columns, in the row group that is being written.
type chunk struct {
	column *schema.Column
	values values

	// leadingNulls counts rows until one has a value, so that a column with none costs nothing.
	leadingNulls int
	// defined and repeated are the levels of the open page, which say where its values belong.
	defined, repeated []byte
	pages             []*file.DataPageV1

	nulls, nullsInFile int64
}

// values encodes those of a chunk's values that are not null.
type values interface {
	// appendPage appends the values that have come since the last page.
	appendPage(b []byte, buffers *pageBuffers) ([]byte, parquet.Encoding, error)
	// appendDictionary appends the entries that the chunk's pages refer to. It is false if none does.
	appendDictionary(b []byte) (_ []byte, entries int, ok bool)
	// endChunk returns the chunk's bounds as statistics hold them, or nil, and begins the next chunk.
	endChunk() (least, greatest []byte)
}

// pageBuffers serve each column in turn.
type pageBuffers struct{ runs, page, compressed []byte }

// addRows adds the levels of some rows, of which so many are not null.
func (c *chunk) addRows(defined []byte, values int) {
	c.nulls += int64(len(defined) - values)
	if values == 0 && len(c.defined) == 0 && len(c.pages) == 0 {
		c.leadingNulls += len(defined)
		return
	}
	c.defined = append(c.defined, make([]byte, c.leadingNulls)...)
	c.defined = append(c.defined, defined...)
	c.leadingNulls = 0
}

// addList adds the levels of a row that is a list, or one half of a map.
func (c *chunk) addList(length int, withoutElements byte) {
	if length == 0 {
		c.defined, c.repeated = append(c.defined, withoutElements), append(c.repeated, 0)
		c.nulls++
	}
	for i := range length {
		c.defined = append(c.defined, byte(c.column.MaxDefinitionLevel()))
		c.repeated = append(c.repeated, byte(min(i, 1)))
	}
}

// endPage compresses the open page, if there is one.
func (c *chunk) endPage(buffers *pageBuffers) (err error) {
	if len(c.defined) == 0 {
		return nil
	}
	page := buffers.page[:0]
	if most := c.column.MaxRepetitionLevel(); most > 0 {
		if page, err = buffers.appendLevels(page, c.repeated, most); err != nil {
			return err
		}
	}
	if page, err = buffers.appendLevels(page, c.defined, c.column.MaxDefinitionLevel()); err != nil {
		return err
	}
	page, encoding, err := c.values.appendPage(page, buffers)
	if err != nil {
		return err
	}
	buffers.page = page
	c.addPage(page, len(c.defined), encoding, buffers)
	c.defined, c.repeated = c.defined[:0], c.repeated[:0]
	return nil
}

func (b *pageBuffers) appendLevels(page, levels []byte, most int16) (_ []byte, err error) {
	encoding := rle.Encoding{BitWidth: bits.Len16(uint16(most))}
	b.runs, err = encoding.EncodeLevels(b.runs, levels)
	return appendWithLength(page, b.runs), err
}

func appendWithLength[S string | []byte](b []byte, content S) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(content))), content...)
}

func (c *chunk) addPage(page []byte, levels int, encoding parquet.Encoding, buffers *pageBuffers) {
	buffers.compressed = s2.EncodeSnappy(buffers.compressed[:cap(buffers.compressed)], page)
	content, runs := memory.NewBufferBytes(bytes.Clone(buffers.compressed)), parquet.Encodings.RLE
	c.pages = append(c.pages, file.NewDataPageV1(content, int32(levels), encoding, runs, runs, int32(len(page))))
}

// addPageOfNulls makes the leading nulls a page, which is one run of the level 0.
func (c *chunk) addPageOfNulls(buffers *pageBuffers) {
	run := append(binary.AppendUvarint(nil, uint64(c.leadingNulls)<<1), nullLevel)
	c.addPage(appendWithLength(nil, run), c.leadingNulls, parquet.Encodings.Plain, buffers)
	c.leadingNulls = 0
}

// writeTo writes the chunk, which has no open page, and empties it for the next row group.
func (c *chunk) writeTo(out *sink, description *metadata.ColumnChunkMetaDataBuilder, buffers *pageBuffers) error {
	const unencrypted, buffered = -1, false // Only encryption goes by the chunk's place in the file.
	pages, err := file.NewPageWriter(out, compress.Codecs.Snappy, compress.DefaultCompressionLevel, description,
		unencrypted, unencrypted, memory.DefaultAllocator, buffered, nil, nil)
	if err != nil {
		return err
	}
	dictionary, entries, hasDictionary := c.values.appendDictionary(buffers.page[:0])
	if buffers.page = dictionary; hasDictionary {
		page := file.NewDictionaryPage(memory.NewBufferBytes(dictionary), int32(entries), parquet.Encodings.Plain)
		if _, err := pages.WriteDictionaryPage(page); err != nil {
			return err
		}
	}
	if c.leadingNulls > 0 {
		c.addPageOfNulls(buffers)
	}
	for _, page := range c.pages {
		if _, err := pages.WriteDataPage(page); err != nil {
			return err
		}
	}
	description.SetStats(c.statistics())
	c.nullsInFile += c.nulls
	c.pages, c.nulls = nil, 0
	const listPlainAgain = false // The encodings of a chunk with a dictionary include it already.
	return pages.Close(hasDictionary, listPlainAgain)
}

func (c *chunk) statistics() metadata.EncodedStatistics {
	statistics := metadata.EncodedStatistics{Signed: c.column.SortOrder() == schema.SortSIGNED}
	statistics.SetNullCount(c.nulls)
	if least, greatest := c.values.endChunk(); least != nil {
		statistics.SetMin(least).SetMax(greatest).ApplyStatSizeLimits(int(parquet.DefaultMaxStatsSize))
	}
	return statistics
}

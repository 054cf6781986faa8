package table

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v15/parquet"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// page is as it goes in the file: a header, and then its compressed content.
type page struct {
	bytes        []byte
	uncompressed int // its size, had it not been compressed
	levels       int // of a data page
	encoding     parquet.Encoding
}

// pageMaker has the buffers that serve each column in turn.
type pageMaker struct{ runs, content, compressed []byte }

// compressors are ours since Arrow's page writer makes a new one, of megabytes, for each dictionary.
var compressors = sync.Pool{New: func() any {
	compressor, _ := zstd.NewWriter(nil, // The options are valid.
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithAllLitEntropyCompression(true), // Hex digits seldom repeat, and still pack into half.
		zstd.WithWindowSize(128<<10),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false),
	)
	return compressor
}}

func (m *pageMaker) dataPage(content []byte, levels int, encoding parquet.Encoding) (page, error) {
	header := format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues:               int32(levels),
		Encoding:                format.Encoding(encoding),
		DefinitionLevelEncoding: format.RLE,
		RepetitionLevelEncoding: format.RLE,
	})}
	made, err := m.compress(&header, content)
	made.levels, made.encoding = levels, encoding
	return made, err
}

func (m *pageMaker) dictionaryPage(content []byte, entries int) (page, error) {
	dictionary := format.DictionaryPageHeader{NumValues: int32(entries), Encoding: format.Plain}
	header := format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(dictionary)}
	return m.compress(&header, content)
}

// pageOfNulls is one run of the level 0, and no values.
func (m *pageMaker) pageOfNulls(rows int) (page, error) {
	run := append(binary.AppendUvarint(nil, uint64(rows)<<1), nullLevel)
	return m.dataPage(appendWithLength(nil, run), rows, parquet.Encodings.Plain)
}

func (m *pageMaker) compress(header *format.PageHeader, content []byte) (page, error) {
	compressor := compressors.Get().(*zstd.Encoder)
	defer compressors.Put(compressor)
	m.compressed = compressor.EncodeAll(content, m.compressed[:0])
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(content)), int32(len(m.compressed))
	start, err := thrift.Marshal(new(thrift.CompactProtocol), header)
	return page{bytes: slices.Concat(start, m.compressed), uncompressed: len(start) + len(content)}, err
}

func (m *pageMaker) appendLevels(content, levels []byte, most int16) (_ []byte, err error) {
	encoding := rle.Encoding{BitWidth: bits.Len16(uint16(most))}
	m.runs, err = encoding.EncodeLevels(m.runs, levels)
	return appendWithLength(content, m.runs), err
}

func (m *pageMaker) appendIndexes(content []byte, indexes []int32, entries int) (_ []byte, err error) {
	encoding := rle.Encoding{BitWidth: bits.Len(uint(entries - 1))}
	m.runs, err = encoding.EncodeInt32(m.runs, indexes)
	return append(append(content, byte(encoding.BitWidth)), m.runs...), err
}

func appendWithLength[S string | []byte](b []byte, content S) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(content))), content...)
}

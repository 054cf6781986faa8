package table

import (
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/metadata"
	"github.com/apache/arrow/go/v15/parquet/schema"
)

// chunk is one of the file's columns, in the row group that is being written.
type chunk struct {
	column *schema.Column
	values values

	// leadingNulls counts rows until one has a value, so that a column with none costs nothing.
	leadingNulls int
	// defined and repeated are the levels of the open page, which say where its values belong.
	defined, repeated []byte
	pages             []page

	nulls, nullsInFile int64
}

// values encodes those of a chunk's values that are not null.
type values interface {
	// appendPage appends the values that have come since the last page.
	appendPage(b []byte, maker *pageMaker) ([]byte, parquet.Encoding, error)
	// appendDictionary appends the entries that the chunk's pages refer to. It is false if none does.
	appendDictionary(b []byte) (_ []byte, entries int, ok bool)
	// endChunk returns the chunk's bounds as statistics hold them, or nil, and begins the next chunk.
	endChunk() (least, greatest []byte)
}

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
func (c *chunk) endPage(maker *pageMaker) (err error) {
	if len(c.defined) == 0 {
		return nil
	}
	content := maker.content[:0]
	if most := c.column.MaxRepetitionLevel(); most > 0 {
		if content, err = maker.appendLevels(content, c.repeated, most); err != nil {
			return err
		}
	}
	if content, err = maker.appendLevels(content, c.defined, c.column.MaxDefinitionLevel()); err != nil {
		return err
	}
	content, encoding, err := c.values.appendPage(content, maker)
	if err != nil {
		return err
	}
	made, err := maker.dataPage(content, len(c.defined), encoding)
	c.pages, maker.content = append(c.pages, made), content
	c.defined, c.repeated = c.defined[:0], c.repeated[:0]
	return err
}

// writeTo writes and describes the chunk, which has no open page, and empties it for the next row group.
func (c *chunk) writeTo(out *sink, description *metadata.ColumnChunkMetaDataBuilder, maker *pageMaker) error {
	if c.leadingNulls > 0 {
		nulls, err := maker.pageOfNulls(c.leadingNulls)
		if err != nil {
			return err
		}
		c.pages = append(c.pages, nulls)
	}
	place := metadata.ChunkMetaInfo{IndexPageOffset: -1}
	write := func(p page) {
		_, _ = out.Write(p.bytes) // The sink keeps the error.
		place.NumValues += int64(p.levels)
		place.CompressedSize += int64(len(p.bytes))
		place.UncompressedSize += int64(p.uncompressed)
	}
	encodings := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{}}

	content, entries, hasDictionary := c.values.appendDictionary(maker.content[:0])
	if hasDictionary {
		dictionary, err := maker.dictionaryPage(content, entries)
		if err != nil {
			return err
		}
		maker.content, place.DictPageOffset = content, out.written
		encodings.DictEncodingStats = map[parquet.Encoding]int32{parquet.Encodings.Plain: 1}
		write(dictionary)
	}
	place.DataPageOffset = out.written
	for _, p := range c.pages {
		encodings.DataEncodingStats[p.encoding]++
		write(p)
	}

	description.SetStats(c.statistics())
	c.nullsInFile += c.nulls
	c.pages, c.nulls, c.leadingNulls = nil, 0, 0
	const listPlainAgain = false // The encodings of a chunk with a dictionary include it already.
	return description.Finish(place, hasDictionary, listPlainAgain, encodings, nil)
}

func (c *chunk) statistics() metadata.EncodedStatistics {
	statistics := metadata.EncodedStatistics{Signed: c.column.SortOrder() == schema.SortSIGNED}
	statistics.SetNullCount(c.nulls)
	if least, greatest := c.values.endChunk(); least != nil {
		statistics.SetMin(least).SetMax(greatest).ApplyStatSizeLimits(int(parquet.DefaultMaxStatsSize))
	}
	return statistics
}

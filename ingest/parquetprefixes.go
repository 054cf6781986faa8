package ingest

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

var errImpossibleSize = errors.New("a page has an impossible size")

// sharesPrefixes reports whether each of a page's values may repeat the start of the one before.
// Such a page can decode to far more than it unpacks to.
func sharesPrefixes(header *format.PageHeader) bool {
	return header.DataPageHeader.V.Encoding == format.DeltaByteArray ||
		header.DataPageHeaderV2.V.Encoding == format.DeltaByteArray
}

// prefixBytes adds up the prefixes in the unpacked values of such a page, which start with their lengths.
func prefixBytes(values []byte, header *format.PageHeader) (total int64, err error) {
	var count uint64
	rest := values
	for range 3 { // The size of a block, the number of its parts, and then the count.
		var size int
		if count, size = binary.Uvarint(rest); size <= 0 {
			return 0, nil // It has no values, or parquet-go will refuse it.
		}
		rest = rest[size:]
	}
	if count > uint64(valuesOf(header)) {
		return 0, errImpossibleSize
	}
	lengths, err := parquet.DeltaBinaryPacked.DecodeInt32(nil, values)
	for _, length := range lengths {
		total += int64(max(length, 0))
	}
	return total, err
}

// withoutLevels drops what says which rows are null from the start of an unpacked page of version 1.
func withoutLevels(page []byte) []byte {
	const lengthBytes = 4
	if len(page) < lengthBytes {
		return nil
	}
	end := lengthBytes + int64(binary.LittleEndian.Uint32(page))
	return page[min(end, int64(len(page))):]
}

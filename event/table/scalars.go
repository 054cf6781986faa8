package table

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/apache/arrow/go/v15/parquet"

	"github.com/tipstream/tipstream/event"
)

// scalars are the [values] of a column of numbers or text. Each chunk begins with a dictionary,
// and goes on plainly from the first page for which that does not pay.
type scalars[V cmp.Ordered] struct {
	dictionary dictionary[V]
	indexes    []int32 // of the open page
	indexed    int     // how many values the dictionary has been given
	isNeeded   bool    // a page refers to the dictionary

	isPlain bool
	plain   []byte // the open page

	ofChunk, ofFile bounds[V]
}

func (s *scalars[V]) add(values []V) {
	switch {
	case len(values) == 0:
	case s.isPlain:
		s.plain = s.dictionary.appendPlain(s.plain, values)
		s.ofChunk.stretch(values)
	default:
		start := len(s.indexes)
		s.indexes = slices.Grow(s.indexes, len(values))[:start+len(values)]
		s.index(s.indexes[start:], values)
		s.indexed += len(values)
	}
}

func (s *scalars[V]) index(indexes []int32, values []V) {
	if !s.dictionary.isConstant(values) {
		s.dictionary.index(indexes, values)
		return
	}
	s.dictionary.index(indexes[:1], values[:1])
	for filled := 1; filled < len(indexes); filled *= 2 {
		copy(indexes[filled:], indexes[:filled])
	}
}

func (s *scalars[V]) appendPage(b []byte, maker *pageMaker) ([]byte, parquet.Encoding, error) {
	if !s.isPlain && !s.dictionary.pays(s.indexed) {
		s.turnPlain()
	}
	if s.isPlain {
		b, s.plain = append(b, s.plain...), s.plain[:0]
		return b, parquet.Encodings.Plain, nil
	}
	if s.indexed == 0 { // There are only empty lists so far, and so no dictionary.
		return b, parquet.Encodings.Plain, nil
	}
	b, err := maker.appendIndexes(b, s.indexes, len(s.dictionary.entries()))
	s.indexes, s.isNeeded = s.indexes[:0], true
	return b, parquet.Encodings.RLEDict, err
}

func (s *scalars[V]) turnPlain() {
	entries := s.dictionary.entries()
	for _, i := range s.indexes {
		s.plain = s.dictionary.appendPlain(s.plain, entries[i:i+1])
	}
	s.indexes, s.isPlain = s.indexes[:0], true
}

func (s *scalars[V]) appendDictionary(b []byte) (_ []byte, entries int, ok bool) {
	if !s.isNeeded {
		return b, 0, false
	}
	return s.dictionary.appendPlain(b, s.dictionary.entries()), len(s.dictionary.entries()), true
}

func (s *scalars[V]) endChunk() (least, greatest []byte) {
	s.ofChunk.stretch(s.dictionary.entries())
	if len(s.ofChunk) > 0 {
		least, greatest = s.dictionary.encodeBounds(s.ofChunk[0], s.ofChunk[1])
	}
	s.ofFile.stretch(s.ofChunk)
	s.dictionary.reset()
	s.ofChunk, s.indexed, s.isNeeded, s.isPlain = nil, 0, false, false
	return least, greatest
}

// bounds is the least and the greatest of some values, or empty if there are none. A NaN makes both NaN.
type bounds[V cmp.Ordered] []V

func (b *bounds[V]) stretch(values []V) {
	if len(values) == 0 {
		return
	}
	if len(*b) == 0 {
		*b = bounds[V]{values[0], values[0]}
	}
	least, greatest := (*b)[0], (*b)[1]
	for _, value := range values {
		least, greatest = min(least, value), max(greatest, value)
	}
	(*b)[0], (*b)[1] = least, greatest
}

// booleans are [values] of a bit each.
type booleans struct {
	bits    []byte // of the open page
	count   int    // of those
	ofChunk bounds[int64]
}

func (s *booleans) add(values []int64) {
	for _, value := range values {
		if s.count%8 == 0 {
			s.bits = append(s.bits, 0)
		}
		s.bits[len(s.bits)-1] |= byte(value) << (s.count & 7)
		s.count++
	}
	s.ofChunk.stretch(values)
}

func (s *booleans) appendPage(b []byte, _ *pageMaker) ([]byte, parquet.Encoding, error) {
	b, s.bits, s.count = append(b, s.bits...), s.bits[:0], 0
	return b, parquet.Encodings.Plain, nil
}

func (s *booleans) appendDictionary(b []byte) ([]byte, int, bool) { return b, 0, false }

func (s *booleans) endChunk() (least, greatest []byte) {
	if len(s.ofChunk) > 0 {
		least, greatest = []byte{byte(s.ofChunk[0])}, []byte{byte(s.ofChunk[1])}
	}
	s.ofChunk = nil
	return least, greatest
}

// hexIDs are [values] that never repeat, and whose bounds would rule nothing out.
type hexIDs struct {
	ids []event.ID // of the open page
}

func (s *hexIDs) add(ids []event.ID) { s.ids = append(s.ids, ids...) }

func (s *hexIDs) appendPage(b []byte, _ *pageMaker) ([]byte, parquet.Encoding, error) {
	for i := range s.ids {
		id := s.ids[i][:]
		b = hex.AppendEncode(binary.LittleEndian.AppendUint32(b, uint32(hex.EncodedLen(len(id)))), id)
	}
	s.ids = s.ids[:0]
	return b, parquet.Encodings.Plain, nil
}

func (s *hexIDs) appendDictionary(b []byte) ([]byte, int, bool) { return b, 0, false }

func (s *hexIDs) endChunk() (least, greatest []byte) { return nil, nil }

package table

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/parquet-go/parquet-go/hashprobe"
)

// dictionary numbers the distinct values of a chunk, and knows how Parquet writes their type.
type dictionary[V any] interface {
	// isConstant reports whether some values, at least one, are all one entry.
	isConstant(values []V) bool
	// index sets the number of each value.
	index(indexes []int32, values []V)
	entries() []V
	// pays reports whether the dictionary is worth keeping up, after so many values.
	pays(values int) bool
	reset()

	appendPlain(b []byte, values []V) []byte
	// encodeBounds returns nil for bounds that statistics cannot hold.
	encodeBounds(least, greatest V) (_, _ []byte)
}

func newHashTable() *hashprobe.Uint64Table {
	const mostLoad = 0.75
	return hashprobe.NewUint64Table(0, mostLoad)
}

func allEqual[V comparable](values []V) bool {
	return slices.Equal(values[1:], values[:len(values)-1])
}

type number interface{ int64 | float64 }

// numberDictionary goes by the bits of a number, and so keeps -0 and NaN as they are.
type numberDictionary[N number] struct {
	table    *hashprobe.Uint64Table
	distinct []N
}

func newNumbers[N number]() *scalars[N] {
	return &scalars[N]{dictionary: &numberDictionary[N]{table: newHashTable()}}
}

func bitsOf[N number](values []N) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}

func (d *numberDictionary[N]) isConstant(values []N) bool { return allEqual(bitsOf(values)) }

func (d *numberDictionary[N]) index(indexes []int32, values []N) {
	if d.table.Probe(bitsOf(values), indexes) == 0 {
		return
	}
	for i, index := range indexes {
		if int(index) == len(d.distinct) {
			d.distinct = append(d.distinct, values[i])
		}
	}
}

func (d *numberDictionary[N]) entries() []N { return d.distinct }

func (d *numberDictionary[N]) pays(values int) bool { return len(d.distinct) <= values/2 }

func (d *numberDictionary[N]) reset() {
	d.table.Reset()
	d.distinct = d.distinct[:0]
}

func (d *numberDictionary[N]) appendPlain(b []byte, values []N) []byte {
	for _, bits := range bitsOf(values) {
		b = binary.LittleEndian.AppendUint64(b, bits)
	}
	return b
}

func (d *numberDictionary[N]) encodeBounds(least, greatest N) (_, _ []byte) {
	if math.IsNaN(float64(least)) {
		return nil, nil
	}
	// Parquet asks that a bound of zero cover both of its signs.
	if least == 0 {
		least = N(math.Copysign(0, -1))
	}
	if greatest == 0 {
		greatest = 0
	}
	return d.appendPlain(nil, []N{least}), d.appendPlain(nil, []N{greatest})
}

// textDictionary goes by hashes. Unlike a map, it looks many texts up at once, so their cache misses overlap.
type textDictionary struct {
	hash     func(string) uint64
	hashes   []uint64
	table    *hashprobe.Uint64Table
	distinct []string
	bytes    int
}

func newTexts() *scalars[string] {
	seed := maphash.MakeSeed()
	hash := func(text string) uint64 { return maphash.String(seed, text) }
	return &scalars[string]{dictionary: &textDictionary{hash: hash, table: newHashTable()}}
}

func (d *textDictionary) isConstant(values []string) bool { return allEqual(values) }

func (d *textDictionary) index(indexes []int32, values []string) {
	d.hashes = d.hashes[:0]
	for _, text := range values {
		d.hashes = append(d.hashes, d.hash(text))
	}
	d.probe(indexes, d.hashes, values)
	for i, text := range values {
		for d.distinct[indexes[i]] != text { // Another text has its hash, so it takes the next.
			d.hashes[i]++
			d.probe(indexes[i:i+1], d.hashes[i:i+1], values[i:i+1])
		}
	}
}

// probe sets the index of each hash, and makes an entry of the text of each new one.
func (d *textDictionary) probe(indexes []int32, hashes []uint64, values []string) {
	if d.table.Probe(hashes, indexes) == 0 {
		return
	}
	for i, index := range indexes {
		if int(index) == len(d.distinct) {
			d.distinct = append(d.distinct, strings.Clone(values[i])) // It may be part of something large.
			d.bytes += len(values[i])
		}
	}
}

func (d *textDictionary) entries() []string { return d.distinct }

// pays does not go by repeats, since it takes some pages for a city's cabs to come round again.
func (d *textDictionary) pays(int) bool {
	const mostBytes = 1 << 20
	return d.bytes <= mostBytes
}

func (d *textDictionary) reset() {
	d.table.Reset()
	clear(d.distinct)
	d.distinct, d.bytes = d.distinct[:0], 0
}

func (d *textDictionary) appendPlain(b []byte, values []string) []byte {
	for _, text := range values {
		b = appendWithLength(b, text)
	}
	return b
}

func (d *textDictionary) encodeBounds(least, greatest string) (_, _ []byte) {
	return append([]byte{}, least...), append([]byte{}, greatest...)
}

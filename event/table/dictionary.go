package table

import (
	"encoding/binary"
	"math"
	"strings"
	"unsafe"

	"github.com/parquet-go/parquet-go/hashprobe"
)

// dictionary numbers the distinct values of a chunk, and knows how Parquet writes their type.
type dictionary[V any] interface {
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

type number interface{ int64 | float64 }

// numberDictionary goes by the bits of a number, and so keeps -0 and NaN as they are.
type numberDictionary[N number] struct {
	table    *hashprobe.Uint64Table
	distinct []N
}

func newNumbers[N number]() *scalars[N] {
	const mostLoad = 0.75
	return &scalars[N]{dictionary: &numberDictionary[N]{table: hashprobe.NewUint64Table(0, mostLoad)}}
}

func bitsOf[N number](values []N) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}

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

type textDictionary struct {
	indexes  map[string]int32
	distinct []string
	bytes    int
}

func newTexts() *scalars[string] {
	return &scalars[string]{dictionary: &textDictionary{indexes: map[string]int32{}}}
}

func (d *textDictionary) index(indexes []int32, values []string) {
	for i, text := range values {
		if i > 0 && text == values[i-1] {
			indexes[i] = indexes[i-1]
		} else {
			indexes[i] = d.lookUp(text)
		}
	}
}

func (d *textDictionary) lookUp(text string) int32 {
	index, found := d.indexes[text]
	if !found {
		index, text = int32(len(d.distinct)), strings.Clone(text) // It may be part of a whole record.
		d.indexes[text] = index
		d.distinct = append(d.distinct, text)
		d.bytes += len(text)
	}
	return index
}

func (d *textDictionary) entries() []string { return d.distinct }

// pays does not go by repeats, since it takes some pages for a city's cabs to come round again.
func (d *textDictionary) pays(int) bool {
	const mostBytes = 1 << 20
	return d.bytes <= mostBytes
}

func (d *textDictionary) reset() {
	clear(d.indexes)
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

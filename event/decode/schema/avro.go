package schema

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/tipstream/tipstream/event/decode"
)

// A single object starts with these bytes, and then the fingerprint of its schema.
var singleObjectMagic = []byte{0xC3, 0x01}

const singleObjectHeaderBytes = 10

func (s *avroSchema) readBare(value []byte, into *decode.Record) error {
	hasHeader := bytes.HasPrefix(value, singleObjectMagic) && len(value) >= singleObjectHeaderBytes
	if hasHeader && s.read(value[singleObjectHeaderBytes:], into) == nil {
		return nil
	}
	return s.read(value, into)
}

func (s *avroSchema) readPrefixed(body []byte, into *decode.Record) error { return s.read(body, into) }

func (s *avroSchema) read(body []byte, into *decode.Record) error {
	r := avroReader{rest: body, out: newCells(len(body))}
	r.value(s.root, &s.places)
	if len(r.rest) > 0 {
		r.out.fail(errors.New("bytes are left after its last field"))
	}
	if err := r.out.finish(into); err != nil {
		return fmt.Errorf("not Avro of that schema: %w", err)
	}
	return nil
}

// avroReader reads Avro's binary encoding. After an error, its methods return zeros.
type avroReader struct {
	rest []byte
	out  *cells
}

func (r *avroReader) long() int64 {
	value, size := binary.Varint(r.rest)
	if size <= 0 {
		r.out.fail(errCutShort)
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.rest)) {
		r.out.fail(errCutShort)
		return nil
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *avroReader) sized() []byte { return r.take(r.long()) }

func (r *avroReader) bytes(t *avroType) []byte {
	if t.fixed {
		return r.take(t.size)
	}
	return r.sized()
}

// choice reads which of a union's branches or an enum's symbols follows.
func (r *avroReader) choice(among int) (index int, ok bool) {
	chosen := r.long()
	if chosen < 0 || chosen >= int64(among) {
		r.out.fail(fmt.Errorf("it takes choice %d of a union or enum of %d", chosen, among))
	}
	return int(chosen), r.out.err == nil
}

func (r *avroReader) value(t *avroType, at *place) {
	if !r.out.spend(1) {
		return
	}
	switch t.kind {
	case avroRecord, avroUnion, avroArray, avroMap:
		if r.out.descend() {
			r.compound(t, at)
			r.out.ascend()
		}
	case avroNull:
		r.out.null(at)
	case avroBoolean:
		r.boolean(at)
	case avroLong:
		r.out.integer(at, r.long())
	case avroFloat:
		if bits := r.take(4); len(bits) == 4 {
			r.out.float(at, float64(math.Float32frombits(binary.LittleEndian.Uint32(bits))), 32)
		}
	case avroDouble:
		if bits := r.take(8); len(bits) == 8 {
			r.out.float(at, math.Float64frombits(binary.LittleEndian.Uint64(bits)), 64)
		}
	case avroString:
		r.out.utf8(at, r.sized())
	case avroBytes:
		r.out.binary(at, r.bytes(t))
	case avroEnum:
		if symbol, ok := r.choice(len(t.names)); ok {
			r.out.label(at, t.names[symbol])
		}
	default:
		r.logical(t, at)
	}
}

func (r *avroReader) boolean(at *place) {
	value := r.take(1)
	if len(value) == 0 || value[0] > 1 {
		r.out.fail(errors.New("a boolean is neither 0 nor 1"))
		return
	}
	r.out.boolean(at, value[0] == 1)
}

func (r *avroReader) logical(t *avroType, at *place) {
	const secondsPerDay = 24 * 60 * 60
	switch t.kind {
	case avroInstant:
		r.out.time(at, decode.Epoch(r.long(), t.unit), time.RFC3339Nano)
	case avroReading:
		r.out.reading(at, decode.Epoch(r.long(), t.unit))
	case avroDate:
		r.out.time(at, time.Unix(r.long()*secondsPerDay, 0), time.DateOnly)
	case avroTimeOfDay:
		r.out.time(at, decode.Epoch(r.long(), t.unit), "15:04:05.999999")
	case avroDecimal:
		r.out.decimal(at, r.bytes(t), t.scale)
	case avroBigDecimal:
		inner := avroReader{rest: r.bytes(t), out: r.out}
		unscaled := inner.sized()
		r.out.decimal(at, unscaled, inner.long())
	case avroUUID:
		if id, err := uuid.FromBytes(r.bytes(t)); err == nil {
			r.out.label(at, id.String())
		}
	}
}

func (r *avroReader) compound(t *avroType, at *place) {
	switch t.kind {
	case avroRecord:
		r.record(t, at)
	case avroUnion:
		branch, ok := r.choice(len(t.parts))
		if !ok {
			return
		}
		if at.isSpread() {
			at = at.at(branch)
		}
		r.value(t.parts[branch], at)
	case avroArray:
		r.out.open('[')
		r.eachItem(func() {
			r.out.item()
			r.value(t.parts[0], nil)
		})
		r.out.close(']', at)
	case avroMap:
		if at == nil {
			r.out.open('{')
			defer r.out.close('}', nil)
		}
		r.eachItem(func() { r.value(t.parts[0], r.out.entry(at, string(r.sized()))) })
	}
}

func (r *avroReader) record(t *avroType, at *place) {
	if at.isSpread() {
		for i, part := range t.parts {
			r.value(part, at.at(i))
		}
		return
	}
	r.out.open('{')
	for i := 0; i < len(t.parts) && r.out.err == nil; i++ {
		r.out.key(t.names[i])
		r.value(t.parts[i], nil)
	}
	r.out.close('}', at)
}

// eachItem reads the blocks of an array or a map.
func (r *avroReader) eachItem(read func()) {
	for r.out.err == nil {
		count := r.long()
		if count == 0 {
			return
		}
		if count < 0 {
			count = -count
			r.long() // the block's size
		}
		for ; count != 0 && r.out.err == nil; count-- {
			read()
		}
	}
}

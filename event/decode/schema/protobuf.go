package schema

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tipstream/tipstream/event/decode"
)

func (s *protoSchema) readBare(value []byte, into *decode.Record) error {
	if len(value) == 0 {
		return errors.New("empty record")
	}
	return cmp.Or(s.chosen, s.messages[0]).read(value, into)
}

// readPrefixed takes a list of indexes, which leads to a message within those around it. An empty one
// stands for the file's first message.
func (s *protoSchema) readPrefixed(body []byte, into *decode.Record) error {
	count, size := binary.Varint(body)
	if size <= 0 || count < 0 {
		return errNoSuchMessage
	}
	body = body[size:]
	message, among := s.messages[0], s.messages
	for range count {
		index, size := binary.Varint(body)
		if size <= 0 {
			return errNoSuchMessage
		}
		body = body[size:]
		if s.chosen != nil { // The user's file need not be in the order of the registry's.
			continue
		}
		if index < 0 || index >= int64(len(among)) {
			return errNoSuchMessage
		}
		message, among = among[index], among[index].nested
	}
	return cmp.Or(s.chosen, message).read(body, into)
}

var errNoSuchMessage = errors.New("its prefix names no message of the Protobuf schema")

func (m *protoMessage) read(body []byte, into *decode.Record) error {
	c := newCells(len(body))
	c.protoMessage(m, body, m.places())
	if err := c.finish(into); err != nil {
		return fmt.Errorf("not Protobuf of the message %s: %w", m.name, err)
	}
	return nil
}

func (c *cells) protoMessage(m *protoMessage, body []byte, at *place) {
	c.withSlots(m, body, func(slots []slot) {
		switch {
		case m.asValue != nil:
			m.asValue(c, m, slots, at)
		case at.isSpread():
			c.protoFields(m, slots, at)
		default:
			c.open('{')
			c.protoFields(m, slots, nil)
			c.close('}', at)
		}
	})
}

func (c *cells) protoFields(m *protoMessage, slots []slot, of *place) {
	isLateTip := m.isLateTip(slots)
	for i := 0; i < len(slots) && c.spend(1); i++ {
		field, s, at := &m.fields[i], &slots[i], of.at(i)
		if at == nil {
			c.key(field.name)
		}
		switch {
		case field.repeated && field.message != nil && field.message.isEntry:
			c.protoMap(field.message, s.all(), at)
		case field.repeated:
			c.protoList(field, s.all(), at)
		case !s.seen && (field.absence == isNull || field.absence == isZeroInBill && isLateTip):
			c.null(at)
		case len(s.earlier) > 0:
			c.protoValue(field, c.merge(s.all()), at)
		default:
			c.protoValue(field, s.last, at)
		}
	}
}

// merge joins the parts of a message that was sent more than once.
func (c *cells) merge(parts []wireValue) (whole wireValue) {
	for _, part := range parts {
		whole.bytes = append(whole.bytes, part.bytes...)
	}
	c.spend(len(whole.bytes))
	return whole
}

func (c *cells) protoList(field *protoField, values []wireValue, at *place) {
	write := func(value wireValue) {
		if c.spend(1) {
			c.item()
			c.protoValue(field, value, nil)
		}
	}
	c.open('[')
	for _, value := range values {
		if !field.isPacked(value.kind) {
			write(value)
			continue
		}
		for packed := value.bytes; len(packed) > 0 && c.err == nil; {
			var item wireValue
			item, packed = c.wireValue(0, field.wireType(), packed)
			write(item)
		}
	}
	c.close(']', at)
}

func (c *cells) protoMap(entry *protoMessage, entries []wireValue, at *place) {
	if at == nil {
		c.open('{')
		defer c.close('}', nil)
	}
	for _, value := range entries {
		c.withSlots(entry, value.bytes, func(slots []slot) {
			key := c.protoKey(&entry.fields[0], slots[0].last)
			c.protoValue(&entry.fields[1], slots[1].last, c.entry(at, key))
		})
	}
}

// protoKey returns the text of a map's key.
func (c *cells) protoKey(field *protoField, value wireValue) string {
	if field.kind == protoreflect.StringKind {
		return string(value.bytes)
	}
	start := len(c.text)
	c.protoValue(field, value, nil)
	key := string(c.text[start:])
	c.text = c.text[:start]
	return key
}

// protoValue writes one value. The zero of a wireValue is the default of every type.
func (c *cells) protoValue(field *protoField, value wireValue, at *place) {
	switch number := value.number; field.kind {
	case protoreflect.StringKind:
		c.utf8(at, value.bytes)
	case protoreflect.DoubleKind:
		c.float(at, math.Float64frombits(number), 64)
	case protoreflect.FloatKind:
		c.float(at, float64(math.Float32frombits(uint32(number))), 32)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		c.integer(at, int64(int32(number)))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		c.integer(at, int64(number))
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		c.integer(at, protowire.DecodeZigZag(number))
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		c.unsigned(at, number)
	case protoreflect.BoolKind:
		c.boolean(at, number != 0)
	case protoreflect.EnumKind:
		c.protoLabel(field, int32(number), at)
	default:
		c.protoOther(field, value, at)
	}
}

func (c *cells) protoOther(field *protoField, value wireValue, at *place) {
	switch {
	case field.message != nil:
		c.protoMessage(field.message, value.bytes, at)
	case field.kind == 0 && value.kind != protowire.BytesType:
		c.unsigned(at, value.number)
	default:
		c.binary(at, value.bytes)
	}
}

func (c *cells) protoLabel(field *protoField, number int32, at *place) {
	label, known := field.labels[number]
	switch {
	case !known: // A bare number could pass for one of TLC's codes.
		c.label(at, "UNRECOGNIZED_"+strconv.Itoa(int(number)))
	case label == "":
		c.null(at)
	default:
		c.label(at, label)
	}
}

// withSlots calls use with what a message holds for each of its fields, unless it is damaged.
func (c *cells) withSlots(m *protoMessage, body []byte, use func([]slot)) {
	if !c.spend(1+len(m.fields)) || !c.descend() {
		return
	}
	outer := len(c.slots)
	c.slots = slices.Grow(c.slots, len(m.fields))[:outer+len(m.fields)]
	slots := c.slots[outer:]
	clear(slots)
	c.fillSlots(m, body, slots)
	if c.err == nil {
		use(slots)
	}
	clear(slots) // or the pool would keep the record in memory
	c.slots = c.slots[:outer]
	c.ascend()
}

package schema

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// wireValue is a value as Protobuf sends it: a number of some width, or bytes.
type wireValue struct {
	kind   protowire.Type
	number uint64
	bytes  []byte
}

// slot is what a message holds for one field. Fields come in any order, and any number of times.
type slot struct {
	seen    bool
	last    wireValue
	earlier []wireValue // only of a list or a message
}

func (s *slot) all() []wireValue {
	if !s.seen {
		return nil
	}
	return append(s.earlier, s.last)
}

func (s *slot) int32() int64 { return int64(int32(s.last.number)) }

// fillSlots passes over the fields that a message does not have, which a newer schema may have added.
func (c *cells) fillSlots(m *protoMessage, body []byte, slots []slot) {
	for len(body) > 0 && c.spend(1) {
		number, kind, size := protowire.ConsumeTag(body)
		if size < 0 {
			c.fail(protowire.ParseError(size))
			return
		}
		var value wireValue
		value, body = c.wireValue(number, kind, body[size:])
		i, known := m.byNumber[number]
		if !known {
			continue
		}
		field, s := &m.fields[i], &slots[i]
		if !field.takes(kind) {
			c.fail(fmt.Errorf("its field %d is not of the type of %s", number, field.name))
		}
		if s.seen && (field.repeated || field.message != nil) {
			s.earlier = append(s.earlier, s.last)
		}
		if field.oneof != 0 && c.spend(len(slots)) {
			m.clearOthers(i, slots)
		}
		s.seen, s.last = true, value
	}
}

// clearOthers leaves one field of a oneof.
func (m *protoMessage) clearOthers(kept int, slots []slot) {
	for i := range slots {
		if i != kept && m.fields[i].oneof == m.fields[kept].oneof {
			slots[i] = slot{}
		}
	}
}

func (c *cells) wireValue(field protowire.Number, kind protowire.Type, body []byte) (value wireValue, rest []byte) {
	value.kind = kind
	var size int
	switch kind {
	case protowire.VarintType:
		value.number, size = protowire.ConsumeVarint(body)
	case protowire.Fixed64Type:
		value.number, size = protowire.ConsumeFixed64(body)
	case protowire.Fixed32Type:
		var number uint32
		number, size = protowire.ConsumeFixed32(body)
		value.number = uint64(number)
	case protowire.BytesType:
		value.bytes, size = protowire.ConsumeBytes(body)
	case protowire.StartGroupType:
		value.bytes, size = protowire.ConsumeGroup(field, body)
		c.spend(len(value.bytes)) // which has been walked to find its end
	default:
		c.fail(fmt.Errorf("its field %d is of no type", field))
		return value, nil
	}
	if size < 0 {
		c.fail(errCutShort)
		return value, nil
	}
	return value, body[size:]
}

func (f *protoField) takes(kind protowire.Type) bool {
	isGroup := f.message != nil && kind == protowire.StartGroupType
	return kind == f.wireType() || f.kind == 0 || isGroup || f.isPacked(kind)
}

// isPacked reports whether a value holds many numbers of a list.
func (f *protoField) isPacked(kind protowire.Type) bool {
	return f.repeated && kind == protowire.BytesType && f.wireType() != protowire.BytesType
}

func (f *protoField) wireType() protowire.Type {
	switch f.kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind, protoreflect.GroupKind, 0:
		return protowire.BytesType
	}
	return protowire.VarintType
}

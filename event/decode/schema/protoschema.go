package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// protoSchema is a compiled .proto file.
type protoSchema struct {
	messages []*protoMessage // the outermost, in the file's order
	chosen   *protoMessage   // by the user, or nil
}

type protoMessage struct {
	name     string
	fields   []protoField
	byNumber map[protowire.Number]int
	nested   []*protoMessage
	isEntry  bool // of a map
	// asValue is set for a message that stands for one value.
	asValue wellKnown
	// charges are the fields that make up a bill, in a message that also has a tip. See [protoMessage.isLateTip].
	charges []int
	// places is for when the message is a whole record.
	places func() *place
}

type protoField struct {
	name     string
	kind     protoreflect.Kind // 0 if its type is Google's or Confluent's, and unknown to us
	message  *protoMessage
	labels   map[int32]string
	repeated bool
	oneof    int // counted from 1
	absence  absence
}

// choose fixes the message of every record, by its full name or the end of it.
func (s *protoSchema) choose(name string) error {
	var names []string
	for all := slices.Clone(s.messages); len(all) > 0; all = append(all[1:], all[0].nested...) {
		if strings.HasSuffix("."+all[0].name, "."+strings.TrimPrefix(name, ".")) {
			s.chosen = all[0]
			return nil
		}
		if !all[0].isEntry {
			names = append(names, all[0].name)
		}
	}
	return fmt.Errorf("it has no message %s, but %s", name, strings.Join(names, ", "))
}

// protoLinker finds the types that fields name.
type protoLinker struct {
	messages map[string]*protoMessage
	enums    map[string]map[int32]string
	unlinked []unlinkedMessage
}

type unlinkedMessage struct {
	message    *protoMessage
	descriptor *descriptorpb.DescriptorProto
	file       *protoFile
}

// linkProtobuf compiles the last of some files.
func linkProtobuf(files []*protoFile) (*protoSchema, error) {
	l := protoLinker{messages: map[string]*protoMessage{}, enums: map[string]map[int32]string{}}
	schema := &protoSchema{}
	for _, file := range slices.Concat(builtInFiles(), files) {
		schema.messages = l.declare(file, file.GetPackage(), file.GetMessageType(), file.GetEnumType())
	}
	if len(schema.messages) == 0 {
		return nil, errors.New("the Protobuf schema has no message")
	}
	for _, u := range l.unlinked {
		if err := l.link(u); err != nil {
			return nil, err
		}
	}
	return schema, nil
}

func (l *protoLinker) declare(
	file *protoFile, scope string, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto,
) (declared []*protoMessage) {
	for _, enum := range enums {
		l.enums[fullName(enum.GetName(), scope)] = labelsOf(enum)
	}
	for _, descriptor := range messages {
		m := &protoMessage{name: fullName(descriptor.GetName(), scope), byNumber: map[protowire.Number]int{}}
		if l.messages[m.name] == nil { // so ours of a well-known type stays
			l.messages[m.name] = m
			m.asValue = wellKnownTypes[m.name]
		}
		m.nested = l.declare(file, m.name, descriptor.GetNestedType(), descriptor.GetEnumType())
		m.places = sync.OnceValue(func() *place {
			root := &place{}
			m.spread(root, &spreader{})
			return root
		})
		l.unlinked = append(l.unlinked, unlinkedMessage{m, descriptor, file})
		declared = append(declared, m)
	}
	return declared
}

func (l *protoLinker) link(u unlinkedMessage) error {
	m := u.message
	for i, descriptor := range u.descriptor.GetField() {
		field := protoField{
			name:     descriptor.GetName(),
			repeated: descriptor.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED,
		}
		if descriptor.Type != nil {
			field.kind = protoreflect.Kind(descriptor.GetType())
		}
		if descriptor.OneofIndex != nil && !descriptor.GetProto3Optional() {
			field.oneof = int(descriptor.GetOneofIndex()) + 1
		}
		typeName := descriptor.GetTypeName()
		if typeName != "" && !l.resolve(&field, typeName, m.name) {
			return fmt.Errorf("the type %s of %s.%s is not defined", typeName, m.name, field.name)
		}
		if !hasPresence(u.file, descriptor) {
			field.absence = absenceOf(&field)
		}
		m.byNumber[protowire.Number(descriptor.GetNumber())] = i
		m.fields = append(m.fields, field)
	}
	options := u.descriptor.GetOptions()
	isEntry := options.GetMapEntry() || optionOf(options.GetUninterpretedOption(), "map_entry") == "true"
	m.isEntry = isEntry && len(m.fields) == 2
	m.charges = chargesOf(m.fields)
	return nil
}

// resolve looks for a type in a scope, and then in each around it.
func (l *protoLinker) resolve(field *protoField, typeName, scope string) (found bool) {
	typeName, absolute := strings.CutPrefix(typeName, ".")
	if absolute {
		scope = ""
	}
	for {
		name := strings.TrimPrefix(scope+"."+typeName, ".")
		field.message, field.labels = l.messages[name], l.enums[name]
		switch {
		case field.message != nil:
			if field.kind != protoreflect.GroupKind {
				field.kind = protoreflect.MessageKind
			}
			return true
		case field.labels != nil:
			field.kind = protoreflect.EnumKind
			return true
		case scope == "":
			field.kind = 0
			return isBuiltIn(typeName)
		}
		scope = scope[:max(strings.LastIndexByte(scope, '.'), 0)]
	}
}

// hasPresence reports whether a record shows that a field was not set.
func hasPresence(file *protoFile, field *descriptorpb.FieldDescriptorProto) bool {
	switch {
	case field.OneofIndex != nil:
		return true
	case file.GetSyntax() == "editions":
		return cmp.Or(presenceIn(field.GetOptions()), presenceIn(file.GetOptions())) != "IMPLICIT"
	}
	return file.GetSyntax() != "proto3"
}

func presenceIn(options interface {
	GetFeatures() *descriptorpb.FeatureSet
	GetUninterpretedOption() []*descriptorpb.UninterpretedOption
},
) string {
	if presence := options.GetFeatures().GetFieldPresence(); presence != 0 {
		return presence.String()
	}
	return optionOf(options.GetUninterpretedOption(), "features.field_presence")
}

func (m *protoMessage) spread(at *place, s *spreader) {
	if !s.enter(at, m, len(m.fields)) {
		return
	}
	for i, field := range m.fields {
		inner := at.at(i)
		inner.name = at.path(field.name)
		if field.message != nil && field.message.asValue == nil && !field.repeated {
			field.message.spread(inner, s)
		}
	}
	s.leave()
}

package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event/decode"
)

// avroKind is how a value is stored, together with what it means.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroLong // an int too
	avroFloat
	avroDouble
	avroString
	avroBytes // a fixed too
	avroEnum
	avroArray
	avroMap
	avroRecord
	avroUnion

	avroInstant
	avroReading // of a clock with no zone
	avroDate
	avroTimeOfDay
	avroDecimal
	avroBigDecimal
	avroUUID
)

var avroPrimitives = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroLong, "long": avroLong,
	"float": avroFloat, "double": avroDouble, "string": avroString, "bytes": avroBytes,
}

// avroTimes are the logical types that count units of time.
var avroTimes = map[string]avroType{
	"timestamp-millis":       {kind: avroInstant, unit: time.Millisecond},
	"timestamp-micros":       {kind: avroInstant, unit: time.Microsecond},
	"timestamp-nanos":        {kind: avroInstant, unit: time.Nanosecond},
	"local-timestamp-millis": {kind: avroReading, unit: time.Millisecond},
	"local-timestamp-micros": {kind: avroReading, unit: time.Microsecond},
	"local-timestamp-nanos":  {kind: avroReading, unit: time.Nanosecond},
	"time-millis":            {kind: avroTimeOfDay, unit: time.Millisecond},
	"time-micros":            {kind: avroTimeOfDay, unit: time.Microsecond},
	"date":                   {kind: avroDate},
}

type avroType struct {
	kind avroKind
	// names are a record's fields, or an enum's symbols.
	names []string
	// parts are the types of a record's fields, of a union's branches, or of the values of an array or a map.
	parts []*avroType
	fixed bool
	size  int64 // of a fixed
	scale int64
	unit  time.Duration
}

// avroSchema is a compiled Avro schema.
type avroSchema struct {
	root   *avroType
	places place
}

func compileAvro(sources []source) (*avroSchema, error) {
	parser := avroParser{named: map[string]*avroType{}}
	schema := &avroSchema{}
	for _, s := range sources {
		var document any
		if err := json.Unmarshal([]byte(strings.TrimPrefix(s.text, "\ufeff")), &document); err != nil {
			return nil, fmt.Errorf("not an Avro schema, which is JSON: %w", err)
		}
		parser.debezium = strings.Contains(s.text, `"io.debezium.connector.`)
		var err error
		if schema.root, err = parser.parse(document, ""); err != nil {
			return nil, err
		}
	}
	if kind := schema.root.kind; kind != avroRecord && kind != avroUnion {
		return nil, errors.New("the Avro schema is of one value, and not of a record")
	}
	schema.root.spread(&schema.places, &spreader{})
	return schema, nil
}

func (t *avroType) spread(at *place, s *spreader) {
	if t.kind != avroRecord && t.kind != avroUnion || !s.enter(at, t, len(t.parts)) {
		return
	}
	for i, part := range t.parts {
		inner := at.at(i)
		inner.name = at.name
		if t.kind == avroRecord {
			inner.name = at.path(t.names[i])
		}
		part.spread(inner, s)
	}
	s.leave()
}

// avroParser takes what reading needs from a schema, and does not judge the rest.
type avroParser struct {
	named    map[string]*avroType
	debezium bool // the schema is of one of its envelopes
	depth    int
}

// A record can bring its own schema, and a name is copied into those of all that lies within it.
const deepestAvroType, longestAvroName = 100, 500

var errLongName = errors.New("the Avro schema has a name that is too long")

func (p *avroParser) parse(document any, namespace string) (*avroType, error) {
	switch {
	case p.depth == deepestAvroType:
		return nil, errors.New("the Avro schema is nested too deeply")
	case len(namespace) > longestAvroName:
		return nil, errLongName
	}
	p.depth++
	defer func() { p.depth-- }()
	switch document := document.(type) {
	case string:
		return p.find(document, namespace)
	case []any:
		return p.withParts(avroUnion, namespace, document...)
	case map[string]any:
		return p.object(document, namespace)
	}
	return nil, errors.New("the Avro schema lacks a type where it needs one")
}

func (p *avroParser) find(name, namespace string) (*avroType, error) {
	if kind, ok := avroPrimitives[name]; ok {
		return &avroType{kind: kind}, nil
	}
	if t := p.named[fullName(name, namespace)]; t != nil {
		return t, nil
	}
	if t := p.named[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("the Avro schema does not define the type %.100q", name)
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (p *avroParser) withParts(kind avroKind, namespace string, parts ...any) (*avroType, error) {
	t := &avroType{kind: kind}
	for _, document := range parts {
		part, err := p.parse(document, namespace)
		if err != nil {
			return nil, err
		}
		t.parts = append(t.parts, part)
	}
	return t, nil
}

func (p *avroParser) object(object map[string]any, namespace string) (*avroType, error) {
	name, _ := object["type"].(string)
	switch name {
	case "array":
		return p.withParts(avroArray, namespace, object["items"])
	case "map":
		return p.withParts(avroMap, namespace, object["values"])
	case "record", "error":
		return p.record(object, namespace)
	case "enum":
		t, _ := p.define(avroEnum, object, namespace)
		symbols, _ := object["symbols"].([]any)
		for _, symbol := range symbols {
			t.names = append(t.names, fmt.Sprint(symbol))
		}
		return t, nil
	case "fixed":
		t, _ := p.define(avroBytes, object, namespace)
		size, ok := object["size"].(float64)
		if !ok {
			return nil, errors.New("the Avro schema has a fixed with no size")
		}
		t.fixed, t.size = true, int64(size)
		p.applyLogicalType(t, object)
		return t, nil
	}
	t, err := p.parse(object["type"], namespace)
	if _, primitive := avroPrimitives[name]; primitive {
		p.applyLogicalType(t, object)
	}
	return t, err
}

// define names a type before its parts are read, since they may refer to it. It returns their namespace.
func (p *avroParser) define(kind avroKind, object map[string]any, namespace string) (*avroType, string) {
	if own, ok := object["namespace"].(string); ok {
		namespace = own
	}
	name, _ := object["name"].(string)
	name = fullName(name, namespace)
	t := &avroType{kind: kind}
	p.named[name] = t
	return t, name[:max(strings.LastIndexByte(name, '.'), 0)]
}

func (p *avroParser) record(object map[string]any, namespace string) (*avroType, error) {
	t, namespace := p.define(avroRecord, object, namespace)
	fields, ok := object["fields"].([]any)
	if !ok {
		return nil, errors.New("the Avro schema has a record with no list of fields")
	}
	for _, document := range fields {
		field, _ := document.(map[string]any)
		name, _ := field["name"].(string)
		if len(name) > longestAvroName {
			return nil, errLongName
		}
		part, err := p.parse(field["type"], namespace)
		if err != nil {
			return nil, fmt.Errorf("field %.100q: %w", name, err)
		}
		t.names = append(t.names, name)
		t.parts = append(t.parts, part)
	}
	return t, nil
}

// applyLogicalType ignores one that is unknown or does not suit its type, as Avro's specification asks.
func (p *avroParser) applyLogicalType(t *avroType, object map[string]any) {
	logical, _ := object["logicalType"].(string)
	connectName, _ := object["connect.name"].(string)
	counted, isTime := avroTimes[logical]
	switch {
	case t.kind == avroLong && decode.ZonelessUnit(connectName) != 0:
		t.kind, t.unit = avroReading, decode.ZonelessUnit(connectName)
	case t.kind == avroLong && p.debezium && connectName == "org.apache.kafka.connect.data.Timestamp":
		// With time.precision.mode=connect, Debezium passes a time with no zone off as an instant.
		t.kind, t.unit = avroReading, time.Millisecond
	case t.kind == avroLong && isTime:
		t.kind, t.unit = counted.kind, counted.unit
	case t.kind == avroBytes && logical == "decimal":
		scale, _ := object["scale"].(float64)
		t.kind, t.scale = avroDecimal, int64(scale)
	case t.kind == avroBytes && logical == "big-decimal":
		t.kind = avroBigDecimal
	case t.kind == avroBytes && logical == "uuid" && t.size == 16:
		t.kind = avroUUID
	}
}

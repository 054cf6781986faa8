package table

import (
	"errors"

	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/schema"
	"github.com/go-faster/jx"
	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/event"
)

// In Parquet, attributes are a MAP of strings. That is two columns, of names and of values, with
// an entry in each for every attribute.

func mapNode(name string) schema.Node {
	key := schema.Must(schema.NewPrimitiveNodeLogical(
		"key", parquet.Repetitions.Required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, -1))
	entry := schema.FieldList{key, nodeOf("value", new(event.Text))}
	entries := schema.FieldList{schema.Must(schema.NewGroupNode("key_value", parquet.Repetitions.Repeated, entry, -1))}
	return schema.Must(schema.NewGroupNodeLogical(
		name, parquet.Repetitions.Optional, entries, schema.MapLogicalType{}, -1))
}

// mapEncoder splits attributes into their two columns.
type mapEncoder struct {
	names, values *listEncoder

	rowNames, rowValues []string
}

func (m *mapEncoder) encode(v *vector, rows int) {
	texts := v.texts
	for _, defined := range v.defined[:rows] {
		m.rowNames, m.rowValues = m.rowNames[:0], m.rowValues[:0]
		if defined == 1 {
			m.split(texts[0])
			texts = texts[1:]
		}
		m.names.add(m.rowNames)
		m.values.add(m.rowValues)
	}
}

func (m *mapEncoder) split(attributes string) {
	_ = jx.DecodeStr(attributes).Obj(func(d *jx.Decoder, name string) error { // It is an object of texts.
		value, err := d.Str()
		m.rowNames, m.rowValues = append(m.rowNames, name), append(m.rowValues, value)
		return err
	})
}

// mapReader reads attributes from the two columns of a map.
type mapReader struct {
	names, values *leafReader

	rowNames []string
	row      map[string]string
}

// newMapReader returns nil unless the column is a map of strings. Writers differ in how they name its parts.
func newMapReader(column *parquetgo.Column, place int) *mapReader {
	if len(column.Columns()) != 1 || len(column.Columns()[0].Columns()) != 2 {
		return nil
	}
	var leaves [2]*leafReader
	for i, leaf := range column.Columns()[0].Columns() {
		if !leaf.Leaf() || leaf.MaxRepetitionLevel() != 1 || leaf.Type().Kind() != parquetgo.ByteArray {
			return nil
		}
		leaves[i] = &leafReader{place: place, index: leaf.Index(), isList: true}
	}
	return &mapReader{names: leaves[0], values: leaves[1], row: map[string]string{}}
}

// read sets a field to the next row's map.
func (m *mapReader) read(field *event.Attributes) error {
	m.rowNames = m.rowNames[:0]
	err := m.names.each(func(name parquetgo.Value) error {
		m.rowNames = append(m.rowNames, string(name.ByteArray()))
		return nil
	})
	if err != nil {
		return err
	}
	clear(m.row)
	entries := 0
	err = m.values.each(func(value parquetgo.Value) error {
		if entries == len(m.rowNames) {
			return errors.New("a map has more values than keys")
		}
		if !value.IsNull() {
			m.row[m.rowNames[entries]] = string(value.ByteArray())
		}
		entries++
		return nil
	})
	*field = event.AttributesOf(m.row)
	return err
}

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

// addMap adds a row's attributes to the batches of their two columns.
func addMap(names, values *batch, attributes event.Attributes) {
	// These are the levels at which the map, an entry and its text are all there. A name cannot be null.
	const nameLevel, valueLevel = 2, 3
	entries := 0
	if attributes != "" {
		_ = jx.DecodeStr(string(attributes)).Obj(func(d *jx.Decoder, name string) error { // It is an object of texts.
			value, err := d.Str()
			names.addElement(name, nameLevel, entries)
			values.addElement(value, valueLevel, entries)
			entries++
			return err
		})
	}
	if entries == 0 {
		names.addNoElements(0)
		values.addNoElements(0)
	}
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

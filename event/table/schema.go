package table

import (
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/tipstream/tipstream/event"
)

func schemaOf[T any](columns event.Columns[T]) (*schema.Schema, error) {
	var nodes schema.FieldList
	for _, column := range columns {
		nodes = append(nodes, nodeOf(column.Name, column.Field(new(T))))
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewSchema(root), nil
}

func nodeOf(name string, field event.Value) schema.Node {
	leaf := func(logical schema.LogicalType, physical parquet.Type) schema.Node {
		return schema.Must(schema.NewPrimitiveNodeLogical(
			name, parquet.Repetitions.Optional, logical, physical, -1, -1))
	}
	switch field.(type) {
	case *event.Int:
		return leaf(schema.NoLogicalType{}, parquet.Types.Int64)
	case *event.Float:
		return leaf(schema.NoLogicalType{}, parquet.Types.Double)
	case *event.Money:
		return leaf(schema.NewDecimalLogicalType(14, 2), parquet.Types.Int64)
	case *event.Bool:
		return leaf(schema.NoLogicalType{}, parquet.Types.Boolean)
	case *event.Time:
		const inUTC = false // Readers then see a wall clock.
		return leaf(schema.NewTimestampLogicalType(inUTC, schema.TimeUnitMicros), parquet.Types.Int64)
	case *event.Flags:
		return listNode(name)
	case *event.Attributes:
		return mapNode(name)
	default:
		return leaf(schema.StringLogicalType{}, parquet.Types.ByteArray)
	}
}

func listNode(name string) schema.Node {
	element := schema.FieldList{nodeOf("element", new(event.Text))}
	list := schema.FieldList{schema.Must(schema.NewGroupNode("list", parquet.Repetitions.Repeated, element, -1))}
	return schema.Must(schema.NewGroupNodeLogical(
		name, parquet.Repetitions.Optional, list, schema.NewListLogicalType(), -1))
}

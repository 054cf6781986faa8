package lake

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// format is the version of what tipstream adds to Delta: its tags and transactions.
// A table has the first until a shard commits. A writer of that format would land the shard's rides again.
const (
	firstFormat = 1
	format      = 2
	formatKey   = "tipstream.format"
)

// wallClock is the Delta feature of timestamps that have no zone.
const wallClock = "timestampNtz"

var partitionColumns = []string{"pickup_year", "pickup_month"}

type schema struct {
	Type   string  `json:"type"`
	Fields []field `json:"fields"`
}

type field struct {
	Name     string          `json:"name"`
	Type     json.RawMessage `json:"type"`
	Nullable bool            `json:"nullable"`
	Metadata map[string]any  `json:"metadata"`
}

func deltaType(value event.Value) string {
	switch value.(type) {
	case *event.Int:
		return `"long"`
	case *event.Float:
		return `"double"`
	case *event.Money:
		return `"decimal(14,2)"`
	case *event.Bool:
		return `"boolean"`
	case *event.Time:
		return `"timestamp_ntz"`
	case *event.Flags:
		return `{"type":"array","elementType":"string","containsNull":true}`
	case *event.Attributes:
		return `{"type":"map","keyType":"string","valueType":"string","valueContainsNull":true}`
	default:
		return `"string"`
	}
}

// typeName returns a Delta type in short, as in "long" or "array<string>".
func typeName(deltaType json.RawMessage) string {
	var name string
	if json.Unmarshal(deltaType, &name) == nil {
		return name
	}
	var nested struct {
		Type        string          `json:"type"`
		ElementType json.RawMessage `json:"elementType"`
		KeyType     json.RawMessage `json:"keyType"`
		ValueType   json.RawMessage `json:"valueType"`
	}
	_ = json.Unmarshal(deltaType, &nested) // One that cannot be read has no name.
	switch nested.Type {
	case "array":
		return "array<" + typeName(nested.ElementType) + ">"
	case "map":
		return "map<" + typeName(nested.KeyType) + "," + typeName(nested.ValueType) + ">"
	}
	return nested.Type
}

// ourFields returns the columns that this release writes.
func ourFields(own ownSet) (fields []field) {
	for _, column := range own.withUsual() {
		kind := json.RawMessage(deltaType(column.Field(new(event.Prediction))))
		fields = append(fields, field{Name: column.Name, Type: kind, Nullable: true, Metadata: map[string]any{}})
	}
	return fields
}

// fields returns the columns that the table has.
func (t *Table) fields() []field {
	if t.metaData == nil {
		return nil
	}
	var columns schema
	_ = json.Unmarshal([]byte(t.metaData.SchemaString), &columns) // checkReadable has parsed it.
	return columns.Fields
}

// property returns one of the table's properties, or "".
func (t *Table) property(key string) string {
	if t.metaData == nil {
		return ""
	}
	return t.metaData.Configuration[key]
}

func (t *Table) newMetaData() metaData {
	meta := metaData{ID: t.id, Name: "rides", PartitionColumns: partitionColumns, CreatedTime: t.now().UnixMilli()}
	meta.Format.Provider, meta.Format.Options = "parquet", map[string]string{}
	kept := fmt.Sprintf("interval %.0f hours", week.Hours())
	meta.Configuration = map[string]string{
		formatKey:        strconv.Itoa(firstFormat),
		logRetentionKey:  kept,
		fileRetentionKey: kept,
	}
	if !event.InNewYork() {
		meta.Configuration[zoneKey] = event.TimeZone().String()
	}
	return meta
}

// isolationKey set to WriteSerializable lets other engines' DELETE and UPDATE pass our blind appends.
const isolationKey = "delta.isolationLevel"

// setDefaults gives a table the properties that other engines need, unless its user has chosen.
func setDefaults(properties map[string]string) {
	if properties[isolationKey] == "" {
		properties[isolationKey] = "writeSerializable" // delta-rs knows only this spelling, and Spark takes any.
	}
	if properties[statsColumnsKey] == "" && properties[indexedCountKey] == "" {
		properties[statsColumnsKey] = strings.Join(skippingColumns, ",")
	}
}

// schemaActions returns what a commit of files with some columns needs first: a new table's
// description, or the columns and properties that an older one lacks.
func (t *Table) schemaActions(own ownSet, sharded bool) (actions []action) {
	var meta metaData
	if t.metaData != nil {
		meta = *t.metaData
	} else {
		meta = t.newMetaData()
		actions = append(actions, action{Protocol: &protocol{3, 7, []string{wallClock}, []string{wallClock}}})
	}
	own |= t.own()
	properties := maps.Clone(meta.Configuration) // The commit may fail.
	if own != t.own() {
		properties[ownKey] = strings.Join(own.names(), ",")
	}
	setDefaults(properties)
	if sharded {
		properties[formatKey] = strconv.Itoa(format)
	}
	fields := t.fields()
	had := len(fields)
	for _, ours := range ourFields(own) {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.Name == ours.Name }) {
			fields = append(fields, ours)
		}
	}
	if len(fields) == had && maps.Equal(properties, meta.Configuration) {
		return actions
	}
	text, _ := json.Marshal(schema{Type: "struct", Fields: fields}) // It has nothing that can fail.
	meta.SchemaString, meta.Configuration = string(text), properties
	return append(actions, action{MetaData: &meta})
}

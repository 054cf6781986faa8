package postgres

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tipstream/tipstream/event"
)

// columnType says how one type of field is stored, and how it gets there.
type columnType struct {
	// name is as format_type gives it.
	name string
	// element and array are the type in which it is sent, and conversion is the SQL that makes the column's of that.
	element, array uint32
	conversion     string
}

var (
	textType    = columnType{"text", pgtype.TextOID, pgtype.TextArrayOID, "%s"}
	wholeType   = columnType{"bigint", pgtype.Int8OID, pgtype.Int8ArrayOID, "%s"}
	realType    = columnType{"double precision", pgtype.Float8OID, pgtype.Float8ArrayOID, "%s"}
	booleanType = columnType{"boolean", pgtype.BoolOID, pgtype.BoolArrayOID, "%s"}
	timeType    = columnType{"timestamp without time zone", pgtype.TimestampOID, pgtype.TimestampArrayOID, "%s"}
	// Money has no precision, so that no amount is too large for it.
	moneyType      = columnType{"numeric", pgtype.Int8OID, pgtype.Int8ArrayOID, "%s * 0.01"}
	flagsType      = columnType{"text[]", pgtype.TextOID, pgtype.TextArrayOID, "string_to_array(%s, ' ')"}
	attributesType = columnType{"jsonb", pgtype.TextOID, pgtype.TextArrayOID, "%s::jsonb"}
)

func typeOf(field event.Value) columnType {
	switch field.(type) {
	case *event.Int:
		return wholeType
	case *event.Float:
		return realType
	case *event.Money:
		return moneyType
	case *event.Bool:
		return booleanType
	case *event.Time:
		return timeType
	case *event.Flags:
		return flagsType
	case *event.Attributes:
		return attributesType
	default:
		return textType
	}
}

type column struct {
	event.Column[event.Prediction]
	stored columnType
}

func (c *column) quoted() string { return pgx.Identifier{c.Name}.Sanitize() }

// columns are those that this release writes. The first is id.
var columns = func() (all []column) {
	for _, c := range event.AllPredictionColumns {
		all = append(all, column{c, typeOf(c.Field(new(event.Prediction)))})
	}
	return all
}()

func isOurs(name string) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.Name == name })
}

// upsertInto returns the statement that writes rides, given one array for each column. That needs no
// staging table, as COPY would. An earlier step of a ride never replaces a later one.
func upsertInto(table string) string {
	var names, values, updates []string
	for i, c := range columns {
		names = append(names, c.quoted())
		values = append(values, fmt.Sprintf(c.stored.conversion, fmt.Sprintf("unnest($%d)", i+1)))
		updates = append(updates, fmt.Sprintf("%s = excluded.%[1]s", c.quoted()))
	}
	return fmt.Sprintf("INSERT INTO %s AS ride (%s) SELECT %s ON CONFLICT (id) DO UPDATE SET %s WHERE %s <= %s",
		table, strings.Join(names, ", "), strings.Join(values, ", "), strings.Join(updates[1:], ", "),
		stepIn("ride"), stepIn("excluded"))
}

// appendArray appends the column of some rides as an array, in PostgreSQL's binary format.
func (c *column) appendArray(b []byte, rides []event.Prediction) []byte {
	const dimensions, hasNulls, firstIndex, null = 1, 1, 1, math.MaxUint32
	for _, word := range [...]uint32{dimensions, hasNulls, c.stored.element, uint32(len(rides)), firstIndex} {
		b = binary.BigEndian.AppendUint32(b, word)
	}
	for i := range rides {
		b = binary.BigEndian.AppendUint32(b, null)
		if field := c.Field(&rides[i]); !field.Null() {
			start := len(b)
			b = appendValue(b, field)
			binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
		}
	}
	return b
}

// epoch is 2000-01-01 in Unix seconds, from which PostgreSQL counts.
const epoch = 946_684_800

func appendValue(b []byte, field event.Value) []byte {
	switch field := field.(type) {
	case *event.Int:
		return binary.BigEndian.AppendUint64(b, uint64(field.Value))
	case *event.Float:
		return binary.BigEndian.AppendUint64(b, math.Float64bits(field.Value))
	case *event.Money:
		return binary.BigEndian.AppendUint64(b, uint64(field.Cents))
	case *event.Time:
		return binary.BigEndian.AppendUint64(b, uint64((field.Seconds()-epoch)*1e6))
	case *event.Bool:
		if field.Value {
			return append(b, 1)
		}
		return append(b, 0)
	case *event.Text:
		return append(b, storable(string(*field))...)
	case *event.Flags:
		return append(b, storable(strings.Join(*field, " "))...)
	case *event.Attributes:
		return append(b, storableAttributes(*field)...)
	default:
		return field.AppendTo(b)
	}
}

const replacement = "\uFFFD"

// storable replaces what PostgreSQL refuses in a text: NUL, and bytes that are not UTF-8.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, replacement), "\x00", replacement)
}

func storableAttributes(attributes event.Attributes) string {
	if !strings.Contains(string(attributes), `\u`) {
		return storable(string(attributes))
	}
	values := map[string]string{}
	for name, value := range attributes.Map() {
		values[storable(name)] = storable(value)
	}
	text, _ := json.Marshal(values) // Texts cannot fail.
	return string(text)
}

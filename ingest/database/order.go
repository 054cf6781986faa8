package database

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event/decode"
)

// Order is a column by which rows are told to be new. A row's value in it is its position: text that is
// the same for equal values, and that the server compares exactly. Only the server puts positions in order.
type Order struct {
	// Column is the name as the server spells it.
	Column string

	index int
	kind  kind
}

// orderOf finds a column by its name, in any letter case if need be.
func orderOf(columns []column, name string) (Order, error) {
	names := namesOf(columns)
	index := slices.Index(names, name)
	if index < 0 {
		index = slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
	}
	if index < 0 {
		return Order{}, fmt.Errorf("it has no column %q for --since, among %s", name, decode.List(names))
	}
	// Texts that a collation takes for equal differ, and a float does not survive being written.
	found := columns[index]
	if !slices.Contains([]kind{exact, date, wallTime, instant, utcText, rowVersion}, found.kind) {
		return Order{}, fmt.Errorf("its column %q is of type %s, but --since needs an integer, a decimal, a date or "+
			"a time that grows as rows are added", found.name, strings.ToLower(found.typeName))
	}
	return Order{Column: found.name, index: index, kind: found.kind}, nil
}

// position returns "" for a null.
func (o *Order) position(value any, cell string) string {
	if t, ok := value.(time.Time); ok && o.kind == instant {
		return t.UTC().Format(time.RFC3339Nano)
	}
	if o.kind == utcText {
		cell = strings.TrimSuffix(cell, "Z")
	}
	if strings.Contains(cell, ".") {
		cell = strings.TrimSuffix(strings.TrimRight(cell, "0"), ".")
	}
	// With a space, SQL Server would read the date by the login's language.
	return strings.Replace(cell, " ", "T", 1)
}

// argument returns a position as a parameter. Times go as text, which a server reads as the column's own type.
// Sent as times, they would have SQL Server convert the column, whose thirds of a millisecond then never match.
func (o *Order) argument(position string) any {
	if data, err := hex.DecodeString(position); err == nil && o.kind == rowVersion {
		return data
	}
	if number, err := strconv.ParseInt(position, 10, 64); err == nil {
		return number
	}
	return position
}

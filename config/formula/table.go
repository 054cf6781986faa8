package formula

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/spelling"
)

// Table is a lookup: rows of text, found by the value of one column. It must not change once it is in a [Scope].
type Table struct {
	key     string
	columns []string
	rows    map[string][]string

	names  []string // of the last row
	places []int    // of those among the columns
}

// NewTable returns an empty table whose rows are found by a column.
func NewTable(key string) *Table { return &Table{key: key, rows: map[string][]string{}} }

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.rows) }

// Add copies a row. In JSON, each may have other names.
func (t *Table) Add(names, cells []string) error {
	if err := t.place(names); err != nil {
		return err
	}
	row := make([]string, len(t.columns))
	for i, cell := range cells[:min(len(cells), len(names))] {
		row[t.places[i]] = strings.Clone(strings.TrimSpace(cell))
	}
	at := findColumn(t.columns, t.key)
	if at < 0 {
		return fmt.Errorf("the key %q is not among its columns %s", t.key, decode.List(t.columns))
	}
	switch key := keyOf(row[at]); {
	case key == "":
		return errors.New("the row has no key")
	case t.rows[key] != nil:
		return fmt.Errorf("the key %s is there twice: a lookup has one row for each", textOf(key).quote())
	default:
		t.rows[key] = row
		return nil
	}
}

func (t *Table) place(names []string) error {
	const mostColumns = 256
	if slices.Equal(names, t.names) {
		return nil
	}
	t.names, t.places = slices.Clone(names), t.places[:0]
	for _, name := range names {
		name = strings.TrimSpace(name)
		if !slices.Contains(t.columns, name) {
			t.columns = append(t.columns, strings.Clone(name))
		}
		if len(t.columns) > mostColumns {
			return fmt.Errorf("it has over %d columns", mostColumns)
		}
		t.places = append(t.places, slices.Index(t.columns, name))
	}
	return nil
}

// Width returns the number of columns.
func (t *Table) Width() int { return len(t.columns) }

// findColumn minds letter case and punctuation only if it must.
func findColumn(columns []string, name string) int {
	if exact := slices.Index(columns, name); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(columns, func(column string) bool { return decode.Fold(column) == decode.Fold(name) })
}

// keyOf gives 123 and 123.0, as data frames write it, one spelling.
func keyOf(key string) string {
	digits, fraction, hasPoint := strings.Cut(key, ".")
	if hasPoint && digits != "" && strings.Trim(fraction, "0") == "" && strings.Trim(digits, "0123456789") == "" {
		return digits
	}
	return key
}

// row returns the parts of garages[medallion], or nil if the node is something else.
func (c *compiler) row(node ast.Node) (table *Table, key ast.Node) {
	switch node := node.(type) {
	case *ast.ChainNode:
		return c.row(node.Node)
	case *ast.MemberNode:
		if name, isName := node.Node.(*ast.IdentifierNode); isName {
			return c.scope.Lookups[name.Value], node.Property
		}
	}
	return nil, nil
}

func (c *compiler) hasRow(table *Table, key ast.Node) term {
	sought := c.as(key, Text)
	return term{func(f frame) value {
		a := sought.evaluate(f)
		if a.kind == failureKind {
			return a
		}
		return truthOf(table.rows[keyOf(a.text)] != nil)
	}, Truth}
}

func (c *compiler) cell(table *Table, key, column ast.Node) term {
	name, isSpelled := column.(*ast.StringNode)
	if !isSpelled {
		return c.failf("a lookup's column must be spelled out")
	}
	at := findColumn(table.columns, name.Value)
	if at < 0 {
		return c.failf("the lookup has no column %q: %s", name.Value, spelling.Hint(name.Value, table.columns))
	}
	return apply1(c.as(key, Text), Any, func(a value) value {
		if row := table.rows[keyOf(a.text)]; at < len(row) {
			return cellOf(row[at])
		}
		return value{}
	})
}

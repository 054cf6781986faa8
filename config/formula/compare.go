package formula

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// operand is one side of a comparison.
type operand struct {
	term
	spelled bool // it is a text in quotes
}

func (c *compiler) operand(node ast.Node) operand {
	return operand{c.compile(node, Any), spellsText(node)}
}

// comparedAs returns the type that two operands are read as, or Any if only their values can tell.
func comparedAs(a, b operand) Type {
	if a.spelled || b.spelled {
		return Text
	}
	for _, typ := range []Type{Number, Truth, Text} {
		if a.typ == typ || b.typ == typ {
			return typ
		}
	}
	return Any
}

func compareNumbers(a, b value) int {
	if bothWhole(a, b) {
		return cmp.Compare(a.whole(), b.whole())
	}
	return cmp.Compare(a.real(), b.real())
}

// equal never fails: what is no number just does not equal one.
func equal(as Type, a, b value) bool {
	if a.blank() || b.blank() {
		return a.blank() && b.blank()
	}
	switch as {
	case Truth:
		return a.asTruth() == b.asTruth()
	case Number, Any:
		read := value.plainNumber
		if as == Number {
			read = value.tryNumber
		}
		x, xIsNumber := read(a)
		y, yIsNumber := read(b)
		if xIsNumber && yIsNumber && !x.absent() && !y.absent() {
			return compareNumbers(x, y) == 0
		}
	}
	return a.String() == b.String()
}

func (c *compiler) equality(node *ast.BinaryNode) term {
	if _, withNil := node.Right.(*ast.NilNode); withNil {
		if table, key := c.row(node.Left); table != nil {
			return not(c.hasRow(table, key))
		}
	}
	left, right := c.operand(node.Left), c.operand(node.Right)
	as := comparedAs(left, right)
	return term{func(f frame) value {
		a, b := left.evaluate(f), right.evaluate(f)
		if a.kind == failureKind || b.kind == failureKind {
			return absentOf(a, b)
		}
		return truthOf(equal(as, a, b))
	}, Truth}
}

func (c *compiler) ordering(node *ast.BinaryNode) term {
	left, right := c.operand(node.Left), c.operand(node.Right)
	// The operator's characters say which of less, equal and greater satisfy it.
	var satisfies [3]bool
	for i, sign := range "<=>" {
		satisfies[i] = strings.ContainsRune(node.Operator, sign)
	}
	compare := compareUntyped
	switch comparedAs(left, right) {
	case Number:
		left.term, right.term = c.convert(left.term, Number), c.convert(right.term, Number)
		compare = compareNumbers
	case Text:
		compare = compareTexts
	}
	return apply2(left.term, right.term, Truth, func(a, b value) value { return truthOf(satisfies[compare(a, b)+1]) })
}

func compareTexts(a, b value) int { return strings.Compare(a.String(), b.String()) }

func compareUntyped(a, b value) int {
	x, xIsNumber := a.tryNumber()
	y, yIsNumber := b.tryNumber()
	if xIsNumber && yIsNumber {
		return compareNumbers(x, y)
	}
	return compareTexts(a, b)
}

// membership compiles "in", of a lookup, a range, a list that is spelled out, or one that a field holds.
func (c *compiler) membership(node *ast.BinaryNode) term {
	switch among := node.Right.(type) {
	case *ast.IdentifierNode:
		if table := c.scope.Lookups[among.Value]; table != nil {
			return c.hasRow(table, node.Left)
		}
	case *ast.BinaryNode:
		if among.Operator == ".." {
			from := &ast.BinaryNode{Operator: ">=", Left: node.Left, Right: among.Left}
			to := &ast.BinaryNode{Operator: "<=", Left: node.Left, Right: among.Right}
			return c.logical(&ast.BinaryNode{Left: from, Right: to}, false)
		}
	case *ast.ArrayNode:
		return c.oneOf(c.operand(node.Left), among.Nodes)
	}
	sought := c.operand(node.Left)
	as := comparedAs(sought, operand{})
	return apply2(sought.term, c.compile(node.Right, Any), Truth, func(a, list value) value {
		elements, fault := elementsOf(list)
		if fault.kind == failureKind {
			return fault
		}
		for _, element := range elements {
			if equal(as, a, element) {
				return truthOf(true)
			}
		}
		return truthOf(false)
	})
}

func (c *compiler) oneOf(sought operand, nodes []ast.Node) term {
	choices, types := make([]operand, len(nodes)), make([]Type, len(nodes))
	for i, node := range nodes {
		choices[i] = c.operand(node)
		types[i] = comparedAs(sought, choices[i])
	}
	return term{func(f frame) value {
		a := sought.evaluate(f)
		for i := range choices {
			b := choices[i].evaluate(f)
			if a.kind == failureKind || b.kind == failureKind {
				return absentOf(a, b)
			}
			if equal(types[i], a, b) {
				return truthOf(true)
			}
		}
		return truthOf(false)
	}, Truth}
}

var textTests = map[string]func(text, part string) bool{
	"contains":   strings.Contains,
	"startsWith": strings.HasPrefix,
	"endsWith":   strings.HasSuffix,
}

func (c *compiler) textTest(text, part ast.Node, test func(text, part string) bool) term {
	return apply2(c.as(text, Text), c.as(part, Text), Truth, func(a, b value) value {
		return truthOf(test(a.text, b.text))
	})
}

// match takes no pattern from a record, which could make one of any cost.
func (c *compiler) match(node *ast.BinaryNode) term {
	spelled, isSpelled := node.Right.(*ast.StringNode)
	if !isSpelled {
		return c.failf("the pattern after matches must be a text in quotes")
	}
	pattern, err := regexp.Compile(spelled.Value)
	if err != nil {
		return c.failf("%w", err)
	}
	return apply1(c.as(node.Left, Text), Truth, func(a value) value {
		if len(a.text) > maxBuiltBytes {
			return failure("matches takes no text of over %d bytes", maxBuiltBytes)
		}
		return truthOf(pattern.MatchString(a.text))
	})
}

package formula

import (
	"fmt"

	"github.com/expr-lang/expr/ast"
)

// frame is what one evaluation can see.
type frame struct {
	inputs []string
	loop   *loop // nil outside a predicate
}

// term is a part of an expression, compiled.
type term struct {
	evaluate func(frame) value
	typ      Type
}

func constant(v value, typ Type) term { return term{func(frame) value { return v }, typ} }

// compiler keeps its first error, and from then on makes terms that are never evaluated.
type compiler struct {
	scope       Scope
	inputs      []string
	terms       int
	inPredicate bool
	err         error
}

func (c *compiler) failf(format string, args ...any) term {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return constant(value{}, Any)
}

// compile is told how the node's value will be used, which matters only to a + within it.
func (c *compiler) compile(node ast.Node, use Type) term {
	// The parser shares nodes, as in a ?: b, so a short text can be a tree of any size.
	if c.terms++; c.terms > maxTerms {
		return c.failf("the expression has over %d parts: put long lists in a lookup", maxTerms)
	}
	compiled := c.compileNode(node, use)
	if c.inPredicate {
		return metered(compiled)
	}
	return compiled
}

func (c *compiler) compileNode(node ast.Node, use Type) term {
	if name, isName := c.path(node); isName {
		return c.input(name)
	}
	switch node := node.(type) {
	case *ast.NilNode:
		return constant(value{}, Any)
	case *ast.StringNode:
		return constant(textOf(node.Value), Text)
	case *ast.IntegerNode:
		return constant(wholeOf(int64(node.Value)), Number)
	case *ast.FloatNode:
		return constant(realOf(node.Value), Number)
	case *ast.BoolNode:
		return constant(truthOf(node.Value), Truth)
	case *ast.ArrayNode:
		return c.list(node)
	case *ast.IdentifierNode:
		return c.failf("%s is no value by itself: write %[1]s[KEY]", node.Value)
	case *ast.ChainNode: // Every member of a null is null, with ?. or without.
		return c.compile(node.Node, use)
	case *ast.MemberNode:
		return c.member(node)
	case *ast.SliceNode:
		return c.slice(node)
	case *ast.UnaryNode:
		return c.unary(node)
	case *ast.BinaryNode:
		return c.binary(node, use)
	case *ast.ConditionalNode:
		return c.conditional(node, use)
	case *ast.BuiltinNode:
		return c.call(node.Name, node.Arguments)
	case *ast.CallNode:
		if callee, isFunction := node.Callee.(*ast.IdentifierNode); isFunction {
			return c.call(callee.Value, node.Arguments)
		}
		return c.failf("values have no methods")
	case *ast.PointerNode:
		if !c.inPredicate || node.Name != "" {
			return c.failf("#%s is not available here", node.Name)
		}
		return term{func(f frame) value { return f.loop.element }, Any}
	case *ast.MapNode:
		return c.failf(`a map must be looked into at once, as in {"visa": "CRD"}[method]`)
	case *ast.VariableDeclaratorNode:
		return c.failf("let is not available")
	}
	return c.failf("this kind of expression is not available")
}

// as compiles a node whose value is read as a type.
func (c *compiler) as(node ast.Node, typ Type) term {
	return c.convert(c.compile(node, typ), typ)
}

func (c *compiler) convert(t term, typ Type) term {
	evaluate := t.evaluate
	switch {
	case typ == Text:
		return term{func(f frame) value { return evaluate(f).asText() }, typ}
	case typ == Number && t.typ == Time:
		return c.failf("a time is not a number: use a column such as duration_seconds or pickup_hour")
	case typ == Number && t.typ == Truth:
		return c.failf("true or false is not a number: write CONDITION ? 1 : 0")
	case typ == Number:
		return term{func(f frame) value { return evaluate(f).asNumber() }, typ}
	case typ == Truth:
		return term{func(f frame) value { return evaluate(f).asTruth() }, typ}
	}
	return t
}

// apply1 makes a term that is absent if its operand is.
func apply1(operand term, typ Type, operate func(value) value) term {
	return term{func(f frame) value {
		a := operand.evaluate(f)
		if a.absent() {
			return a
		}
		return operate(a)
	}, typ}
}

// apply2 makes a term that is absent if either operand is.
func apply2(left, right term, typ Type, operate func(a, b value) value) term {
	return term{func(f frame) value {
		a, b := left.evaluate(f), right.evaluate(f)
		if a.absent() || b.absent() {
			return absentOf(a, b)
		}
		return operate(a, b)
	}, typ}
}

func (c *compiler) unary(node *ast.UnaryNode) term {
	switch node.Operator {
	case "-":
		return apply1(c.as(node.Node, Number), Number, negate)
	case "+":
		return c.as(node.Node, Number)
	}
	return not(c.as(node.Node, Truth))
}

func (c *compiler) binary(node *ast.BinaryNode, use Type) term {
	if operate := arithmetic[node.Operator]; operate != nil {
		return apply2(c.as(node.Left, Number), c.as(node.Right, Number), Number, operate)
	}
	if test := textTests[node.Operator]; test != nil {
		return c.textTest(node.Left, node.Right, test)
	}
	switch node.Operator {
	case "+":
		return c.plus(node, use)
	case "??":
		return c.coalesce(node, use)
	case "&&", "and":
		return c.logical(node, false)
	case "||", "or":
		return c.logical(node, true)
	case "==":
		return c.equality(node)
	case "!=":
		return not(c.equality(node))
	case "<", "<=", ">", ">=":
		return c.ordering(node)
	case "in":
		return c.membership(node)
	case "matches":
		return c.match(node)
	case "..":
		return c.failf("a range can only be tested, as in hour in 7..9")
	}
	return c.failf("the operator %s is not available", node.Operator)
}

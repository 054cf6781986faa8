package formula

import "github.com/expr-lang/expr/ast"

func not(operand term) term {
	return apply1(operand, Truth, func(a value) value { return truthOf(!a.holds()) })
}

// logical compiles "or", which one true operand decides, or "and", which one false does. A null decides nothing.
func (c *compiler) logical(node *ast.BinaryNode, decisive bool) term {
	left, right := c.as(node.Left, Truth), c.as(node.Right, Truth)
	decided := truthOf(decisive)
	return term{func(f frame) value {
		a := left.evaluate(f)
		if a == decided || a.kind == failureKind {
			return a
		}
		b := right.evaluate(f)
		if b == decided {
			return b
		}
		return absentOf(a, b)
	}, Truth}
}

// conditional takes a null condition for false, as SQL does.
func (c *compiler) conditional(node *ast.ConditionalNode, use Type) term {
	condition := c.as(node.Cond, Truth)
	then, otherwise := c.compile(node.Exp1, use), c.compile(node.Exp2, use)
	return term{func(f frame) value {
		switch truth := condition.evaluate(f); {
		case truth.kind == failureKind:
			return truth
		case truth.holds():
			return then.evaluate(f)
		}
		return otherwise.evaluate(f)
	}, eitherType(then, otherwise)}
}

func (c *compiler) coalesce(node *ast.BinaryNode, use Type) term {
	left, right := c.compile(node.Left, use), c.compile(node.Right, use)
	return term{func(f frame) value {
		if a := left.evaluate(f); !a.blank() {
			return a
		}
		return right.evaluate(f)
	}, eitherType(left, right)}
}

// eitherType lets a default speak for its field: (tolls ?? 0) is a number.
func eitherType(a, b term) Type {
	switch {
	case a.typ == Any:
		return b.typ
	case b.typ == Any || b.typ == a.typ:
		return a.typ
	}
	return Any
}

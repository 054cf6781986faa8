package formula

import (
	"math"

	"github.com/expr-lang/expr/ast"
)

// arithmetic has the operators that only numbers have. Whole numbers stay exact, and dividing by zero gives null.
var arithmetic = map[string]func(a, b value) value{
	"-":  subtract,
	"*":  multiply,
	"/":  divide,
	"%":  remainder,
	"**": power,
	"^":  power,
}

func bothWhole(a, b value) bool { return a.kind == wholeKind && b.kind == wholeKind }

// exactly returns a whole result, unless its estimate shows that it has wrapped around.
func exactly(result int64, estimate float64) value {
	if math.Abs(estimate-float64(result)) > 1<<32 {
		return failure("the result is too large for a whole number")
	}
	return wholeOf(result)
}

func add(a, b value) value {
	if bothWhole(a, b) {
		return exactly(a.whole()+b.whole(), a.real()+b.real())
	}
	return realOf(a.real() + b.real())
}

func subtract(a, b value) value {
	if bothWhole(a, b) {
		return exactly(a.whole()-b.whole(), a.real()-b.real())
	}
	return realOf(a.real() - b.real())
}

func negate(a value) value { return subtract(wholeOf(0), a) }

func multiply(a, b value) value {
	if bothWhole(a, b) {
		return exactly(a.whole()*b.whole(), a.real()*b.real())
	}
	return realOf(a.real() * b.real())
}

func divide(a, b value) value {
	switch {
	case b.real() == 0:
		return value{}
	case bothWhole(a, b) && a.whole()%b.whole() == 0:
		return exactly(a.whole()/b.whole(), a.real()/b.real())
	}
	return realOf(a.real() / b.real())
}

func remainder(a, b value) value {
	switch {
	case b.real() == 0:
		return value{}
	case bothWhole(a, b):
		return wholeOf(a.whole() % b.whole())
	}
	return realOf(math.Mod(a.real(), b.real()))
}

func power(a, b value) value { return realOf(math.Pow(a.real(), b.real())) }

// rounding returns a function that makes a number whole.
func rounding(direction func(float64) float64) func(value) value {
	return func(a value) value {
		switch {
		case a.kind == wholeKind:
			return a
		case math.Abs(a.real()) >= 1<<63:
			return realOf(a.real())
		}
		return wholeOf(int64(direction(a.real())))
	}
}

func round(a value) value { return rounding(math.Round)(a) }

func truncate(a value) value { return rounding(math.Trunc)(a) }

// plus adds numbers or joins texts. The first of these that says which, decides: a text that is spelled out,
// a use as a number, an operand's type, a use as text, and at last the values.
func (c *compiler) plus(node *ast.BinaryNode, use Type) term {
	if spellsText(node) {
		// A sum on the right must have been in brackets, so it is not one more part of the text.
		return apply2(c.as(node.Left, Text), c.compile(node.Right, Any), Text, concatenate)
	}
	left, right := c.compile(node.Left, use), c.compile(node.Right, use)
	either := func(typ Type) bool { return left.typ == typ || right.typ == typ }
	switch numeric := use == Number || use == Whole; {
	case !numeric && (either(Text) || use == Text && !either(Number)):
		return apply2(left, right, Text, concatenate)
	case numeric || either(Number):
		return apply2(c.convert(left, Number), c.convert(right, Number), Number, add)
	}
	return apply2(left, right, Any, addOrConcatenate)
}

func spellsText(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.StringNode:
		return true
	case *ast.BuiltinNode:
		return node.Name == "string"
	case *ast.BinaryNode:
		return node.Operator == "+" && (spellsText(node.Left) || spellsText(node.Right))
	}
	return false
}

func concatenate(a, b value) value {
	if len(a.text)+len(b.text) > maxBuiltBytes {
		return tooLong()
	}
	return textOf(a.String() + b.String())
}

func addOrConcatenate(a, b value) value {
	x, xIsNumber := a.plainNumber()
	y, yIsNumber := b.plainNumber()
	if xIsNumber && yIsNumber {
		return add(x, y)
	}
	return concatenate(a, b)
}

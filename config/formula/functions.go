package formula

import (
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/tipstream/tipstream/internal/spelling"
)

// function is null if any of its arguments is.
type function struct {
	takes    []Type
	optional int // how many of the last may be left out, and are then null
	result   Type
	call     func(a, b, c value) value
}

func of1(takes, result Type, call func(value) value) function {
	return function{takes: []Type{takes}, result: result, call: func(a, _, _ value) value { return call(a) }}
}

func ofText(change func(string) string) function {
	return of1(Text, Text, func(a value) value { return textOf(change(a.text)) })
}

func ofTexts(result Type, call func(a, b string) value) function {
	return function{takes: []Type{Text, Text}, result: result, call: func(a, b, _ value) value {
		return call(a.text, b.text)
	}}
}

// functions, [gatherings] and the three in [compiler.call] are all that an expression can call.
var functions = map[string]function{
	"abs":   of1(Number, Number, absolute),
	"ceil":  of1(Number, Number, rounding(math.Ceil)),
	"floor": of1(Number, Number, rounding(math.Floor)),
	"round": of1(Number, Number, round),
	"int":   of1(Number, Number, integer),
	"float": of1(Number, Number, func(a value) value { return a }),

	"string":     of1(Any, Text, value.asText),
	"lower":      ofText(strings.ToLower),
	"upper":      ofText(strings.ToUpper),
	"trimPrefix": ofTexts(Text, func(a, b string) value { return textOf(strings.TrimPrefix(a, b)) }),
	"trimSuffix": ofTexts(Text, func(a, b string) value { return textOf(strings.TrimSuffix(a, b)) }),
	"hasPrefix":  ofTexts(Truth, func(a, b string) value { return truthOf(strings.HasPrefix(a, b)) }),
	"hasSuffix":  ofTexts(Truth, func(a, b string) value { return truthOf(strings.HasSuffix(a, b)) }),
	"indexOf":    ofTexts(Number, indexOf),
	"split":      ofTexts(Any, split),
	"trim":       {takes: []Type{Text, Text}, optional: 1, result: Text, call: trim},
	"replace":    {takes: []Type{Text, Text, Text}, result: Text, call: replace},

	"len":      of1(Text, Number, length),
	"first":    of1(Any, Any, func(list value) value { return elementAt(list, wholeOf(0)) }),
	"last":     of1(Any, Any, func(list value) value { return elementAt(list, wholeOf(-1)) }),
	"join":     {takes: []Type{Any, Text}, optional: 1, result: Text, call: join},
	"fromJSON": of1(Any, Any, func(a value) value { return a }), // JSON is kept as text anyway.
}

func (c *compiler) call(name string, arguments []ast.Node) term {
	if g, gathers := gatherings[name]; gathers {
		return c.gathering(name, g, arguments)
	}
	switch name {
	case "min":
		return c.extreme(name, -1, arguments)
	case "max":
		return c.extreme(name, +1, arguments)
	case "date":
		return c.date(arguments)
	}
	fn, known := functions[name]
	if !known {
		return c.failf("there is no function %s: %s", name, spelling.Hint(name, Functions()))
	}
	if len(arguments) > len(fn.takes) || len(arguments) < len(fn.takes)-fn.optional {
		return c.failf("%s takes %d arguments, not %d", name, len(fn.takes), len(arguments))
	}
	terms := make([]term, len(arguments))
	for i, argument := range arguments {
		terms[i] = c.as(argument, fn.takes[i])
	}
	return applyAll(terms, fn.result, fn.call)
}

// Functions lists all that an expression can call.
func Functions() []string {
	names := slices.AppendSeq([]string{"min", "max", "date"}, maps.Keys(functions))
	return slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(gatherings))))
}

// applyAll makes a term that is absent if any of its up to three operands is.
func applyAll(operands []term, typ Type, call func(a, b, c value) value) term {
	return term{func(f frame) value {
		var values [3]value
		for i := range operands {
			values[i] = operands[i].evaluate(f)
			if values[i].absent() {
				return values[i]
			}
		}
		return call(values[0], values[1], values[2])
	}, typ}
}

func (c *compiler) extreme(name string, sign int, arguments []ast.Node) term {
	if len(arguments) < 2 {
		return c.failf("%s takes two or more numbers", name)
	}
	best := c.as(arguments[0], Number)
	for _, argument := range arguments[1:] {
		best = apply2(best, c.as(argument, Number), Number, func(a, b value) value {
			if compareNumbers(b, a) == sign {
				return b
			}
			return a
		})
	}
	return best
}

// slice compiles text[from:to], which counts characters, and from the end if a place is negative.
func (c *compiler) slice(node *ast.SliceNode) term {
	operands := []term{c.as(node.Node, Text), constant(wholeOf(0), Number), constant(wholeOf(math.MaxInt32), Number)}
	for i, place := range []ast.Node{node.From, node.To} {
		if place != nil {
			operands[i+1] = c.as(place, Number)
		}
	}
	return applyAll(operands, Text, func(text, from, to value) value {
		start := offsetOf(text.text, from.real())
		return textOf(text.text[start:max(start, offsetOf(text.text, to.real()))])
	})
}

func offsetOf(text string, place float64) int {
	if place < 0 {
		place += float64(utf8.RuneCountInString(text))
	}
	for offset := range text {
		if place--; place < 0 {
			return offset
		}
	}
	return len(text)
}

func absolute(a value) value {
	if a.real() < 0 {
		return negate(a)
	}
	return a
}

func integer(a value) value {
	if whole := truncate(a); whole.kind == wholeKind {
		return whole
	}
	return failure("%s is too large for a whole number", a.quote())
}

func indexOf(text, part string) value {
	at := strings.Index(text, part)
	if at > 0 {
		at = utf8.RuneCountInString(text[:at])
	}
	return wholeOf(int64(at))
}

func trim(text, characters, _ value) value {
	const most = 256 // Each is compared with each of the text's.
	switch {
	case characters.absent():
		return textOf(strings.TrimSpace(text.text))
	case len(characters.text) > most:
		return failure("trim takes at most %d bytes of characters", most)
	}
	return textOf(strings.Trim(text.text, characters.text))
}

func replace(text, old, replacement value) value {
	growth := strings.Count(text.text, old.text) * (len(replacement.text) - len(old.text))
	if len(text.text)+growth > maxBuiltBytes {
		return tooLong()
	}
	return textOf(strings.ReplaceAll(text.text, old.text, replacement.text))
}

func split(text, separator string) value {
	if len(text) > maxBuiltBytes {
		return tooLong()
	}
	parts := make([]value, 0, 8)
	for part := range strings.SplitSeq(text, separator) {
		parts = append(parts, textOf(part))
	}
	return listOf(parts)
}

func join(list, separator, _ value) value {
	elements, fault := elementsOf(list)
	if fault.kind == failureKind {
		return fault
	}
	if len(list.text)+len(elements)*len(separator.text) > maxBuiltBytes {
		return tooLong()
	}
	parts := make([]string, len(elements))
	for i, element := range elements {
		parts[i] = element.text
	}
	return textOf(strings.Join(parts, separator.text))
}

// length counts a list's elements, or else a text's characters.
func length(a value) value {
	if !strings.HasPrefix(a.text, "[") || !strings.HasSuffix(a.text, "]") {
		return wholeOf(int64(utf8.RuneCountInString(a.text)))
	}
	elements, fault := elementsOf(a)
	if fault.kind == failureKind {
		return fault
	}
	return wholeOf(int64(len(elements)))
}

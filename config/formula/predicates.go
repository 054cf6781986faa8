package formula

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// loop is one pass of a predicate over a list.
type loop struct {
	element value
	work    int
}

// metered counts a term's work. A record chooses both the length of a list and the size of what the
// predicate reads for each element, so their product needs a limit of its own.
func metered(t term) term {
	return term{func(f frame) value {
		if f.loop.work > maxLoopWork {
			return failure("going through the list takes too much work")
		}
		result := t.evaluate(f)
		f.loop.work += 1 + len(result.text)
		return result
	}, t.typ}
}

// gathering is a function that applies a predicate to each element of a list.
type gathering struct {
	each, result Type
	gather       func(elements, results []value) value
}

var gatherings = map[string]gathering{
	"any":    {Truth, Truth, func(e, r []value) value { return truthOf(len(chosen(e, r)) > 0) }},
	"all":    {Truth, Truth, func(e, r []value) value { return truthOf(len(chosen(e, r)) == len(r)) }},
	"none":   {Truth, Truth, func(e, r []value) value { return truthOf(len(chosen(e, r)) == 0) }},
	"count":  {Truth, Number, func(e, r []value) value { return wholeOf(int64(len(chosen(e, r)))) }},
	"filter": {Truth, Any, func(e, r []value) value { return listOf(chosen(e, r)) }},
	"find":   {Truth, Any, firstChosen},
	"map":    {Any, Any, func(_, r []value) value { return listOf(r) }},
	"sum":    {Number, Number, sum},
}

func chosen(elements, results []value) (kept []value) {
	for i, result := range results {
		if result.holds() {
			kept = append(kept, elements[i])
		}
	}
	return kept
}

func firstChosen(elements, results []value) value {
	if at := slices.IndexFunc(results, value.holds); at >= 0 {
		return elements[at]
	}
	return value{}
}

// sum passes over nulls, as SQL's does.
func sum(_, results []value) value {
	total := wholeOf(0)
	for _, result := range results {
		if !result.absent() && !total.absent() {
			total = add(total, result)
		}
	}
	return total
}

func (c *compiler) gathering(name string, g gathering, arguments []ast.Node) term {
	switch {
	case c.inPredicate:
		return c.failf("%s cannot be used within a predicate", name)
	case len(arguments) == 0:
		return c.failf("%s needs a list", name)
	}
	list := c.compile(arguments[0], Any)
	var body ast.Node = &ast.PointerNode{}
	if predicate, has := arguments[len(arguments)-1].(*ast.PredicateNode); has {
		body = predicate.Node
	}
	c.inPredicate = true
	each := c.as(body, g.each)
	c.inPredicate = false

	return term{func(f frame) value {
		whole := list.evaluate(f)
		if whole.absent() {
			return whole
		}
		elements, fault := elementsOf(whole)
		if fault.kind == failureKind {
			return fault
		}
		f.loop = &loop{}
		results := make([]value, len(elements))
		for i, element := range elements {
			f.loop.element = element
			results[i] = each.evaluate(f)
			if results[i].kind == failureKind {
				return results[i]
			}
		}
		return g.gather(elements, results)
	}, g.result}
}

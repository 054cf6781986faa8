package formula

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// everything is the language's name for the whole record, whose members may have any name.
const everything = "$env"

// path returns the field that a node names, if it is no more than a name: fare, cab.id or $env["Trip Miles"].
func (c *compiler) path(node ast.Node) (name string, isName bool) {
	switch node := node.(type) {
	case *ast.IdentifierNode:
		return node.Value, node.Value != everything && c.scope.Lookups[node.Value] == nil
	case *ast.ChainNode:
		return c.path(node.Node)
	case *ast.MemberNode:
		inner, isSpelled := node.Property.(*ast.StringNode)
		if !isSpelled {
			return "", false
		}
		if whole, ok := node.Node.(*ast.IdentifierNode); ok && whole.Value == everything {
			return inner.Value, true
		}
		if outer, ok := c.path(node.Node); ok {
			return outer + "." + inner.Value, true
		}
	}
	return "", false
}

func (c *compiler) input(name string) term {
	typ := Any
	if c.scope.TypeOf != nil {
		var err error
		if typ, err = c.scope.TypeOf(name); err != nil {
			return c.failf("%w", err)
		}
	}
	at := slices.Index(c.inputs, name)
	if at < 0 {
		at = len(c.inputs)
		c.inputs = append(c.inputs, name)
	}
	return term{func(f frame) value { return cellOf(f.inputs[at]) }, typ}
}

// member compiles a look into a lookup's row, a map that is spelled out, or JSON.
func (c *compiler) member(node *ast.MemberNode) term {
	if table, key := c.row(node.Node); table != nil {
		return c.cell(table, key, node.Property)
	}
	if table, _ := c.row(node); table != nil {
		return c.failf("name one of the lookup's columns, as in lookup[key].%s", table.columns[len(table.columns)-1])
	}
	switch outer := node.Node.(type) {
	case *ast.MapNode:
		return c.choice(outer, node.Property)
	case *ast.IdentifierNode:
		if outer.Value == everything {
			return c.failf("the name in %s[...] must be a text in quotes", everything)
		}
	}
	return apply2(c.compile(node.Node, Any), c.compile(node.Property, Any), Any, memberOf)
}

// choice compiles {"visa": "CRD", "cash": "CSH"}[method].
func (c *compiler) choice(choices *ast.MapNode, key ast.Node) term {
	byKey := map[string]term{}
	for _, node := range choices.Pairs {
		pair := node.(*ast.PairNode)
		spelled, isSpelled := pair.Key.(*ast.StringNode)
		if !isSpelled {
			return c.failf("a map's keys must be spelled out")
		}
		byKey[keyOf(spelled.Value)] = c.compile(pair.Value, Any)
	}
	sought := c.as(key, Text)
	return term{func(f frame) value {
		a := sought.evaluate(f)
		if a.absent() {
			return a
		}
		if chosen, found := byKey[keyOf(a.text)]; found {
			return chosen.evaluate(f)
		}
		return value{}
	}, Any}
}

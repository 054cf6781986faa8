// Package formula compiles the expressions of a pipeline file.
//
// The language is expr-lang's, and so is the parser. Its tree is compiled into closures here, and not for its
// virtual machine, because a record's values have no types, and any of them may be null: each operator must
// read its operands as its use demands, and pass a null on. It also makes the guarantee simple. An expression can do
// only what this package spells out, which is to compute with its inputs and the lookups, within the limits below.
package formula

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/tipstream/tipstream/event/decode"
)

// Limits on an expression, and on one evaluation of it.
const (
	maxSourceBytes = 8 << 10
	maxTerms       = 1000
	maxBuiltBytes  = 64 << 10 // of a text or a list that it makes
	maxElements    = 10_000   // of a list that it reads
	maxLoopWork    = 1 << 20  // terms that one pass over a list evaluates, and the bytes that they give
)

// Type is what is known of a value before there is a record.
type Type uint8

// The types.
const (
	Any Type = iota // its use decides
	Text
	Number
	Truth
	Time  // text that has no place in arithmetic
	Whole // only for a result: a number, which is rounded
)

// Scope says what an expression may name, and what it is for.
type Scope struct {
	Lookups map[string]*Table
	// TypeOf returns the type of an input, or why there is no such input. If it is nil, any name is one.
	TypeOf func(name string) (Type, error)
	// Result decides whether a + b adds or joins, where nothing in the expression does.
	Result Type
}

// Compile checks an expression. The formula's Source is left to the caller, who knows its place.
func (s Scope) Compile(source string) (decode.Formula, error) {
	if len(source) > maxSourceBytes {
		return decode.Formula{}, fmt.Errorf("the expression is over the limit of %d bytes", maxSourceBytes)
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return decode.Formula{}, syntaxError(err)
	}
	c := &compiler{scope: s}
	root := c.compile(tree.Node, s.Result)
	if c.err != nil {
		return decode.Formula{}, c.err
	}
	formula := decode.Formula{Inputs: c.inputs}
	if _, isName := c.path(tree.Node); !isName {
		formula.Evaluate = func(inputs []string) (string, error) {
			return s.Result.spell(root.evaluate(frame{inputs: inputs}))
		}
	}
	return formula, nil
}

func (t Type) spell(result value) (string, error) {
	switch {
	case result.kind == failureKind:
		return "", errors.New(result.text)
	case result.kind == realKind && t == Whole:
		return round(result).String(), nil
	}
	text := result.String()
	// In a file with decimal commas, 1.234 would be read as a thousand times more.
	if result.kind == realKind && t == Number && len(text) > 4 && text[len(text)-4] == '.' {
		text += "0"
	}
	return text, nil
}

func syntaxError(err error) error {
	syntax, ok := errors.AsType[*file.Error](err)
	if !ok {
		return err
	}
	if strings.Contains(syntax.Message, "unexpected token EOF") {
		return errors.New("the expression ends too soon")
	}
	var hint string
	if strings.Contains(syntax.Message, "unexpected token Identifier") {
		hint = `; a name with spaces is written $env["Trip Miles"]`
	}
	return fmt.Errorf("%s, at character %d%s", syntax.Message, syntax.From+1, hint)
}

// Canonical returns an expression without what does not count: its spacing, comments and kind of quotes.
func Canonical(source string) string {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return source
	}
	var words []string
	for _, token := range tokens {
		switch token.Kind {
		case lexer.EOF:
		case lexer.String:
			words = append(words, strconv.Quote(token.Value))
		default:
			words = append(words, token.Value)
		}
	}
	return strings.Join(words, " ")
}

// Name returns the expression that reads a field, whatever is in its name.
func Name(field string) string {
	if len(field) <= maxSourceBytes {
		if tree, err := parser.Parse(field); err == nil {
			if path, isName := new(compiler).path(tree.Node); isName && path == field {
				return field
			}
		}
	}
	return Quoted(field)
}

// Quoted is [Name] in the spelling that always means a field, even if a lookup has the same name.
func Quoted(field string) string { return everything + "[" + strconv.Quote(field) + "]" }

// IsIdentifier reports whether a name can stand in an expression as one word.
func IsIdentifier(name string) bool { return Name(name) == name && !strings.Contains(name, ".") }

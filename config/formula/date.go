package formula

import (
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
)

// date compiles date(text, layout). The time has a zone only if the layout has, so that `times` still applies.
func (c *compiler) date(arguments []ast.Node) term {
	const usage = `date takes a text and a layout in quotes, which shows how 2006-01-02 15:04:05 would be written, ` +
		`as in date(started, "02.01.2006 15h04")`
	if len(arguments) != 2 {
		return c.failf(usage)
	}
	layout, isSpelled := arguments[1].(*ast.StringNode)
	switch {
	case !isSpelled || !strings.Contains(layout.Value, "06"):
		return c.failf(usage)
	case strings.Contains(layout.Value, "MST"):
		return c.failf("a zone's abbreviation does not tell its offset: cut it off the text, or use -0700 in the layout")
	}
	written := time.DateTime
	if strings.Contains(layout.Value, "-07") || strings.Contains(layout.Value, "Z07") {
		written = time.RFC3339
	}
	return apply1(c.as(arguments[0], Text), Time, func(text value) value {
		parsed, err := time.ParseInLocation(layout.Value, text.text, time.UTC)
		if err != nil {
			return failure("%s is not a time like %q", text.quote(), layout.Value)
		}
		return textOf(parsed.Format(written))
	})
}

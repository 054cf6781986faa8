package config

import (
	"go.yaml.in/yaml/v4"

	"github.com/tipstream/tipstream/stream/sink/target"
)

// readSinks takes one address for a list of one. A mistake has its line, and never the address, for its password.
func (l *loader) readSinks(s setting) {
	if isNull(s.value) {
		return
	}
	nodes := []*yaml.Node{s.value}
	if s.value.Kind == yaml.SequenceNode {
		nodes = s.value.Content
	}
	for _, node := range nodes {
		s.line = node.Line
		node = resolve(node)
		if node.Kind != yaml.ScalarNode {
			l.failf(s, "expected a list of addresses, such as - kafka:predictions, with no space after the colon")
		} else if err := target.CheckSyntax(node.Value); err != nil {
			l.failf(s, "%v", err)
		} else {
			l.file.Sinks = append(l.file.Sinks, node.Value)
		}
	}
}

package inspect

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// withoutAliases copies a tree, so that adding to one section leaves the others as they are.
func withoutAliases(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	copied := *node
	copied.Anchor, copied.Content = "", nil
	for _, child := range node.Content {
		copied.Content = append(copied.Content, withoutAliases(child))
	}
	return &copied
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// valueOf returns the value of a key, which it adds if need be.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if at := indexOf(mapping, key); at >= 0 {
		return mapping.Content[at+1]
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, scalar(key), value)
	mapping.Style = 0 // A comment needs a line of its own.
	return value
}

func within(mapping *yaml.Node, key string) *yaml.Node {
	value := valueOf(mapping, key)
	if value.Kind != yaml.MappingNode {
		*value = yaml.Node{Kind: yaml.MappingNode}
	}
	return value
}

// setText does nothing if the text is empty.
func setText(mapping *yaml.Node, key, text, comment string) {
	if text == "" {
		return
	}
	value := valueOf(mapping, key)
	if value.Value != text {
		*value = *scalar(text)
	}
	if comment != "" {
		value.LineComment = comment
	}
}

// setList does nothing if the list is empty.
func setList(mapping *yaml.Node, key string, texts []string, comment string) {
	if len(texts) == 0 {
		return
	}
	list := valueOf(mapping, key)
	*list = yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, LineComment: comment}
	for _, text := range texts {
		list.Content = append(list.Content, scalar(text))
	}
}

func remove(mapping *yaml.Node, key string) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	}
}

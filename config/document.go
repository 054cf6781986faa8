package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/tipstream/tipstream/internal/spelling"
	"github.com/tipstream/tipstream/state/storage"
)

// document reads YAML by hand, so that every mistake has its line and field. A method that meets one notes it,
// and returns what the setting would be if it were not there.
type document struct {
	path     string
	mistakes []mistake
}

// setting is a key of the file, with its value. The zero value is one that the file does not have.
type setting struct {
	key   string
	field string // with the keys above it, as trips.fields.medallion
	line  int
	value *yaml.Node
}

type mistake struct {
	line    int
	message string
}

func (m mistake) Error() string { return m.message }

func (d *document) failf(s setting, format string, args ...any) {
	place := fmt.Sprintf("%s:%d: ", d.path, s.line)
	if s.field != "" {
		place += s.field + ": "
	}
	d.mistakes = append(d.mistakes, mistake{s.line, place + fmt.Sprintf(format, args...)})
}

func (d *document) parse(text []byte) (root setting) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.failSyntax(text, err)
			return setting{}
		case len(node.Content) == 0 || isNull(node.Content[0]):
		case root.value != nil:
			d.failf(setting{line: node.Line}, "a second YAML document begins here: a pipeline file is one")
			return root
		default:
			root = setting{line: node.Content[0].Line, value: node.Content[0]}
		}
	}
}

func (d *document) failSyntax(text []byte, err error) {
	line, message := 1, err.Error()
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		line, message = max(syntax.Mark.Line, 1), syntax.Message
	}
	var hint string
	if lines := strings.Split(string(text), "\n"); line <= len(lines) && strings.ContainsAny(lines[line-1], `?[{"`) {
		hint = "; put an expression with ?, :, brackets or quotes between single quotes"
	}
	d.failf(setting{line: line}, "not YAML: %s%s", message, hint)
}

func isNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// entries returns the settings within one, in the file's order.
func (d *document) entries(s setting) (within []setting) {
	if isNull(s.value) {
		return nil
	}
	if s.value.Kind != yaml.MappingNode {
		d.failf(s, "expected lines of key: value here")
		return nil
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(s.value.Content, 2) {
		key := resolve(pair[0]).Value
		entry := setting{key: key, field: shown(key), line: pair[0].Line, value: resolve(pair[1])}
		if s.field != "" {
			entry.field = s.field + "." + entry.field
		}
		if first, repeated := lines[key]; repeated {
			d.failf(entry, "it is already set on line %d", first)
			continue
		}
		lines[key] = entry.line
		within = append(within, entry)
	}
	return within
}

// shown quotes a key that would be hard to make out in a message.
func shown(key string) string {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }) {
		return strconv.Quote(key)
	}
	return key
}

// known returns settings by key, and refuses any other key than those given.
func (d *document) known(settings []setting, keys ...string) map[string]setting {
	byKey := map[string]setting{}
	for _, s := range settings {
		if slices.Contains(keys, s.key) {
			byKey[s.key] = s
		} else {
			d.failf(s, "unknown key: %s", spelling.Hint(s.key, keys))
		}
	}
	return byKey
}

func (d *document) text(s setting) string {
	if isNull(s.value) {
		return ""
	}
	if s.value.Kind != yaml.ScalarNode {
		d.failf(s, "expected one value here; if that is one, put it between single quotes")
		return ""
	}
	return s.value.Value
}

// list takes one name for a list of one.
func (d *document) list(s setting) (names []string) {
	if isNull(s.value) {
		return nil
	}
	nodes := []*yaml.Node{s.value}
	if s.value.Kind == yaml.SequenceNode {
		nodes = s.value.Content
	}
	seen := map[string]bool{}
	for _, node := range nodes {
		switch node = resolve(node); {
		case node.Kind != yaml.ScalarNode || node.Value == "":
			d.failf(s, "expected a list of names, such as [a, b]")
			return nil
		case seen[node.Value]:
			d.failf(s, "%q is there twice", node.Value)
		default:
			seen[node.Value] = true
			names = append(names, node.Value)
		}
	}
	return names
}

func (d *document) choice(s setting, allowed ...string) string {
	word := d.text(s)
	if word != "" && !slices.Contains(allowed, word) {
		d.failf(s, "it cannot be %q: %s", word, spelling.Hint(word, allowed))
		return ""
	}
	return word
}

// fileName returns a path that the file gives, which starts from the file's own folder.
func (d *document) fileName(s setting) string {
	name := d.text(s)
	if name == "" || filepath.IsAbs(name) || storage.IsRemote(name) {
		return name
	}
	return storage.Join(storage.Dir(d.path), name)
}

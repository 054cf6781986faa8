package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasExamplesWithRealFlags(t *testing.T) {
	help := func(command ...string) string {
		var out strings.Builder
		require.Zero(t, execute(t.Context(), append(command, "--help"), nil, &out, io.Discard), command)
		return out.String()
	}
	var visit func(command ...string)
	visit = func(command ...string) {
		text := help(command...)
		_, examples, _ := strings.Cut(text, "Examples:\n")
		examples, _, _ = strings.Cut(examples, "\n\n")
		require.Contains(t, examples, "tipstream "+strings.Join(command, " "))
		_, children, _ := strings.Cut(text, "Available Commands:\n")
		children, _, _ = strings.Cut(children, "\n\n")
		for line := range strings.Lines(children) {
			if child := strings.Fields(line)[0]; child != "help" && !slices.Equal(command, []string{"completion"}) {
				visit(append(command, child)...)
			}
		}
		_, flags, _ := strings.Cut(text, "Flags:")
		for _, flag := range regexp.MustCompile(` --[a-z-]+`).FindAllString(examples, -1) {
			assert.True(t, children != "" || strings.Contains(flags, flag+" "), "%v has no%s", command, flag)
		}
	}
	visit()
}

func TestCompletionAndVersion(t *testing.T) {
	s := newShell(t)
	assert.Contains(t, s.ok("completion", "bash"), "__start_tipstream")
	assert.Contains(t, s.ok("__complete", "status", "--format", ""), "table\njson\ncsv\n")
	assert.Contains(t, s.ok("__complete", "report", "tip"), "tip-classes\n")
	assert.Contains(t, s.ok("__complete", "subscribe", ""), "rejects\n")
	assert.Contains(t, s.ok("__complete", "subscribe", "rev"), "revised\n")
	assert.Contains(t, s.ok("__complete", "rejects", "retry", "--reason", ""), "malformed\nduplicate\nunmatched\n")
	assert.Equal(t, fmt.Sprintf(":%d\n", cobra.ShellCompDirectiveNoFileComp), s.ok("__complete", "status", ""))
	assert.Equal(t, fmt.Sprintf(":%d\n", cobra.ShellCompDirectiveDefault), s.ok("__complete", "score", ""))
	built := decodeLines[map[string]any](t, s.ok("version"))[0]
	assert.Equal(t, "tipstream version "+built["version"].(string)+"\n", s.ok("--version"))
}

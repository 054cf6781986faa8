package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

// completeByHelp tells shells what a command, its flags and its children take, going
// by their help: one of some words, a folder, a file, or nothing that can be guessed.
func completeByHelp(cmd *cobra.Command) {
	if cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil && !strings.Contains(cmd.Use, "FILE") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		switch takes, _ := pflag.UnquoteUsage(flag); {
		case takes == "" || takes == "FILE":
			return
		case takes == "DIR":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case strings.Contains(takes, "|"):
			complete = cobra.FixedCompletions(strings.Split(takes, "|"), cobra.ShellCompDirectiveNoFileComp)
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // It fails only for a flag that is not there, or twice.
	})
	for _, child := range cmd.Commands() {
		completeByHelp(child)
	}
}

// completeModels offers the built-in model, and those of any registry that answers, for a
// command's first few places.
func (a *app) completeModels(places int, directive cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, arguments []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(arguments) >= places || a.prepare(cmd) != nil {
			return nil, directive
		}
		names := []string{model.BuiltinName}
		_ = a.withRegistry(cmd.Context(), natsOnly, func(models *registry.Registry, _ *broker.NATS) error {
			entries, err := models.List(cmd.Context())
			for _, entry := range entries {
				names = append(names, entry.Name)
			}
			return err
		})
		return names, directive
	}
}

// addCompletion adds the library's command for that, with examples.
func addCompletion(root *cobra.Command) {
	completeByHelp(root)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Short = "Print a script that completes commands in bash, zsh, fish or PowerShell"
		completion.Example = "  source <(tipstream completion bash)\n  tipstream completion fish > ~/.config/fish/completions/tipstream.fish"
	}
}

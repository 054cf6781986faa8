package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// completeFlags tells shells what the flags of a command and its children take, going
// by their help: one of some words, a folder, a file, or nothing that can be guessed.
func completeFlags(cmd *cobra.Command) {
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
		completeFlags(child)
	}
}

// addCompletion adds the library's command for that, with examples.
func addCompletion(root *cobra.Command) {
	completeFlags(root)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Short = "Print a script that completes commands in bash, zsh, fish or PowerShell"
		completion.Example = "  source <(tipstream completion bash)\n  tipstream completion fish > ~/.config/fish/completions/tipstream.fish"
	}
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/gyre/gyre/bench"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/model"
)

// choices are what a shell offers for a flag, whichever command has it.
func choices() map[string][]string {
	all := map[string][]string{
		"mode":      {"min", "max"},
		"scheduler": {"fifo", "asha", "asha-stop", "median", "pbt"},
		"search":    {"random", "grid", "tpe"},
		"only":      bench.Names(),
		"zero":      {"1", "2", "3"},
		"model":     {"trees"},
	}
	for _, a := range model.Architectures() {
		all["model"] = append(all["model"], a.Name)
	}
	for _, s := range jobspec.Settings() {
		if len(s.Choices) > 0 {
			all[s.Flag] = s.Choices
		}
	}
	return all
}

func completeChoices(command *cobra.Command) {
	for name, words := range choices() {
		if command.Flags().Lookup(name) != nil {
			_ = command.RegisterFlagCompletionFunc(name,
				cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	for _, sub := range command.Commands() {
		completeChoices(sub)
	}
}

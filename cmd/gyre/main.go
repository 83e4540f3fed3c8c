// Command gyre trains models on several worker processes, tunes and serves them, and runs clusters.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
)

const (
	exitFailed   = 1
	exitBadInput = 2
	exitStopped  = 130
)

func main() {
	gyre.Main()
	os.Exit(execute())
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gyre",
		Short: "Train models on several worker processes, from one binary",
		Example: "  gyre train rows.csv --label price --validation 0.2 --out runs/prices\n  gyre predict " +
			"runs/prices new.csv\n  gyre serve runs/prices",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(suggestFlag)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + " commands:"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Model",
		trainCommand(), uiCommand(),
		tuneCommand(), evaluateCommand(), exportCommand(),
		predictCommand(), serveCommand(), generateCommand(), treesCommand(), dataCommand())
	group("Cluster", runCommand(), startCommand(), statusCommand(), jobCommand(), secretCommand(),
		reloadTokensCommand(), drainCommand(), stopCommand(), upCommand(), downCommand())
	root.AddCommand(benchCommand(), doctorCommand(), versionCommand(), bridgeCommand())
	completeChoices(root)
	return root
}

func execute() int {
	cobra.EnableCommandSorting = false
	// Whatever fails before a command's own work begins is a wrong use.
	root, begun := rootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "gyre:", printable(err.Error()))
	var panicked *gyre.PanicError
	switch {
	case !begun:
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		return exitBadInput
	case errors.Is(err, fault.ErrInput):
		return exitBadInput
	case errors.Is(err, gyre.ErrStopped):
		return exitStopped
	case errors.As(err, &panicked):
		fmt.Fprintln(os.Stderr, panicked.Stack)
	}
	return exitFailed
}

func suggestFlag(command *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return fmt.Errorf("%w%s", err, suggest.Hint("--"+unknown.GetSpecifiedName(), names))
}

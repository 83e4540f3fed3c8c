// Command gyre trains models on several worker processes, predicts from them, and runs clusters.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/kernel"
	"github.com/gyre/gyre/internal/suggest"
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

func execute() int {
	root := &cobra.Command{
		Use:           "gyre",
		Short:         "Train models on several worker processes, from one binary",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Whatever fails before a command's own work begins is a wrong use.
	begun := false
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }
	root.SetFlagErrorFunc(suggestFlag)
	root.AddCommand(trainCommand(), tuneCommand(), serveCommand(), predictCommand(), generateCommand(), treesCommand(), dataCommand(),
		startCommand(), statusCommand(), jobCommand(), drainCommand(), stopCommand(), upCommand(), downCommand(), benchCommand(), doctorCommand())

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

func version() string {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return version + ", " + kernel.Name() + " kernels"
}

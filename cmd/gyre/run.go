package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/sys/shell"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/python"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [--address URL] -- python SCRIPT [ARG...]",
		Short: "Run a Ray Train or Tune script, with no Ray installed",
		Long: "Run a Ray Train or Tune script, with Gyre's package in place of Ray. It runs on this machine or, with an\n" +
			"address, on a cluster, to which this folder is uploaded. Ctrl-C stops it.",
		Example: "  gyre run -- python train.py\n  gyre run --address http://head:8265 -- python train.py --epochs 3",
		Args:    needsCommand,
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	var r jobs.Request
	flags.StringVar(&r.RuntimeEnv.WorkingDir, "working-dir", ".", "with an address, the `folder` to upload and run in")
	addQueueFlags(flags, &r)
	addSecretFlag(flags, &r)
	onCluster := clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		r.Entrypoint = entrypointOf(args)
		return runOnCluster(ctx, c, r)
	}).RunE
	flags.Lookup("address").Usage = "the head's `URL` (default: GYRE_ADDRESS or RAY_ADDRESS, or else no cluster)"
	command.RunE = func(_ *cobra.Command, args []string) error {
		inJob := os.Getenv(protocol.JobVar) != ""
		hasCluster := os.Getenv(protocol.AddressVar) != "" || strings.HasPrefix(os.Getenv("RAY_ADDRESS"), "http")
		switch address, _ := flags.GetString("address"); {
		case strings.HasSuffix(args[0], ".py") && !strings.ContainsAny(args[0], " /"):
			return fault.Inputf("name the Python to run it with: gyre run -- python %s", shell.Words(args...))
		case address != "local" && (address != "" || !inJob && hasCluster):
			return onCluster(command, args)
		case flags.Changed("working-dir") || r.Priority != 0 || r.TimeLimit != 0:
			return fault.Inputf("--working-dir, --priority and --time-limit are for a cluster, so they need --address")
		case len(r.Secrets) > 0:
			return fault.Inputf("--secret names a secret of a cluster, so it needs --address")
		case address == "local":
			_, _ = os.Unsetenv(protocol.AddressVar), os.Unsetenv(protocol.JobVar)
		}
		return runHere(args)
	}
	return command
}

// entrypointOf returns the shell's line for several words, or the one word, which is such a line.
func entrypointOf(args []string) string {
	if len(args) == 1 {
		return args[0]
	}
	return shell.Words(args...)
}

// ownCache returns the folder for what runs with no cluster.
func ownCache() (string, error) {
	if files := cacheFolder(); files != "" {
		return filepath.Dir(string(files)), nil
	}
	return "", fault.Inputf("there is no home folder to keep Gyre's files in; set HOME or XDG_CACHE_HOME")
}

// runHere replaces this process with the command, so that it has the terminal and gives the exit status. The Python
// package starts a head when the script first needs one.
func runHere(args []string) error {
	if len(args) == 1 {
		args = []string{"/bin/sh", "-c", args[0]}
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return fault.Input(err)
	}
	cache, err := ownCache()
	if err != nil {
		return err
	}
	dir, err := python.Install(cache)
	self, selfErr := os.Executable()
	if err := cmp.Or(err, selfErr); err != nil {
		return err
	}
	env := workerenv.Vars{"PYTHONPATH": os.Getenv("PYTHONPATH")}
	env.Prepend("PYTHONPATH", dir)
	if err := cmp.Or(os.Setenv("PYTHONPATH", env["PYTHONPATH"]), os.Setenv(python.BinaryVar, self)); err != nil {
		return err
	}
	return fault.Inputf("running %s: %w", program, syscall.Exec(program, args, os.Environ()))
}

func runOnCluster(ctx context.Context, c *jobs.Client, r jobs.Request) error {
	id, err := c.Submit(ctx, r)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "submitted job %s\n", printable(id))
	life := context.WithoutCancel(ctx)
	defer context.AfterFunc(ctx, func() { _, _ = c.Stop(life, id) })()
	job, err := followLog(life, c, id)
	return concludeJob(job, err)
}

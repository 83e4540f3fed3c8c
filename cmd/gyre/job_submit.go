package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/jobs"
)

// submitFlags are those of `gyre job submit`. Where Ray has one, it has the same name.
type submitFlags struct {
	*pflag.FlagSet
	request                      jobs.Request
	workingDir, envFile, envJSON string
	metadata, memory, resources  string
	variables                    []string
	maxRestarts                  int
	noWait                       bool
}

func submitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "submit [flags] -- COMMAND [ARG...]",
		Short: "Run a command on a cluster, alone or as several ranks",
		Long: "Run a command on a cluster, and print its log until it ends. Ctrl-C leaves it running.\n" +
			"Several words are run as they are; a single one is a line for the shell.",
		Example: "  gyre job submit --working-dir . " +
			"-- python train.py\n  gyre job submit --workers 4 --resources GPU=1 -- python ddp.py",
		Args: needsCommand,
	}
	f := &submitFlags{FlagSet: command.Flags()}
	r := &f.request
	f.SortFlags = false
	f.SetInterspersed(false)
	f.StringVar(&f.workingDir, "working-dir", "",
		"a `folder` to upload and run in (default: with --workers, this one if the command names a file in it)")
	f.IntVar(&r.Workers, "workers", 0, "run `N` ranks, with torchrun's variables")
	f.IntVar(&r.MinWorkers, "min-workers", 0, "start with as few as `N` ranks, and again whenever there can be more")
	f.IntVar(&f.maxRestarts, "max-restarts", 0,
		"how often to start all ranks again after one fails (default 3 with --workers)")
	f.BoolVar(&r.TFConfig, "tf-config", false, "give the ranks TensorFlow's TF_CONFIG")
	f.StringVar(&r.Placement, "placement", "",
		"pack, for as few nodes as possible, or spread; strict_pack and strict_spread wait until they can")
	f.StringVar(&r.ResumeFrom, "resume-from", "", "begin with the last checkpoint of the job of this `ID`")
	f.StringVar(&f.resources, "resources", "", "what each rank needs, as a `list` such as CPU=4,GPU=1,memory=8GiB")
	f.Float64Var(&r.CPUs, "entrypoint-num-cpus", 0, "the CPUs among them")
	f.Float64Var(&r.GPUs, "entrypoint-num-gpus", 0, "the GPUs")
	f.StringVar(&f.memory, "entrypoint-memory", "", "the memory, as a `size`")
	f.StringVar(&f.resources, "entrypoint-resources", "", "the same as --resources, which takes `JSON` too")
	f.StringArrayVarP(&f.variables, "env", "e", nil, "a variable, as `NAME=VALUE`; may be repeated")
	addSecretFlag(f.FlagSet, r)
	f.StringVar(&f.envFile, "runtime-env", "", "a YAML or JSON `file` with Ray's runtime_env")
	f.StringVar(&f.envJSON, "runtime-env-json", "", "the same as `JSON` text")
	f.StringVar(&f.metadata, "metadata-json", "", "names with text, as a `JSON` object")
	f.StringVar(&r.ID, "submission-id", "", "the job's `ID` (default: a new one)")
	addQueueFlags(f.FlagSet, r)
	f.StringVar(&r.TenantID, "tenant", "", "the `tenant` whose job it is (default: the token's)")
	f.StringVar(&r.Namespace, "namespace", "", "a `label` that groups jobs")
	f.BoolVar(&f.noWait, "no-wait", false, "print the job's id, and leave it running")
	return clientCommand(command, f.run)
}

// addQueueFlags adds the flags that say how a command shares the cluster.
func addQueueFlags(f *pflag.FlagSet, r *jobs.Request) {
	f.IntVar(
		&r.Priority,
		"priority",
		0,
		"a `number` from -100 to 100; it takes workers from jobs that have a lower one",
	)
	f.Func("time-limit", "stop it once it has run for this `time`, such as 90s or 2h", func(text string) (err error) {
		r.TimeLimit, err = resource.ParseSeconds(text)
		return err
	})
}

func addSecretFlag(f *pflag.FlagSet, r *jobs.Request) {
	f.StringSliceVar(&r.Secrets, "secret", nil, "give it the secret of this `NAME` as a variable; may be repeated")
}

func needsCommand(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("there is no command to run; put it after --")
	}
	return nil
}

func (f *submitFlags) run(ctx context.Context, c *jobs.Client, args []string) error {
	if err := f.complete(args); err != nil {
		return err
	}
	id, err := c.Submit(ctx, f.request)
	if err != nil {
		return err
	} else if f.noWait {
		_, err = fmt.Println(printable(id))
		return err
	}
	fmt.Fprintf(os.Stderr, "submitted job %s\n", printable(id))
	if f.request.Workers == 0 { // a group's log says it
		defer time.AfterFunc(2*time.Second, func() {
			if job, _ := c.Get(ctx, id); job.Status == jobs.Pending {
				fmt.Fprintln(os.Stderr, "waiting:", printable(job.Message))
			}
		}).Stop()
	}
	job, err := followLog(ctx, c, id)
	if job.Status == jobs.Failed && job.ExitCode != nil && f.lacksFiles(args) {
		fmt.Fprintln(os.Stderr, "it ran in its node's own folder; `--working-dir .` uploads this one")
	}
	return concludeJob(job, err)
}

// concludeJob says how to fetch what a job that was followed has left, and returns the command's error.
func concludeJob(job jobs.Job, err error) error {
	id := job.ID
	if job.Checkpoint != "" {
		fmt.Fprintf(os.Stderr, "to fetch its last checkpoint: %s job checkpoint %s FOLDER\n", invocation(),
			printable(shellWord(id)))
	}
	if job.Outputs.Files > 0 {
		fmt.Fprintf(os.Stderr, "to fetch the files that it wrote: %s job outputs %s FOLDER\n", invocation(),
			printable(shellWord(id)))
	}
	if job.Status != jobs.Failed { // or its verdict has said so
		for _, left := range job.Outputs.Left {
			fmt.Fprintln(os.Stderr, "gyre:", printable(left))
		}
	}
	if status, bad := map[jobs.Status]int{jobs.Failed: exitFailed, jobs.Stopped: exitStopped}[job.Status]; bad {
		return exitStatus(status)
	}
	return err
}

// complete fills in the request from the flags that are not a part of it.
func (f *submitFlags) complete(args []string) (err error) {
	r := &f.request
	r.Entrypoint = entrypointOf(args)
	if f.Changed("workers") && r.Workers < 1 {
		return fault.Inputf("--workers must be more than 0")
	} else if f.Changed("max-restarts") {
		r.MaxRestarts = &f.maxRestarts
	}
	if r.Metadata, err = jsonFlag[string]("--metadata-json", f.metadata, "text"); err != nil {
		return err
	}
	if err := errors.Join(f.readResources(), f.readRuntimeEnv()); err != nil {
		return err
	}
	if r.Workers > 0 && f.lacksFiles(args) {
		r.RuntimeEnv.WorkingDir = "."
		fmt.Fprintln(os.Stderr, "uploading this folder, since the command names a file in it")
	}
	return nil
}

// lacksFiles reports whether the command names a file in this folder, while no folder is uploaded.
func (f *submitFlags) lacksFiles(args []string) bool {
	return f.request.RuntimeEnv.WorkingDir == "" &&
		slices.ContainsFunc(append(strings.Fields(args[0]), args...), func(word string) bool {
			info, err := os.Stat(word)
			return err == nil && filepath.IsLocal(word) && info.Mode().IsRegular()
		})
}

func (f *submitFlags) readResources() (err error) {
	r, set := &f.request, resource.Set{}
	if f.resources != "" {
		if set, err = resource.Parse(f.resources); err != nil {
			return err
		}
	}
	if f.memory != "" {
		var ok bool
		if set[resource.Memory], ok = resource.ParseSize(f.memory); !ok {
			return fault.Inputf("--entrypoint-memory is %q; it must be a size such as 8GiB, or a number of bytes",
				f.memory)
		}
	}
	for flag, name := range map[string]string{
		"entrypoint-num-cpus": resource.CPU, "entrypoint-num-gpus": resource.GPU,
	} {
		if f.Changed(flag) {
			set[name], _ = f.GetFloat64(flag)
		}
	}
	if set, err = resource.Clean(set); err != nil {
		return err
	}
	// Ray takes these three only in fields of their own. A rank that needs no CPU must say so among the others.
	r.CPUs, r.GPUs, r.Memory, r.Resources = set[resource.CPU], set[resource.GPU], int64(set[resource.Memory]), set
	maps.DeleteFunc(set, func(name string, amount float64) bool {
		return name == resource.GPU || name == resource.Memory || name == resource.CPU && (amount > 0 || r.Workers == 0)
	})
	return nil
}

func (f *submitFlags) readRuntimeEnv() (err error) {
	env, text, source := &f.request.RuntimeEnv, []byte(f.envJSON), "--runtime-env-json"
	if f.envFile != "" && f.envJSON != "" {
		return fault.Inputf("give --runtime-env or --runtime-env-json, not both")
	} else if f.envFile != "" {
		source = f.envFile
		if text, err = yamlfile.Read(f.envFile); err == nil {
			text, err = yamlfile.ToJSON(text)
		}
	}
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, env)
	}
	if err != nil {
		return fault.Inputf("%s: %w", source, err)
	}
	if f.workingDir != "" {
		env.WorkingDir = f.workingDir
	}
	for _, variable := range f.variables {
		name, value, ok := strings.Cut(variable, "=")
		if !ok || name == "" {
			return fault.Inputf("--env is %q; write it as NAME=VALUE", variable)
		} else if env.EnvVars == nil {
			env.EnvVars = map[string]string{}
		}
		env.EnvVars[name] = value
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/jobs"
)

func jobStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status ID", Short: "Show a job: how far it is, its metrics, and why it waits or failed",
		Args:    cobra.ExactArgs(1),
		Example: "  gyre job status job-4f2a --json",
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		job, err := c.Get(ctx, args[0])
		if err != nil {
			return err
		} else if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(job)
		}
		_, err = os.Stdout.WriteString(describeJob(job))
		return err
	})
}

func describeJob(job jobs.Job) string {
	var text table
	row := func(name, value string) {
		if value != "" {
			text.row(name, value)
		}
	}
	row("job", job.ID)
	row("status", string(job.Status))
	row("entrypoint", job.Entrypoint)
	row("tenant", job.TenantID)
	row("namespace", job.Namespace)
	if job.Priority != 0 {
		row("priority", fmt.Sprint(job.Priority))
	}
	row("submitted by", job.ParentID)
	row("submitted at", submitted(job))
	row("time", took(job))
	row("nodes", strings.Join(slices.Compact(job.Nodes), ", "))
	if p := job.Progress; p.Step > 0 {
		row("step", strings.TrimSuffix(fmt.Sprint(p.Step, "/", p.TotalSteps), "/0"))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Metrics)) {
		row("metric "+name, fmt.Sprintf("%.6g", job.Metrics[name]))
	}
	row("checkpoint", job.Checkpoint)
	if o := job.Outputs; o.Files > 0 {
		row("outputs", fmt.Sprintf("%s in %d file(s)", resource.Size(float64(o.Bytes)), o.Files))
	}
	first, rest, _ := strings.Cut(job.Message, "\n")
	row("message", first)
	return strings.TrimSuffix(text.String()+printable(rest), "\n") + "\n"
}

// Ray has no times for some of its records.

func submitted(job jobs.Job) string {
	if job.StartTime == 0 {
		return ""
	}
	return time.UnixMilli(job.StartTime).Format(time.DateTime)
}

func took(job jobs.Job) string {
	if job.StartTime == 0 {
		return ""
	}
	return formatDuration(max(0,
		time.UnixMilli(*cmp.Or(job.EndTime, new(time.Now().UnixMilli()))).Sub(time.UnixMilli(job.StartTime))))
}

func logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs ID", Short: "Print a job's log", Args: cobra.ExactArgs(1),
		Example: "  gyre job logs job-4f2a --follow",
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on printing until the job ends")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		if !*follow {
			return c.Logs(ctx, args[0], os.Stdout)
		}
		_, err := followLog(ctx, c, args[0])
		return err
	})
}

func listCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the jobs of every kind, the oldest first", Args: cobra.NoArgs,
		Example: "  gyre job list --namespace nightly",
	}
	f := command.Flags()
	asJSON := f.Bool("json", false, "print a JSON array")
	tenant, namespace := f.String("tenant", "", "only this `tenant`'s"),
		f.String("namespace", "", "only those of this `namespace`")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, _ []string) error {
		all, err := c.List(ctx)
		all = slices.DeleteFunc(all, func(job jobs.Job) bool {
			return f.Changed("tenant") && job.TenantID != *tenant ||
				f.Changed("namespace") && job.Namespace != *namespace
		})
		if err != nil {
			return err
		} else if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(all)
		}
		var text table
		text.row("JOB", "STATUS", "SUBMITTED", "TIME", "TENANT", "ENTRYPOINT")
		for _, job := range all {
			text.row(job.ID, string(job.Status), submitted(job), took(job), job.TenantID,
				fmt.Sprintf("%.80s", job.Entrypoint))
		}
		_, err = os.Stdout.WriteString(text.String())
		return err
	})
}

// pendingStopLimit is how long a head of Ray gets to stop a job that has not started.
const pendingStopLimit = 10 * time.Second

func stopJobCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "stop ID", Short: "Stop a job: a command gets SIGTERM, and a training job saves at its next step",
		Args:    cobra.ExactArgs(1),
		Example: "  gyre job stop job-4f2a",
	}
	noWait := command.Flags().Bool("no-wait", false, "return before it has ended")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		live, err := c.Stop(ctx, args[0])
		if err != nil || live && *noWait {
			return err
		}
		soon, cancel := context.WithTimeout(ctx, pendingStopLimit)
		defer cancel()
		job, err := c.Wait(soon, args[0])
		if errors.Is(err, context.DeadlineExceeded) {
			if job, err = c.Get(ctx, args[0]); job.Status == jobs.Pending && job.Nodes == nil {
				return errors.New(
					"the job is still PENDING: Ray does not stop one that awaits resources until it starts")
			} else if err == nil {
				job, err = c.Wait(ctx, args[0])
			}
		}
		if err == nil {
			fmt.Fprintln(os.Stderr, printable(verdict(job)))
		}
		return err
	})
}

func deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "delete ID",
		Short:   "Forget a job that has ended, with its log, its outputs and the checkpoints that only the head has",
		Args:    cobra.ExactArgs(1),
		Example: "  gyre job delete job-4f2a",
	}
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		return c.Delete(ctx, args[0])
	})
}

func checkpointCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "checkpoint ID FOLDER",
		Short:   "Copy a job's checkpoint, the best if it had validation, from the head to a new folder",
		Args:    cobra.ExactArgs(2),
		Example: "  gyre job checkpoint job-4f2a model",
	}
	latest := command.Flags().Bool("latest", false, "copy the last checkpoint, even if the job had validation")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		if *latest {
			return c.LatestCheckpoint(ctx, args[0], args[1])
		}
		defer noteConflicts(command, args[1])
		return c.Checkpoint(ctx, args[0], args[1])
	})
}

func outputsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "outputs ID FOLDER",
		Short:   "Copy what a job wrote or changed in its working folder from the head to a new folder",
		Args:    cobra.ExactArgs(2),
		Example: "  gyre job outputs job-4f2a results",
	}
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		defer noteConflicts(command, args[1])
		return c.Outputs(ctx, args[0], args[1])
	})
}

// noteConflicts points to the files that the head has set aside in a folder that was fetched.
func noteConflicts(command *cobra.Command, dir string) {
	found, _ := fs.Glob(os.DirFS(dir), protocol.ConflictsFolder+"*")
	for _, name := range found {
		command.PrintErrf("note: %s has files that another rank or attempt wrote under the same names\n",
			filepath.Join(dir, name))
	}
}

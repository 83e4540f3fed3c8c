package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/serve"
)

// deploymentCommand completes a command that talks to a head about its deployments.
func deploymentCommand(
	command *cobra.Command, run func(ctx context.Context, c serve.Client, args []string) error,
) *cobra.Command {
	tenant := command.Flags().String("tenant", "", "whose deployment it is (default: the token's `tenant`)")
	return clientCommand(command, func(ctx context.Context, head *jobs.Client, args []string) error {
		return run(ctx, serve.Client{Head: head, TenantID: *tenant}, args)
	})
}

// changeFlags are those of the commands that change a deployment.
type changeFlags struct {
	serve.Scaling
	noWait, asJSON bool
}

func addChangeFlags(command *cobra.Command) *changeFlags {
	c, f := new(changeFlags), command.Flags()
	f.Float64Var(&c.TargetInFlight, "target-in-flight", 0,
		"`requests`, waiting or running, for which a range has one replica (default 8)")
	f.Func("downscale-delay", "the `time` for which fewer replicas must have been enough, such as 90s (default 30s)",
		func(value string) (err error) {
			c.DownscaleDelay, err = resource.ParseSeconds(value)
			return err
		})
	f.BoolVar(&c.noWait, "no-wait", false, "return before the replicas answer")
	f.BoolVar(&c.asJSON, "json", false, "print one JSON object")
	return c
}

// setReplicas reads N or MIN:MAX. A lone 0 leaves none until a request comes.
func (c *changeFlags) setReplicas(value string) error {
	least, most, isRange := strings.Cut(value, ":")
	if !isRange {
		most = least
	}
	var errs [2]error
	c.MinReplicas, errs[0] = strconv.Atoi(least)
	if c.MaxReplicas, errs[1] = strconv.Atoi(most); errors.Join(errs[:]...) != nil {
		return fault.Inputf("%q is neither a number of replicas nor a range such as 1:4", value)
	} else if c.MinReplicas == 0 && c.MaxReplicas == 0 {
		c.MaxReplicas = 1
	}
	return nil
}

func (c *changeFlags) finish(ctx context.Context, client serve.Client, status serve.Status, err error) error {
	if client.TenantID = status.TenantID; err == nil && !c.noWait {
		status, err = client.Wait(ctx, status.Name, func(why string) { fmt.Fprintln(os.Stderr, printable(why)) })
		if status.State == "DEPLOY_FAILED" && status.Version > 0 {
			err = fmt.Errorf("%w; version %d still answers", err, status.Version)
		}
	}
	if err != nil {
		return err
	}
	return printDeployment(client, status, c.asJSON)
}

func deployCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "deploy DIR", Short: "Serve a model on a cluster, or roll a new version in", Args: cobra.MaximumNArgs(1),
		Long: "Serve a model on a cluster, or roll a new version in.\nDIR is as for gyre serve, here or on the " +
			"head, or job://ID for a job's last checkpoint.",
		Example: "  gyre serve deploy runs/digits --name digits --replicas 1:4 --resources CPU=0.5",
	}
	model, change := addModelFlags(command,
		"a `list` of what each replica needs, such as CPU=0.5,GPU=0.25 (default CPU=1)"), addChangeFlags(command)
	command.Flags().Func("replicas", "a `number`, or a range such as 0:4 to follow the load (default 1, or as before)",
		change.setReplicas)
	keyFile := command.Flags().String("key-file", "",
		"a `file` with a key that allows predicting only; it is made if it is absent")
	return deploymentCommand(command, func(ctx context.Context, c serve.Client, args []string) error {
		d, err := model.deployment(ctx, args)
		if d.Scaling = change.Or(d.Scaling); err == nil && *keyFile != "" {
			d.PredictKey, err = ensureKey(*keyFile)
		}
		if err != nil {
			return err
		}
		status, err := c.Deploy(ctx, d)
		return change.finish(ctx, c, status, err)
	})
}

func ensureKey(path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && path != "-" {
		if err := os.WriteFile(path, []byte(auth.NewToken()+"\n"), 0o600); err != nil {
			return "", fault.Input(err)
		}
	}
	return auth.Read(path)
}

func scaleCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "scale NAME REPLICAS", Short: "Set a deployment's replicas: a number, or a range that follows the load",
		Args:    cobra.ExactArgs(2),
		Example: "  gyre serve scale digits 4\n  gyre serve scale digits 0:8",
	}
	change, stage := addChangeFlags(command), command.Flags().String("stage", "", "only this `stage` of a pipeline")
	return deploymentCommand(command, func(ctx context.Context, c serve.Client, args []string) error {
		if err := change.setReplicas(args[1]); err != nil {
			return err
		}
		status, err := c.Scale(ctx, args[0], *stage, change.Scaling)
		change.noWait = change.noWait || status.State == "DEPLOY_FAILED" // which is an earlier command's failure
		return change.finish(ctx, c, status, err)
	})
}

func deploymentStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status [NAME]", Short: "Show a deployment and its replicas, or all", Args: cobra.MaximumNArgs(1),
		Example: "  gyre serve status digits",
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each")
	return deploymentCommand(command, func(ctx context.Context, c serve.Client, args []string) (err error) {
		all := make([]serve.Status, 1)
		if len(args) == 0 {
			all, err = c.List(ctx)
		} else {
			all[0], err = c.Status(ctx, args[0])
		}
		if err == nil && len(all) == 0 {
			fmt.Fprintln(os.Stderr, "there is no deployment; gyre serve deploy makes one")
		}
		for i := 0; i < len(all) && err == nil; i++ {
			err = printDeployment(c, all[i], *asJSON)
		}
		return err
	})
}

func replicaCount(l serve.Load) string {
	text := fmt.Sprintf("%d/%d", l.Ready(), l.TargetReplicas)
	if l.MinReplicas != l.MaxReplicas {
		text += fmt.Sprintf(" (%d to %d)", l.MinReplicas, l.MaxReplicas)
	}
	return text
}

func printDeployment(c serve.Client, s serve.Status, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(s)
	}
	var text, replicas table
	for _, row := range [][2]string{
		{"deployment", s.Name}, {"tenant", s.TenantID}, {"status", s.State}, {"message", s.Message},
		{"model", s.ModelPath},
		{"version", strconv.Itoa(s.Version)}, {"earlier", strings.Trim(fmt.Sprint(s.Earlier), "[]")},
		{"url", c.Head.Address() + s.Route + "/predict"},
		{"replicas", replicaCount(s.Load)},
		{"requests", fmt.Sprintf("%d done, %d in flight, %d queued", s.Requests, s.InFlight, s.Queued)},
	} {
		if row[1] != "" {
			text.row(row[:]...)
		}
	}
	for _, stage := range s.Stages {
		for _, r := range stage.Replicas {
			if replicas == nil {
				replicas.row()
				replicas.row("REPLICA", "STAGE", "VERSION", "STATE", "NODE", "PID", "IN FLIGHT")
			}
			replicas.row(r.ID, stage.Name, strconv.Itoa(r.Version), r.State, r.Node, strconv.Itoa(r.PID),
				strconv.Itoa(r.InFlight))
		}
	}
	_, err := os.Stdout.WriteString(text.String() + replicas.String())
	return err
}

func listDeploymentsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List a cluster's deployments", Args: cobra.NoArgs, Example: "  gyre serve list",
	}
	asJSON := command.Flags().Bool("json", false, "print a JSON array")
	return deploymentCommand(command, func(ctx context.Context, c serve.Client, _ []string) error {
		all, err := c.List(ctx)
		if err != nil {
			return err
		} else if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(all)
		}
		var text table
		text.row("DEPLOYMENT", "STATUS", "VERSION", "REPLICAS", "REQUESTS", "TENANT", "ROUTE")
		for _, s := range all {
			text.row(s.Name, s.State, strconv.Itoa(s.Version), replicaCount(s.Load), fmt.Sprint(s.Requests), s.TenantID,
				s.Route)
		}
		_, err = os.Stdout.WriteString(text.String())
		return err
	})
}

func deleteDeploymentCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "delete NAME", Short: "End a deployment, once its requests are answered", Args: cobra.ExactArgs(1),
		Example: "  gyre serve delete digits",
	}
	return deploymentCommand(command, func(ctx context.Context, c serve.Client, args []string) error {
		return c.Delete(ctx, args[0])
	})
}

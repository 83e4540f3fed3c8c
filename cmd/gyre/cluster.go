package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/fleet"
	"github.com/gyre/gyre/internal/sys/pidfile"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
)

const tokenFileUsage = "the `file` that holds the cluster's token, or - for standard input (default: " +
	"GYRE_TOKEN, GYRE_TOKEN_FILE, then ~/.gyre/token)"

// headFlags say which head a command talks to.
type headFlags struct{ address, tokenFile string }

func addHeadFlags(command *cobra.Command) *headFlags {
	h := new(headFlags)
	command.Flags().StringVar(&h.address, "address", "",
		"the head's `URL` (default: GYRE_ADDRESS, or the head on this machine)")
	command.Flags().StringVar(&h.tokenFile, "token-file", "", tokenFileUsage)
	return h
}

// token returns the one in the named file, or "" to leave the search to the library.
func (h *headFlags) token() (string, error) {
	if h.tokenFile == "" {
		return "", nil
	}
	return auth.Read(h.tokenFile)
}

// call connects to the head for one call.
func (h *headFlags) call(ctx context.Context, f func(*client.Client) error) error {
	token, err := auth.Given(h.tokenFile)
	if err != nil {
		return err
	}
	c, err := client.Connect(ctx, h.address, token)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Explain(f(c))
}

func stopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "stop",
		Short:   "Stop a cluster: its jobs save a checkpoint, and its nodes and head exit",
		Example: "  gyre stop --address head:8265",
		Args:    cobra.NoArgs,
	}
	head := addHeadFlags(command)
	state := command.Flags().String("state", "",
		"stop only the head or node on this machine that has this state `folder`, as SIGTERM would")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		if *state != "" && head.address != "" {
			return fault.Inputf("give --state or --address, not both")
		} else if *state != "" {
			if _, err := os.Stat(*state); err != nil {
				return fault.Input(err)
			}
			return errors.Join(pidfile.Stop(ctx, filepath.Join(*state, pidFile)),
				pidfile.Stop(ctx, filepath.Join(*state, nodePidFile)))
		}
		err := head.call(ctx, func(c *client.Client) error {
			_, err := c.Shutdown(ctx, new(proto.Empty))
			if err == nil {
				c.AwaitExit(ctx)
				fmt.Fprintf(os.Stderr, "the cluster at %s has stopped\n", c.Address)
			}
			return err
		})
		if errors.As(err, new(*client.UnreachableError)) {
			return fmt.Errorf("%w. If it was killed, `gyre stop --state FOLDER` ends what it left on its machine", err)
		}
		return err
	}
	return command
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "drain NODE",
		Short:   "Move a node's workers away without losing a step, and have it leave",
		Example: "  gyre drain node-b",
		Args:    cobra.ExactArgs(1),
	}
	head := addHeadFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return head.call(command.Context(), func(c *client.Client) error {
			_, err := c.Drain(command.Context(), &proto.Name{Name: args[0]})
			if err == nil {
				fmt.Fprintf(os.Stderr, "node %s has left\n", printable(args[0]))
			}
			return err
		})
	}
	return command
}

func reloadTokensCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "reload-tokens",
		Short:   "Have the head read its tenants' tokens again, and revoke those that are gone",
		Example: "  gyre reload-tokens",
		Args:    cobra.NoArgs,
	}
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, _ []string) error {
		_, err := c.Call(ctx, http.MethodPost, "/api/v1/ray/cluster/tokens/reload", "", nil)
		return err
	})
}

func upCommand() *cobra.Command {
	return fleetCommand("up", "Start a cluster over SSH on the hosts that a file lists", (*fleet.Cluster).Up)
}

func downCommand() *cobra.Command {
	return fleetCommand("down", "Stop the cluster that gyre up started from a file", (*fleet.Cluster).Down)
}

func fleetCommand(
	name, short string, act func(c *fleet.Cluster, ctx context.Context, token string, say func(string)) error,
) *cobra.Command {
	command := &cobra.Command{
		Use: name + " [FILE]", Short: short, Long: short + ". FILE is cluster.yaml by default.",
		Args:    cobra.MaximumNArgs(1),
		Example: "  gyre " + name + " cluster.yaml",
	}
	tokenFile := command.Flags().String("token-file", "", tokenFileUsage)
	command.RunE = func(command *cobra.Command, args []string) error {
		cluster, err := fleet.Read(append(args, "cluster.yaml")[0])
		if err != nil {
			return err
		}
		token, err := auth.Own(*tokenFile)
		if err != nil {
			return err
		}
		return act(cluster, command.Context(), token, func(line string) { fmt.Fprintln(os.Stderr, printable(line)) })
	}
	return command
}

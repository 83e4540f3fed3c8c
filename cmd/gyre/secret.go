package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/jobs"
)

const secretTenantUsage = "the `tenant` whose secret it is (default: the token's)"

func secretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "secret",
		Short:   "Keep tokens and passwords on a head, for the jobs that name them",
		Example: "  gyre secret set HF_TOKEN --from-file token.txt\n  gyre secret list",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(setSecretCommand(), listSecretsCommand(), deleteSecretCommand())
	return command
}

func setSecretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "set NAME",
		Short:   "Add or replace a secret, with a value from standard input or a file",
		Example: "  gyre secret set HF_TOKEN --from-file token.txt",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || strings.Contains(args[0], "=") {
				return errors.New("give only the secret's name; its value comes from standard input or --from-file")
			}
			return secret.CheckName(args[0])
		},
	}
	file := command.Flags().String("from-file", "", "the `file` that holds the value (default: standard input)")
	tenant := command.Flags().String("tenant", "", secretTenantUsage)
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		value, err := readSecret(*file)
		if err != nil {
			return fault.Inputf("reading the secret's value: %w", err)
		}
		return c.SetSecret(ctx, *tenant, args[0], value)
	})
}

// readSecret returns the text of a file, or of standard input for "", without the line break that ends it.
func readSecret(path string) (_ string, err error) {
	file := os.Stdin
	if path != "" {
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
	} else if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return "", errors.New("a terminal would show it; pipe it in, or give --from-file")
	}
	text, err := io.ReadAll(io.LimitReader(file, 2*secret.MaxBytes))
	return strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r"), err
}

func listSecretsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the names of the secrets", Example: "  gyre secret list", Args: cobra.NoArgs,
	}
	tenant := command.Flags().String("tenant", "", "list only those of this `tenant`")
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, _ []string) error {
		all, err := c.Secrets(ctx, *tenant)
		if err != nil {
			return err
		}
		var t table
		t.row("NAME", "TENANT", "UPDATED")
		for _, s := range all {
			t.row(s.Name, s.TenantID, time.UnixMilli(s.UpdateTime).Format(time.DateTime))
		}
		_, err = fmt.Print(t)
		return err
	})
}

func deleteSecretCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "delete NAME", Short: "Delete a secret", Example: "  gyre secret delete HF_TOKEN",
		Args: cobra.ExactArgs(1),
	}
	tenant := command.Flags().String("tenant", "", secretTenantUsage)
	return clientCommand(command, func(ctx context.Context, c *jobs.Client, args []string) error {
		return c.DeleteSecret(ctx, *tenant, args[0])
	})
}

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/jobs"
)

// clientCommand completes a command that talks to a head's HTTP routes. run's context ends with Ctrl-C.
func clientCommand(
	command *cobra.Command, run func(ctx context.Context, c *jobs.Client, args []string) error,
) *cobra.Command {
	head := addHeadFlags(command)
	verify := command.Flags().String("verify", "true",
		"for https to Ray or a proxy: true, false, or a `file` of authorities to trust")
	headers := command.Flags().String("headers", "", "more HTTP headers, as a `JSON` object (default: RAY_JOB_HEADERS)")
	return interruptible(command, func(ctx context.Context, args []string) (err error) {
		cfg := jobs.Config{Address: head.address, Notify: func(text string) { fmt.Fprintln(os.Stderr, "gyre:", text) }}
		if cfg.Token, err = head.token(); err != nil {
			return err
		}
		if cfg.TLS, err = trust(*verify); err != nil {
			return err
		}
		if cfg.Header, err = parseHeaders(cmp.Or(*headers, os.Getenv("RAY_JOB_HEADERS"))); err != nil {
			return err
		}
		c, err := jobs.Connect(ctx, cfg)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(ctx, c, args)
	})
}

func trust(verify string) (*tls.Config, error) {
	if strings.EqualFold(verify, "true") || strings.EqualFold(verify, "false") {
		return &tls.Config{InsecureSkipVerify: strings.EqualFold(verify, "false")}, nil
	}
	pool := x509.NewCertPool()
	if text, err := os.ReadFile(verify); err != nil {
		return nil, fault.Inputf("--verify: %w", err)
	} else if !pool.AppendCertsFromPEM(text) {
		return nil, fault.Inputf("--verify: %s holds no PEM certificate", verify)
	}
	return &tls.Config{RootCAs: pool}, nil
}

func parseHeaders(text string) (http.Header, error) {
	values, err := jsonFlag[string]("--headers", text, "text")
	header := http.Header{}
	for name, value := range values {
		header.Set(name, value)
	}
	return header, err
}

// jsonFlag reads a flag that is a JSON object, or empty.
func jsonFlag[T any](flag, text, want string) (values map[string]T, err error) {
	if text != "" && json.Unmarshal([]byte(text), &values) != nil {
		return nil, fault.Inputf("%s must be a JSON object whose values are %s", flag, want)
	}
	return values, nil
}

// followLog prints a job's log to its end, and then how the job ended.
func followLog(ctx context.Context, c *jobs.Client, id string) (jobs.Job, error) {
	job, err := c.Follow(ctx, id, os.Stdout)
	if ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "gyre: the job goes on; `gyre job stop %s` stops it\n", printable(shellWord(id)))
	} else if err == nil {
		fmt.Fprintln(os.Stderr, printable(verdict(job)))
	}
	return job, err
}

// verdict is one line on a job that has ended.
func verdict(job jobs.Job) string {
	if job.Status == jobs.Failed {
		why, _, _ := strings.Cut(job.Message, "\n")
		why, _, _ = strings.Cut(why, ", last available logs") // Ray's
		return fmt.Sprintf("job %s failed: %s", job.ID, strings.TrimSuffix(why, "; its last lines:"))
	}
	if job.Status == jobs.Stopped && strings.HasPrefix(job.Message, rules.TimeIsUp) {
		why, _, _ := strings.Cut(job.Message, ";")
		return fmt.Sprintf("job %s stopped: %s", job.ID, why)
	}
	return fmt.Sprintf("job %s %s", job.ID, strings.ToLower(string(job.Status)))
}

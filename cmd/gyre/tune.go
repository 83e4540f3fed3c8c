package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/sys/shell"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/tune"
)

func tuneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tune DATA --label COLUMN --param KEY=SPACE...",
		Short: "Search for the settings that train best",
		Long: "Run trials of gyre train, or of a command after --, with other values of some of its settings.\n" +
			"A SPACE is choice:A,B  grid:A,B  uniform:LOW,HIGH  loguniform:LOW,HIGH  int:LOW,HIGH  logint:LOW,HIGH\n" +
			"or, in steps, such as quniform:LOW,HIGH,STEP. Ctrl-C saves and stops; --resume goes on.",
		Example: "  gyre tune train.csv --label y --validation 0.2 --param learning_rate=loguniform:1e-4,1e-1 " +
			"--samples 32 --scheduler asha\n" +
			"  gyre tune --param lr=loguniform:1e-4,1e-1 --metric loss --working-dir . -- python train.py --lr {lr}",
	}
	flags := command.Flags()
	flags.SortFlags = false
	var typed searchSettings
	flags.AddFlagSet(typed.flags())
	given := addJobFlags(flags, allSettings)
	flags.Lookup("out").Usage = "the search's `folder` (default: a new one under runs)"
	flags.Lookup("resume").Usage = "go on with the search in --out"
	flags.Lookup("time-limit").Usage = "end with the best so far after this `time`, such as 90s or 2h"
	flags.Lookup("keep").Usage = "best checkpoints that a trial keeps besides its latest (default 0)"
	flags.Lookup("detach").Usage = "run the search on the cluster's head, and print its job's id"
	file := flags.StringP("file", "f", "",
		"a YAML or JSON `file` that declares the job and the search; flags override it")
	tokenFile := flags.String("token-file", "", tokenFileUsage)
	asJSON := flags.Bool("json", false, jsonUsage)

	return interruptible(command, func(ctx context.Context, args []string) error {
		s, err := readSearch(*file, flags, typed, given)
		if err != nil {
			return err
		}
		if err := s.takeArguments(args, command.ArgsLenAtDash()); err != nil {
			return err
		}
		if s.StoragePath == "" && !s.Resume {
			s.StoragePath = filepath.Join("runs",
				time.Now().Format("tune-20060102-150405-")+strings.ToLower(rand.Text()[:4]))
		}
		target, cfg, err := s.build()
		if err != nil {
			return err
		}
		if cfg.Token, err = (&headFlags{tokenFile: *tokenFile}).token(); err != nil {
			return err
		} else if s.Detach {
			return s.detach(ctx, target, cfg, *asJSON)
		}
		return runSearch(ctx, target, cfg, *asJSON)
	})
}

func (s *search) takeArguments(args []string, dash int) error {
	if dash >= 0 && dash < len(args) {
		if s.Command = args[dash]; len(args) > dash+1 {
			s.Command = shell.Words(args[dash:]...)
		}
		args = args[:dash]
	}
	if len(args) > 1 {
		return fault.Inputf(
			"expected one DATA, but got %d; for several files give their folder, and put a command after --", len(args))
	} else if len(args) == 1 {
		s.TrainPath = args[0]
	}
	return nil
}

func runSearch(ctx context.Context, target tune.Target, cfg tune.Config, asJSON bool) error {
	searchDisplay, lines := newSearchDisplay(newDisplay(os.Stderr), cfg), &jsonLines{out: os.Stdout}
	cfg.OnProgress = func(p tune.Progress) {
		if searchDisplay.update(p) && asJSON {
			printLine(lines, struct {
				Event string `json:"event"`
				tune.Trial
			}{"trial", p.Trial}, nil)
		}
	}
	result, err := tune.Run(ctx, target, cfg)
	searchDisplay.summary(result)
	event := "done"
	if errors.Is(err, gyre.ErrStopped) {
		event, err = "stopped", fmt.Errorf("%w; to go on, add --out %s --resume to the same command", gyre.ErrStopped,
			shellWord(cfg.StoragePath))
	} else if err != nil {
		return err
	}
	if asJSON {
		printLine(lines, struct {
			Event    string          `json:"event"`
			Trials   int             `json:"trials"`
			Complete bool            `json:"complete"`
			Best     json.RawMessage `json:"best"`
		}{event, len(result.Trials), result.Complete, bestLine(result.Best)}, nil)
	}
	return cmp.Or(err, lines.err)
}

// bestLine has a trial's metrics beside its other fields.
func bestLine(t *tune.Trial) json.RawMessage {
	if t == nil {
		return nil
	}
	var text strings.Builder
	printLine(&jsonLines{out: &text}, struct {
		Trial      int          `json:"trial"`
		Params     tune.Params  `json:"params"`
		Checkpoint string       `json:"checkpoint"`
		Schedule   []tune.Stage `json:"schedule,omitempty"`
	}{t.ID, t.Params, t.Checkpoint, t.Schedule}, t.Metrics)
	return json.RawMessage(text.String())
}

// detach has the head run this same search, as a command.
func (s search) detach(ctx context.Context, target tune.Target, cfg tune.Config, asJSON bool) (err error) {
	if address := cmp.Or(s.Address, os.Getenv(protocol.AddressVar)); address == "local" ||
		address == "" && s.Command == "" {
		return fault.Inputf("detach needs a cluster for the search to go on in: give its address (--address)")
	} else if err := tune.Check(target, cfg); err != nil {
		return err
	}
	c, err := jobs.Connect(ctx, jobs.Config{Address: s.Address, Token: cfg.Token})
	if err != nil {
		return err
	}
	defer c.Close()
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	request := jobs.Request{
		Entrypoint: "cd " + shell.Words(here) + " 2>/dev/null; printenv GYRE_SEARCH | gyre tune -f /dev/stdin",
		RuntimeEnv: jobs.RuntimeEnv{WorkingDir: s.WorkingDir}, TenantID: s.TenantID, Namespace: s.Namespace,
	}
	if s.WorkingDir != "" {
		request.Entrypoint += ` --working-dir "$GYRE_WORKING_DIR"`
	}
	address := s.Address
	if s.Address, s.Detach = "", false; !filepath.IsAbs(s.StoragePath) {
		s.StoragePath = filepath.Join(here, s.StoragePath)
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return fault.Input(err)
	}
	request.RuntimeEnv.EnvVars = map[string]string{
		// for the trials to save
		"GYRE_SEARCH": strings.ReplaceAll(string(encoded), "$", `\u0024`), "RAY_JOB_STOP_WAIT_TIME_S": "60",
	}
	id, err := c.Submit(ctx, request)
	if err != nil {
		return err
	}
	if address != "" {
		address = " --address " + shellWord(address)
	}
	newDisplay(os.Stderr).linef("its results go to %s on the head; to follow it: %s job logs --follow %s%s",
		s.StoragePath, invocation(), id, address)
	if lines := (&jsonLines{out: os.Stdout}); asJSON {
		lines.submitted(gyre.Result{JobID: id})
		return lines.err
	}
	_, err = fmt.Println(id)
	return err
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/launch/launcher"
	"github.com/gyre/gyre/internal/sys/storage"
)

const jsonUsage = "print events on standard output, one JSON object a line"

func trainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "train DATA --label COLUMN",
		Short: "Train a model on a table, images, text or a graph",
		Long: "Train a model on DATA, which is a CSV, Parquet or JSON file, a folder, a quoted glob or a " +
			"bucket's URL.\n" +
			"With --model cnn or resnet DATA is images, with gpt it is text, and with gnn a table of nodes.\n" +
			"Ctrl-C saves a checkpoint and stops; --resume goes on from it.",
		Example: "  gyre train rows.csv --label price --validation 0.2 --workers 4 --out runs/prices\n" +
			"  gyre train images --model cnn --dashboard\n  gyre train -f job.yaml --address 10.0.0.1:8265",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf(
					"expected one DATA, but got %d; for several files give their folder, or a glob in quotes",
					len(args))
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	given := addJobFlags(flags, allSettings)
	file := flags.StringP("file", "f", "", "a YAML or JSON `file` that declares the job; flags override it")
	tokenFile := flags.String("token-file", "", tokenFileUsage)
	dry := flags.Bool("dry-run", false,
		"print the memory and traffic that each rank would need, and a layout that fits")
	card := flags.String(
		"card",
		"",
		"with --dry-run, estimate a step's time on the GPU of this `name`: "+cuda.CardNames(),
	)
	asJSON := flags.Bool("json", false, jsonUsage)
	watching := addWatchFlags(flags)

	command.RunE = func(_ *cobra.Command, args []string) error {
		job, err := readJob(*file, given)
		if err != nil {
			return err
		}
		if len(args) == 1 {
			job.TrainPath = args[0]
		}
		switch {
		case job.TrainPath == "" && *file == "":
			return fault.Inputf(
				"there is no data to train on: use gyre train DATA --label COLUMN, or gyre train -f FILE")
		case *dry:
			return dryRun(job, strings.ToUpper(*card), *asJSON)
		case *card != "":
			return fault.Inputf("--card is for --dry-run; to train on a GPU, give --gpu")
		}
		return watching.train(job, *tokenFile, *asJSON)
	}
	return command
}

// untilSignal returns a context that ends when the user, a service manager or a closed terminal asks
// the command to. A second signal then ends it at once.
func untilSignal() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, restore := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, restore)
	return ctx, restore
}

// interruptible makes a command's work end with Ctrl-C, after it has tidied up. Its downloads are shown.
func interruptible(command *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	command.RunE = func(_ *cobra.Command, args []string) error {
		ctx, restoreSignals := untilSignal()
		defer restoreSignals()
		if err := run(showingDownloads(ctx), args); !errors.Is(err, context.Canceled) {
			return err
		}
		return exitStatus(exitStopped)
	}
	return command
}

// follow shows a run. job is what is known here of its settings.
func follow(
	job gyre.Job, tokenFile string, asJSON bool, run func(context.Context, ...gyre.Option) (gyre.Result, error),
) error {
	token, err := (&headFlags{tokenFile: tokenFile}).token()
	if err != nil {
		return err
	}
	ctx, restoreSignals := untilSignal()
	defer restoreSignals()

	screen := newDisplay(os.Stderr)
	options := []gyre.Option{gyre.WithToken(token), gyre.OnEvent(screen.event)}
	lines := &jsonLines{out: os.Stdout}
	if asJSON {
		options = append(options, gyre.OnEvent(lines.event))
	}
	result, err := run(ctx, options...)
	screen.clearBar()

	folder := storage.Dir(result.Checkpoint)
	group, _ := launcher.Detect(os.Getenv)
	switch assisting := group != nil && group.Rank > 0 && result.JobID == "" && job.Address == ""; {
	case assisting: // rank 0 speaks for all
		return err
	case err == nil && job.Detach:
		screen.detached(job, result)
		if asJSON {
			lines.submitted(result)
			return lines.err
		}
		_, err = fmt.Println(result.JobID)
	case err == nil:
		screen.summary(job, result)
		if asJSON {
			lines.result("done", result)
		}
		return lines.err
	case errors.Is(err, gyre.ErrStopped) && result.Steps > 0 && result.Checkpoint != "":
		if asJSON {
			lines.result("stopped", result)
		}
		if errors.Is(err, context.Canceled) { // the user knows why
			err = fmt.Errorf("%w after step %d", gyre.ErrStopped, result.Steps)
		}
		advice := cmp.Or(temporaryFolderAdvice(result),
			fmt.Sprintf("to go on, add --out %s --resume to the same command", shellWord(folder)))
		return fmt.Errorf("%w, and saved %s; %s", err, result.Checkpoint, advice)
	case errors.Is(err, gyre.ErrStopped) && ctx.Err() != nil:
		return fmt.Errorf("%w%s", gyre.ErrStopped,
			strings.TrimSuffix(strings.TrimPrefix(err.Error(), gyre.ErrStopped.Error()), ": "+ctx.Err().Error()))
	case result.Checkpoint != "" && !errors.Is(err, gyre.ErrBadInput):
		return fmt.Errorf("%w (the last checkpoint is %s)", err, result.Checkpoint)
	}
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/scoring"
	"github.com/gyre/gyre/internal/sys/storage"
)

var (
	parquetName = regexp.MustCompile(`(?i)\.(parquet|parq|pq)$`)
	otherName   = regexp.MustCompile(`(?i)\.(gz|zst|bz2|zip|tsv|json|jsonl|ndjson|xlsx?)$`)
)

type predictFlags struct {
	source                    data.Source
	out                       string
	workers                   int
	which                     *checkpointFlags
	probabilities, raw, files bool
	copy                      []string
	options                   gyre.PredictOptions
	itemVectors               bool
	// These are for a cluster.
	address, tokenFile, resources, partSize string
}

func predictCommand() *cobra.Command {
	var flags predictFlags
	var settings *jobFlags
	command := &cobra.Command{
		Use:   "predict DIR DATA",
		Short: "Write a trained model's predictions as CSV or Parquet",
		Long: "Write one prediction for each row of DATA, in order, as CSV or Parquet.\n" +
			whichModel + whichCheckpoint,
		Example: "  gyre predict runs/prices new.csv --copy id --out predictions.parquet\n" +
			"  gyre predict runs/prices s3://bucket/rows --address 10.0.0.1:8265 --out s3://bucket/scores",
		Args: func(command *cobra.Command, args []string) error {
			switch {
			case flags.itemVectors:
				return flags.checkItemVectors(args)
			case command.Flags().Changed("top") && flags.options.Top < 1:
				return errors.New("--top must be at least 1")
			case len(args) != 2:
				return fmt.Errorf("expected DIR and DATA, but got %s", counted(int64(len(args)), "argument"))
			}
			if command.Flags().Changed("workers") && (flags.workers < 1 || flags.workers > rules.MaxWorkers) {
				return fmt.Errorf("--workers must be from 1 to %d", rules.MaxWorkers)
			}
			if flags.address == "" && flags.tokenFile+flags.resources+flags.partSize != "" {
				return errors.New("--token-file, --resources and --part-size need --address")
			} else if flags.address != "" && flags.which.gpu {
				return errors.New("--gpu is for this machine; with --address, give --resources GPU=1")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if flags.itemVectors {
				return predict(command.Context(), args[0], flags)
			}
			flags.source = jobspec.Source(settings.typed, args[1])
			flags.source.Notify = func(note string) { fmt.Fprintln(os.Stderr, printable(note)) }
			if flags.source.Copy = flags.copy; flags.address != "" {
				return predictParts(args[0], flags)
			}
			return predict(showingDownloads(command.Context()), args[0], flags)
		},
	}
	f := command.Flags()
	f.SortFlags = false
	f.StringVar(&flags.out, "out", "",
		"a `file` to write: Parquet if it ends in .parquet, else CSV (default: CSV on standard output); "+
			"with --address, a folder")
	f.StringSliceVar(
		&flags.copy,
		"copy",
		nil,
		"`columns` of DATA, such as keys, to write unchanged before the prediction",
	)
	f.StringSliceVar(&flags.options.Outputs, "outputs", nil, "the network's named `outputs` to add, such as query")
	f.IntVar(&flags.options.Top, "top", 0, "the `number` of items to retrieve for a row (default 10)")
	addTextColumnFlags(f, &flags.options)
	f.BoolVar(&flags.itemVectors, "item-vectors", false, "write the vector of each item, and take no DATA")
	flags.which = addCheckpointFlags(f)
	flags.which.addComputeFlags(f)
	f.BoolVar(&flags.files, "files", false, "add a last column with each image's file")
	f.BoolVar(&flags.probabilities, "probabilities", true, "add a column for each class")
	f.BoolVar(&flags.raw, "raw", false, "do not put an apostrophe before text that a spreadsheet would run")
	f.IntVar(&flags.workers, "workers", 0, "workers that read and predict side by side (default: one for each core)")
	f.StringVar(&flags.address, "address", "", "a head's `URL`: score on its cluster, into a folder of Parquet parts")
	f.StringVar(&flags.tokenFile, "token-file", "", tokenFileUsage)
	f.StringVar(&flags.resources, "resources", "", "a `list` of what each worker needs, such as CPU=4 (default CPU=1)")
	f.StringVar(&flags.partSize, "part-size", "", "the `size` of the input that goes into one part (default 64MiB)")
	settings = addJobFlags(f, readsFiles("edges"))
	return command
}

func addTextColumnFlags(f *pflag.FlagSet, o *gyre.PredictOptions) {
	f.StringVar(&o.TextColumn, "text-column", "", "the `column` of text to read (default: as in training, or found)")
	f.StringVar(&o.PairColumn, "pair-column", "", "the `column` with the second text of each pair")
}

func (f predictFlags) checkItemVectors(args []string) error {
	if len(args) != 1 || f.address != "" || f.copy != nil || f.options.Outputs != nil || f.options.Top != 0 {
		return errors.New("--item-vectors takes only DIR: no DATA, --address, --copy, --outputs or --top")
	}
	return nil
}

func predict(ctx context.Context, dir string, flags predictFlags) (err error) {
	if err := storage.Check(flags.out); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	if otherName.MatchString(storage.Bare(flags.out)) {
		return fault.Inputf("--out: predictions are plain CSV or Parquet, so end the name in .csv or .parquet")
	}
	if flags.workers > 0 {
		runtime.GOMAXPROCS(flags.workers)
	}
	predictor, err := flags.which.open(ctx, dir)
	if err != nil {
		return err
	}
	defer predictor.Close()
	if predictor, err = predictor.With(flags.options); err != nil {
		return err
	} else if flags.files && !predictor.Images() {
		return fault.Inputf("--files is for a model of images")
	} else if flags.out == "" {
		return writePredictions(ctx, os.Stdout, predictor, flags)
	}

	if sameFile(flags.out, flags.source.Path) || sameFile(flags.out, flags.source.Edges) {
		return fault.Inputf("--out names the file to predict from; choose another")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // to leave no part of a file
	defer stop()
	file, err := storage.Create(ctx, flags.out)
	if err != nil {
		return storage.Blame(fmt.Errorf("--out: %w", err))
	}
	defer file.Abort()
	if err = writePredictions(ctx, file, predictor, flags); err == nil {
		if err = file.Commit(); err != nil {
			err = fmt.Errorf("%s: %w", flags.out, err)
		}
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w, and wrote nothing", gyre.ErrStopped)
	}
	return err
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(first, second)
}

func writePredictions(ctx context.Context, out io.Writer, predictor *gyre.Predictor, flags predictFlags) error {
	t, err := scoring.NewTable(predictor, scoring.Options{
		Copy: flags.source.Copy, Probabilities: flags.probabilities, Files: flags.files, Raw: flags.raw,
	})
	rows := predictor.Predict(ctx, flags.source)
	if flags.itemVectors {
		t, rows, err = scoring.ItemVectors(ctx, predictor, flags.raw)
	}
	if err != nil {
		return err
	}
	write := t.WriteCSV
	if parquetName.MatchString(storage.Bare(flags.out)) {
		write = t.WriteParquet
	}
	tally, err := write(out, rows)
	if err == nil {
		reportSkipped(tally.Skipped, tally.FirstSkipped)
	}
	return err
}

func reportSkipped(rows int64, first string) {
	if rows > 0 {
		fmt.Fprintf(os.Stderr, "skipped %s, each with an empty prediction; the first is %s\n",
			counted(rows, "bad row"), printable(first))
	}
}

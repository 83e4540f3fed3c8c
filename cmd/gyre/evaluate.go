package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/observe/evaluation"
	"github.com/gyre/gyre/internal/sys/storage"
)

type evaluateFlags struct {
	gyre.EvaluateOptions
	columns          gyre.PredictOptions
	which            *checkpointFlags
	json, importance bool
}

func evaluateCommand() *cobra.Command {
	var flags evaluateFlags
	var settings *jobFlags
	command := &cobra.Command{
		Use:   "evaluate DIR DATA",
		Short: "Score a trained model on labelled data",
		Long: "Print a model's metrics on DATA, its confusion matrix or residuals, and each column's importance.\n" +
			whichModel + "A run's folder keeps the result for the dashboard.\n" + whichCheckpoint,
		Example: "  gyre evaluate runs/prices june.csv",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("expected DIR and DATA, but got %s", counted(int64(len(args)), "argument"))
			} else if command.Flags().Changed("sample") && (flags.SampleRows < 2 || !flags.importance) {
				return fmt.Errorf("--sample is for the columns' importance, and must be at least 2")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			source := jobspec.Source(settings.typed, args[1])
			source.Notify = func(note string) { fmt.Fprintln(os.Stderr, printable(note)) }
			flags.NoImportance = !flags.importance
			return evaluate(showingDownloads(command.Context()), args[0], source, flags)
		},
	}
	f := command.Flags()
	f.SortFlags = false
	f.BoolVar(&flags.json, "json", false, "print the result as one JSON object")
	flags.which = addCheckpointFlags(f)
	flags.which.addComputeFlags(f)
	f.StringVar(&flags.columns.Label, "label", "",
		"the `column` with the label of a text (default: as in training, or label)")
	addTextColumnFlags(f, &flags.columns)
	f.StringSliceVar(&flags.Metrics, "metrics", nil, "further `metrics`, such as top_5")
	f.BoolVar(&flags.importance, "importance", true, "measure the permutation importance of a table's columns")
	f.IntVar(&flags.SampleRows, "sample", 0,
		"the most `rows` to measure importance on (default: 10000, or fewer for over 50 columns)")
	f.Uint64Var(&flags.Seed, "seed", 0, "the seed of the samples and the shuffles")
	settings = addJobFlags(f, readsFiles("edges"))
	return command
}

func evaluate(ctx context.Context, dir string, source data.Source, flags evaluateFlags) error {
	// The checkpoint is named before it is opened, since a run that is still training may save a better one.
	path, err := flags.which.find(ctx, dir)
	if err != nil {
		return err
	} else if preferred, err := checkpoint.Preferred(ctx, path); err == nil {
		path = preferred
	}
	predictor, err := flags.which.open(ctx, path)
	if err != nil {
		return err
	}
	defer predictor.Close()
	if predictor, err = predictor.With(flags.columns); err != nil {
		return err
	}
	e, err := predictor.Evaluate(ctx, source, flags.EvaluateOptions)
	if err != nil {
		return err
	}
	if e.Checkpoint = storage.Base(path); path != dir && strings.HasPrefix(e.Checkpoint, "step-") {
		if err := e.Save(ctx, storage.Dir(path)); err != nil {
			fmt.Fprintln(os.Stderr, "the result is not stored with the run:", printable(err.Error()))
		}
	}
	if flags.json {
		return json.NewEncoder(os.Stdout).Encode(e)
	}
	return printEvaluation(os.Stdout, e)
}

func printEvaluation(to io.Writer, e *gyre.Evaluation) error {
	const mostColumns = 20
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = strings.NewReplacer("\t", " ", "\n", " ").Replace(printable(cell))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush has the error
	}
	heading := func(format string, args ...any) {
		row()
		row(fmt.Sprintf(format, args...))
	}
	number := func(v float64) string { return fmt.Sprintf("%#.4g", v) }

	row(fmt.Sprintf("%s on %s of %s", e.Checkpoint, counted(e.Rows, "row"), e.Data))
	for _, name := range slices.Sorted(maps.Keys(e.Metrics)) {
		row(name, strings.Replace(number(e.Metrics[name]), "NaN", "not defined on these rows", 1))
	}
	first := evaluation.Mistakes{Label: e.Label, Confusion: e.Confusion, Residuals: e.Residuals}
	for _, label := range append([]evaluation.Mistakes{first}, e.MoreLabels...) {
		of := ""
		if len(e.MoreLabels) > 0 {
			of = fmt.Sprintf(" of %q", label.Label)
		}
		if c := label.Confusion; c != nil {
			names := slices.Clone(c.Classes)
			if c.Others > 0 {
				names = append(names, fmt.Sprintf("(%d more)", c.Others))
			}
			heading("confusion matrix%s: a row for each true class, and a column for each predicted one", of)
			row(append([]string{""}, names...)...)
			for i, counts := range c.Counts {
				cells := []string{names[i]}
				for _, n := range counts {
					cells = append(cells, fmt.Sprint(n))
				}
				row(cells...)
			}
		}
		if r := label.Residuals; r != nil {
			heading("residuals%s: the label less the prediction", of)
			row("mean", "min", "5%", "25%", "median", "75%", "95%", "max")
			var cells []string
			for _, v := range slices.Concat([]float64{r.Mean, r.Min}, r.Quantiles[:], []float64{r.Max}) {
				cells = append(cells, number(v))
			}
			row(cells...)
		}
	}
	if m := e.Importance; m != nil {
		heading("importance: the rise in %s when a column is shuffled, on %s", m.Metric, counted(int64(m.Rows), "row"))
		for _, c := range m.Columns[:min(len(m.Columns), mostColumns)] {
			row(c.Name, number(c.Increase), fmt.Sprintf("± %.2g", c.Std))
		}
		if more := len(m.Columns) - mostColumns; more > 0 {
			row(fmt.Sprintf("and %d more, which --json lists", more))
		}
	}
	return table.Flush()
}

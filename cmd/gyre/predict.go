package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
)

type predictFlags struct{ best, probabilities, raw bool }

func predictCommand() *cobra.Command {
	var flags predictFlags
	command := &cobra.Command{
		Use:   "predict DIR DATA",
		Short: "Print a trained model's predictions as CSV",
		Long: "Print one prediction for each row of DATA, in order, as CSV.\n" +
			"DIR is one checkpoint, or a run's folder, whose latest checkpoint is used.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("expected DIR and DATA, but got %s", counted(int64(len(args)), "argument"))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return predict(command.Context(), os.Stdout, args[0], args[1], flags)
		},
	}
	command.Flags().BoolVar(&flags.best, "best", false, "use the run's checkpoint with the lowest loss, not its latest")
	command.Flags().BoolVar(&flags.probabilities, "probabilities", false, "add a column for each class")
	command.Flags().BoolVar(&flags.raw, "raw", false, "do not put an apostrophe before a label that a spreadsheet would run")
	return command
}

func predict(ctx context.Context, out io.Writer, dir, path string, flags predictFlags) (err error) {
	if flags.best {
		if dir, err = checkpoint.Best(ctx, dir); err != nil {
			return err
		}
	}
	predictor, err := gyre.Open(dir)
	if err != nil {
		return err
	}
	defer predictor.Close()

	classes, header := predictor.Classes(), []string{"prediction"}
	if flags.probabilities {
		for _, class := range classes {
			header = append(header, "probability_"+class)
		}
	}
	w := csv.NewWriter(out)
	_ = w.Write(header) // its error comes again from any later write
	var record []string
	for p, err := range predictor.PredictFiles(ctx, path) {
		if err != nil {
			if record != nil { // end on a whole row, and print nothing if there was none
				w.Flush()
			}
			return err
		}
		switch {
		case classes == nil:
			record = append(record[:0], strconv.FormatFloat(p.Value, 'g', 12, 64))
		case flags.raw:
			record = append(record[:0], p.Class)
		default:
			record = append(record[:0], inert(p.Class))
		}
		for _, probability := range p.Probabilities[:len(header)-1] {
			record = append(record, strconv.FormatFloat(probability, 'g', -1, 32))
		}
		if err := w.Write(record); err != nil {
			return err
		}
	}
	w.Flush()
	return cmp.Or(w.Error(), ctx.Err())
}

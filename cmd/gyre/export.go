package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
)

func exportCommand() *cobra.Command {
	var options gyre.ExportOptions
	var which *checkpointFlags
	command := interruptible(&cobra.Command{
		Use:   "export DIR",
		Short: "Write a trained model for another runtime",
		Long: "Write a model for Transformers (hf), PEFT (peft), llama.cpp (gguf) or ONNX Runtime (onnx).\n" +
			"DIR is a run's folder, one checkpoint, or a published model or adapter.\n" + whichCheckpoint,
		Example: "  gyre export runs/chat --format gguf --out chat.gguf\n" +
			"  gyre export runs/reviews --format hf --out reviews-model\n" +
			"  gyre export runs/prices --format onnx --out prices.onnx",
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, args []string) error {
		path, err := which.find(ctx, args[0])
		if err != nil {
			return err
		}
		exported, err := gyre.Export(ctx, path, options)
		if err != nil {
			return err
		}
		var t table
		for _, in := range exported.Inputs {
			t.row("input", printable(in.Name), in.Type)
		}
		for _, out := range exported.Outputs {
			t.row("output", printable(out.Name), out.Type)
		}
		_, err = fmt.Print(t)
		for _, note := range exported.Notes {
			fmt.Println("note:", printable(note))
		}
		for _, file := range exported.Files {
			fmt.Println("wrote", printable(file))
		}
		return err
	})
	f := command.Flags()
	f.SortFlags = false
	f.StringVar(&options.Format, "format", "", "the `format` to write: hf, peft, gguf or onnx")
	f.StringVar(&options.Out, "out", "", "the `path` or URL to write: a new folder for hf and peft, or else a file")
	f.StringVar(&options.DType, "dtype", "", "the `type` of the weights for hf and gguf: float32 (default) or bf16")
	which = addCheckpointFlags(f)
	return command
}

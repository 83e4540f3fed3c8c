// Package export writes a checkpoint's model, or a published one, in other programs' formats. A format is a file here
// and an entry in formats.
package export

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/export/onnx"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/net"
	"github.com/gyre/gyre/model"
)

// Options say what to write.
type Options struct {
	// Format is "hf", "peft", "gguf" or "onnx".
	Format string
	// Out is a path or a URL. For "hf" and "peft" it is a folder that is new or empty, and otherwise a file.
	Out string
	// DType is that of the weights for "hf" and "gguf": "float32", which is the default, or "bf16".
	DType string
}

// A Result describes an export.
type Result struct {
	// Files are those that were written.
	Files []string
	// Inputs and Outputs are an ONNX model's, each with a Name and a Type such as "double[rows]".
	Inputs, Outputs []onnx.Port
	// Notes say where the other program's answers will not be Gyre's.
	Notes []string
}

var formats = map[string]struct {
	title        string
	write        func(context.Context, source, Options) (*Result, error)
	folder, bf16 bool
}{
	"hf":   {title: "a Hugging Face model", write: writeHF, folder: true, bf16: true},
	"peft": {title: "a PEFT adapter", write: writePEFT, folder: true},
	"gguf": {title: "GGUF", write: writeGGUF, bf16: true},
	"onnx": {title: "ONNX", write: writeONNX},
}

// A source is the model to export. A published one has no checkpoint.
type source struct {
	*trainer.Description
	stored *checkpoint.Stored
}

func (s source) spec() model.Spec { return model.Spec{Arch: s.Job.Model, Activation: s.Job.Activation} }

// architecture returns the zero one for trees, a list of layers and a network that this program has not registered.
func (s source) architecture() model.Architecture {
	a, _ := s.spec().Architecture()
	return a
}

// Write is gyre.Export.
func Write(ctx context.Context, path string, o Options) (r *Result, err error) {
	f, known := formats[o.Format]
	switch {
	case !known:
		names := slices.Sorted(maps.Keys(formats))
		return nil, fault.Inputf("--format is %q; it must be one of %s", o.Format, strings.Join(names, ", "))
	case o.Out == "":
		return nil, fault.Inputf("give --out, the file or the folder to write")
	case o.DType != "" && o.DType != "float32" && (o.DType != "bf16" || !f.bf16):
		return nil, fault.Inputf("--dtype is %q; it must be float32 or, for hf and gguf, bf16", o.DType)
	case f.folder:
		if err := checkUnused(ctx, o.Out); err != nil {
			return nil, err
		}
	}
	write := func(from source) error {
		if r, err = f.write(ctx, from, o); err == nil && o.Format != "peft" && from.Job.Quantize != "" {
			r.Notes = append(r.Notes, "the adapters were merged into the original weights, and not the quantized ones")
		}
		return err
	}
	d, err := net.DescribePublished(ctx, path)
	if d != nil && err == nil {
		err = write(source{Description: d})
	} else if err == nil {
		if readErr := checkpoint.UsePreferred(ctx, path, func(s *checkpoint.Stored) error {
			if d, err = trainer.DescribeForPrediction(&s.Checkpoint); err == nil {
				err = write(source{d, s})
			}
			return nil
		}); readErr != nil {
			return nil, readErr
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be exported as %s: %w", path, f.title, err)
	}
	return r, nil
}

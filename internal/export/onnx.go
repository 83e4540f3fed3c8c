package export

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/export/onnx"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
	"github.com/gyre/gyre/internal/trainer/retrieval"
	"github.com/gyre/gyre/internal/trainer/trees/gbdt"
)

// onnxLimit is the most bytes in a protobuf message, and so in an ONNX file. Tests lower it.
var onnxLimit = 1<<31 - 1

func writeONNX(ctx context.Context, path, out string) (*Result, error) {
	var g *onnx.Graph
	var err error
	if readErr := checkpoint.UsePreferred(ctx, path, func(s *checkpoint.Stored) error {
		g, err = convert(ctx, s)
		return nil
	}); readErr != nil {
		return nil, readErr
	}
	var model, weights onnx.Content
	if err == nil {
		model, weights, err = g.Encode(onnxLimit, storage.Base(out)+".data")
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be exported as ONNX: %w", path, err)
	}
	r := &Result{Files: []string{out}, Inputs: g.Inputs, Outputs: g.Outputs}
	if weights != nil {
		bare := storage.Bare(out)
		r.Files = append(r.Files, bare+".data"+strings.TrimPrefix(out, bare))
		if err := writeFile(ctx, r.Files[1], weights); err != nil {
			return nil, err
		}
	}
	return r, writeFile(ctx, out, model)
}

func convert(ctx context.Context, s *checkpoint.Stored) (*onnx.Graph, error) {
	d, err := trainer.DescribeForPrediction(&s.Checkpoint)
	if err != nil {
		return nil, err
	}
	var m onnx.Model
	if items := d.Schema.Catalogue(); items != nil {
		m.Recipe, err = items.Queries().Recipe()
	} else {
		m.Heads = d.Schema.Heads()
		m.Recipe, err = d.Schema.Recipe()
	}
	if err != nil {
		return nil, err
	} else if m.Offsets, err = d.LogitOffsets(); err != nil {
		return nil, err
	} else if err := addStructure(ctx, &m, d, s); err != nil {
		return nil, err
	}
	if m.Plan != nil {
		runtime.GC() // frees the loaded network, whose matrices are laid out for its kernels
		if m.Weights, err = trainer.ReadWeights(s); err != nil {
			return nil, err
		}
	}
	return onnx.Convert(m)
}

// addStructure loads a model as prediction does, and takes its trees, or its network's plan and any catalogue.
func addStructure(ctx context.Context, m *onnx.Model, d *trainer.Description, s *checkpoint.Stored) error {
	kind := kinds.Of(d.Job)
	loaded, err := kind.Load(ctx, d, s)
	if err != nil {
		return err
	}
	defer loaded.Close()
	switch model := loaded.(type) {
	case interface{ Forest() *gbdt.Forest }:
		m.Forest = model.Forest()
	case interface{ MarshalPlan() ([]byte, error) }:
		if m.Plan, err = model.MarshalPlan(); err == nil && d.Schema.Catalogue() != nil {
			m.Catalogue, err = catalogue(d.Schema, loaded)
		}
	default:
		err = fmt.Errorf("this model of %s has no graph to export", kind.Name())
	}
	return err
}

// catalogue computes the vectors of a retrieval's items.
func catalogue(s *data.Schema, network trainer.Model) (*onnx.Catalogue, error) {
	index, err := retrieval.NewIndex(s, func(x []float32, rows int) ([]float32, error) {
		outputs, _, err := network.Predict(x, rows)
		return outputs, err
	})
	if err != nil {
		return nil, err
	}
	c := &onnx.Catalogue{IDs: s.Catalogue().IDs(), Places: retrieval.PlacesOf(s)}
	for item := range index.Len() {
		c.Vectors = index.AppendVector(c.Vectors, item)
	}
	return c, nil
}

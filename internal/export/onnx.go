package export

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/export/onnx"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
	"github.com/gyre/gyre/internal/trainer/net"
	"github.com/gyre/gyre/internal/trainer/retrieval"
	"github.com/gyre/gyre/internal/trainer/trees/gbdt"
)

// onnxLimit is the most bytes in a protobuf message, and so in an ONNX file. Tests lower it.
var onnxLimit = 1<<31 - 1

func writeONNX(ctx context.Context, from source, o Options) (*Result, error) {
	m, err := from.onnxModel(ctx)
	if err != nil {
		return nil, err
	}
	g, err := onnx.Convert(m)
	if err != nil {
		return nil, err
	}
	out := o.Out
	model, weights, err := g.Encode(onnxLimit, storage.Base(out)+".data")
	if err != nil {
		return nil, err
	}
	r := &Result{Files: []string{out}, Inputs: g.Inputs, Outputs: g.Outputs}
	if weights != nil {
		bare := storage.Bare(out)
		r.Files = append(r.Files, bare+".data"+strings.TrimPrefix(out, bare))
		if err := writeFile(ctx, r.Files[1], weights.Write); err != nil {
			return nil, err
		}
	}
	return r, writeFile(ctx, out, model.Write)
}

func (s source) onnxModel(ctx context.Context) (m onnx.Model, err error) {
	needs, _ := s.spec().Needs()
	if s.Schema.Catalogue() == nil && needs.Predicts != "embedding" {
		m.Heads = s.Schema.Heads()
	}
	switch shape := s.Schema.Shape(); {
	case s.Schema.Vocabulary() > 0:
		return m, fault.Inputf("it is a language model; export that with --format gguf or hf")
	case needs.Predicts != "" && s.spec().IsBuiltIn():
		m.Texts = &onnx.Texts{Embeds: needs.Predicts == "embedding"}
		if needs.TokenTypes {
			m.Texts.TypeOffset = needs.Vocabulary
		}
	case len(shape) == 3:
		m.Images = &onnx.Images{Height: shape[0], Width: shape[1], Channels: shape[2]}
		if s.Schema.ImagePreprocessing() == nil {
			m.Images.Centres, m.Images.Scales = s.Schema.ImageScaling()
		}
	case s.Schema.Catalogue() != nil:
		m.Recipe, err = s.Schema.Catalogue().Queries().Recipe()
	default:
		m.Recipe, err = s.Schema.Recipe()
	}
	if err != nil {
		return m, err
	} else if m.Recipe == nil && s.architecture().Name != "" {
		err = addMerged(ctx, &m, s)
		return m, err
	} else if m.Offsets, err = s.LogitOffsets(); err != nil {
		return m, err
	}
	if err = addStructure(ctx, &m, s.Description, s.stored); err == nil && m.Plan != nil {
		runtime.GC() // frees the loaded network, whose matrices are laid out for its kernels
		m.Weights, err = trainer.ReadWeights(s.stored)
	}
	return m, err
}

// addMerged takes the plan and the weights of a network that may have adapters, or no checkpoint.
func addMerged(ctx context.Context, m *onnx.Model, s source) error {
	network, err := net.Merge(ctx, s.Description, s.stored)
	if err != nil {
		return err
	} else if m.Plan, err = network.MarshalPlan(); err != nil {
		return err
	}
	return network.Read(ctx, network.Params, func(t checkpoint.Tensor) error {
		t.Data = slices.Clone(t.Data)
		m.Weights = append(m.Weights, t)
		return nil
	})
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

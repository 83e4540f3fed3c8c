package model

import (
	"cmp"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
)

// An encoder has the settings of a Transformer whose attention sees the whole sequence, as BERT's and ViT's does.
type encoder struct {
	layers, width, heads, hidden int
	epsilon                      float64
	// These take the place of the Spec's dropout, unless that is 0. They are -1 if they are not given.
	attentionDropout, headDropout float64
	noQKVBias                     bool

	dropout    float64
	activation Layer
}

func newEncoder() encoder {
	return encoder{layers: 4, width: 256, epsilon: 1e-12, attentionDropout: -1, headDropout: -1}
}

func (e *encoder) settings() []setting {
	return []setting{
		{name: "layers", value: &e.layers, most: 2 * maxHiddenLayers},
		{name: "width", value: &e.width, most: maxWidth},
		{name: "heads", value: &e.heads, most: maxWidth},
		{name: "hidden", value: &e.hidden, most: 4 * maxWidth},
		{name: "epsilon", value: &e.epsilon},
		{name: "attention_dropout", value: &e.attentionDropout},
		{name: "head_dropout", value: &e.headDropout},
		{name: "no_qkv_bias", value: &e.noQKVBias},
	}
}

// configure reads the encoder's settings, and those of its architecture.
func (e *encoder) configure(o Options, more ...setting) error {
	if err := o.scan(append(e.settings(), more...)); err != nil {
		return err
	}
	e.heads, e.hidden = cmp.Or(e.heads, max(e.width/64, 1)), cmp.Or(e.hidden, 4*e.width)
	e.dropout, e.activation = o.Dropout, o.Activation
	for _, p := range []*float64{&e.attentionDropout, &e.headDropout} {
		if *p < 0 || e.dropout == 0 {
			*p = e.dropout
		}
	}
	if e.width%e.heads != 0 || e.epsilon == 0 {
		return fault.Inputf("model %q: width must be a multiple of heads, and epsilon above 0", o.Arch)
	}
	return cmp.Or(checkDropout(e.attentionDropout), checkDropout(e.headDropout))
}

// encoderConfig is what Gyre reads of an encoder's config.json, under BERT's names.
type encoderConfig struct {
	Layers           int      `json:"num_hidden_layers"`
	Width            int      `json:"hidden_size"`
	Heads            int      `json:"num_attention_heads"`
	Hidden           int      `json:"intermediate_size"`
	Activation       string   `json:"hidden_act"`
	Epsilon          float64  `json:"layer_norm_eps"`
	Dropout          float64  `json:"hidden_dropout_prob"`
	AttentionDropout float64  `json:"attention_probs_dropout_prob"`
	HeadDropout      *float64 `json:"classifier_dropout"`
}

// baseEncoderConfig returns Transformers' defaults, which are the sizes of BERT base.
func baseEncoderConfig(dropout float64) encoderConfig {
	return encoderConfig{
		Layers: 12, Width: 768, Heads: 12, Hidden: 3072, Activation: "gelu", Epsilon: 1e-12, Dropout: dropout,
		AttentionDropout: dropout,
	}
}

var errNoSizes = fault.Inputf("a size of the model is missing, or is not a positive number")

// spec returns that of an architecture with this encoder and further settings.
func (c encoderConfig) spec(name string, more ...setting) (Spec, error) {
	activation, known := publishedActivations[c.Activation]
	if !known {
		return Spec{}, unsupported("the activation", c.Activation)
	} else if min(c.Layers, c.Width, c.Heads, c.Hidden) < 1 {
		return Spec{}, errNoSizes
	}
	e := encoder{layers: c.Layers, width: c.Width, heads: c.Heads, hidden: c.Hidden}
	if c.Epsilon != newEncoder().epsilon {
		e.epsilon = c.Epsilon
	}
	s := Spec{Arch: formatArch(name, append(e.settings(), more...)), Activation: activation, Dropout: c.Dropout}
	for i, p := range []*float64{&c.AttentionDropout, c.HeadDropout} {
		if name := []string{"attention_dropout", "head_dropout"}[i]; p != nil && *p != c.Dropout && c.Dropout == 0 {
			return s, unsupported(name+", where the other layers have none,", *p)
		} else if p != nil && *p != c.Dropout {
			s = s.With(name, *p)
		}
	}
	return checked(s)
}

// attend returns the attention of x over itself, before the last projection. names has those of the projections of the
// queries, the keys and the values.
func (e *encoder) attend(b *Builder, x *gorgonia.Node, names [3]string) *gorgonia.Node {
	o := ops.Attention{
		T: x.Shape()[1], Width: e.width, Heads: e.heads, KeyHeads: e.heads, Packed: b.isPacked(x), Bidirectional: true,
	}
	if b.training && e.attentionDropout > 0 {
		o.Dropout = ops.Dropout{Key: b.stream(), P: e.attentionDropout}
	}
	var in gorgonia.Nodes
	for _, name := range names {
		in = append(in, b.must(name, dense(e.width, !e.noQKVBias), x))
	}
	return ops.Call(o, in...)
}

// feedForward returns the two layers after attention.
func (e *encoder) feedForward(first, second string) Layer {
	return Sequential(Named(first, dense(e.hidden, true)), e.activation, Named(second, dense(e.width, true)))
}

// stack returns the blocks. With firstOnly it gives just each sequence's first position, and so the last block computes
// no other once it has attended.
func (e *encoder) stack(block func(firstOnly bool) Layer, firstOnly bool) Layer {
	all := make([]Layer, e.layers)
	for i := range all {
		all[i] = block(firstOnly && i == e.layers-1)
	}
	return blocks(all)
}

// classifier is the last layer of an encoder.
func classifier(outputs int) Layer { return linear{out: outputs, std: transformerStd, last: true} }

// unitLength divides each row by its norm.
func unitLength(b *Builder, x *gorgonia.Node) *gorgonia.Node {
	const negligible = 1e-20
	width := lastWidth(x)
	scale := make([]float32, width)
	Fill(float32(1/math.Sqrt(float64(width))))(scale, nil)
	return ops.Call(ops.LayerNorm{N: width, RMS: true, Epsilon: negligible}, x, gorgonia.Must(b.Constant(scale, width)))
}

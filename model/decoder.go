package model

import (
	"cmp"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
)

// A decoderFamily is Llama or one of its relatives: pre-norm blocks of RMSNorm, grouped-query attention with RoPE, and
// SwiGLU. The parameters have the names of Transformers' classes ...ForCausalLM.
type decoderFamily struct {
	name            string
	qkvBias, qkNorm bool
	windows         bool          // sliding_window applies to every layer
	defaults        decoderConfig // Transformers', where they depend on the family
}

const (
	// transformerStd is the standard deviation of a Transformer's initial weights.
	transformerStd   = 0.02
	decoderEmbedding = "model.embed_tokens.weight"
	maxContext       = 1 << 24
)

func registerDecoder(f decoderFamily) {
	Register(Architecture{
		Name: f.name, Example: f.name + ":layers=4,width=256", Input: "text", Configure: f.configure,
		Published: &Published{
			ModelType: f.name, ParseConfig: f.parseConfig, Agrees: sameArch, Prefix: "model.",
			Tied: map[string]string{"lm_head.weight": decoderEmbedding}, Ignored: []string{"rotary_emb.inv_freq"},
		},
	})
}

// decoder has the settings of one model of a family.
type decoder struct {
	layers, width, heads, keyHeads, headSize, hidden, context, vocabulary, window int

	epsilon                      float64
	rotary                       ops.Rotary
	tied, attentionBias, mlpBias bool
}

func (d *decoder) settings() []setting {
	r := &d.rotary
	return []setting{
		{name: "layers", value: &d.layers, most: 4 * maxHiddenLayers},
		{name: "width", value: &d.width, most: maxWidth},
		{name: "heads", value: &d.heads, most: maxWidth},
		{name: "kv_heads", value: &d.keyHeads, most: maxWidth},
		{name: "head_size", value: &d.headSize, most: maxWidth},
		{name: "hidden", value: &d.hidden, most: 4 * maxWidth},
		{name: "context", value: &d.context, most: maxContext},
		{name: "vocab", value: &d.vocabulary, most: maxTokens},
		{name: "window", value: &d.window, most: maxContext},
		{name: "epsilon", value: &d.epsilon},
		{name: "theta", value: &r.Theta},
		{name: "rope", value: &r.Scaling, choices: []string{"linear", "llama3", "yarn"}},
		{name: "rope_factor", value: &r.Factor},
		{name: "rope_context", value: &r.Original, most: maxContext},
		{name: "rope_low", value: &r.Low},
		{name: "rope_high", value: &r.High},
		{name: "rope_magnitude", value: &r.Magnitude},
		{name: "tied", value: &d.tied},
		{name: "attention_bias", value: &d.attentionBias},
		{name: "mlp_bias", value: &d.mlpBias},
	}
}

func (f decoderFamily) configure(o Options) (Network, error) {
	d := decoder{layers: 4, width: 256, context: defaultContext, epsilon: 1e-6, rotary: ops.Rotary{Theta: 10000}}
	if err := o.scan(d.settings()); err != nil {
		return Network{}, err
	}
	d.heads, d.hidden = cmp.Or(d.heads, max(d.width/64, 1)), cmp.Or(d.hidden, (8*d.width/3+31)/32*32)
	d.keyHeads, d.headSize = cmp.Or(d.keyHeads, d.heads), cmp.Or(d.headSize, d.width/d.heads)
	switch r := d.rotary; {
	case d.heads%d.keyHeads != 0 || d.headSize%2 != 0 || d.headSize == 0:
		return Network{}, fault.Inputf("model %q: heads must be a multiple of kv_heads, and head_size even", o.Arch)
	case r.Theta <= 1 || d.epsilon == 0:
		return Network{}, fault.Inputf("model %q: theta must be above 1, and epsilon above 0", o.Arch)
	case r.Scaling != "" && (r.Factor == 0 || r.Scaling != "linear" && (r.Original == 0 || r.Low == 0 || r.High <= r.Low)):
		return Network{}, fault.Inputf("model %q: rope=linear needs rope_factor, and the other scalings also "+
			"rope_context, rope_low, and a rope_high above that", o.Arch)
	case o.Activation != nil:
		return Network{}, fault.Inputf("model %q has SwiGLU, and takes no other activation", o.Arch)
	}
	norm := layerNorm(true, d.epsilon)
	block := Sequential(
		preNorm("input_layernorm", norm, "self_attn", f.attention(d), o.Dropout),
		preNorm("post_attention_layernorm", norm, "mlp", d.feedForward(), o.Dropout),
	)
	needs := Needs{Context: d.context, Vocabulary: d.vocabulary, Heads: d.heads, Examples: true, Documents: true}
	return Network{Needs: needs, settings: d.settings(), Build: func(outputs int, _ []int) Layer {
		body := Sequential(
			Named("embed_tokens", SparseGradients(false, embedding(outputs, d.width, transformerStd))),
			Named("layers", blocks(slices.Repeat([]Layer{block}, d.layers))),
			Named("norm", norm),
		)
		return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
			var head Layer = linear{out: outputs, noBias: true, std: transformerStd, last: true}
			if d.tied {
				head = Tied(b.scope + decoderEmbedding)
			}
			return Sequential(Named("model", body), Named("lm_head", head)).Apply(b, x)
		})
	}}, nil
}

func (f decoderFamily) attention(d decoder) Layer {
	return overSequence("attention", func(b *Builder, x *gorgonia.Node, length, width int) (*gorgonia.Node, error) {
		project := func(name string, heads int) *gorgonia.Node {
			y := b.must(name+"_proj", dense(heads*d.headSize, d.attentionBias || f.qkvBias), x)
			if !f.qkNorm || name == "v" {
				return y
			}
			norm := ops.LayerNorm{N: d.headSize, RMS: true, Epsilon: d.epsilon}
			return ops.Call(norm, y, b.param(name+"_norm.weight", Fill(1), d.headSize))
		}
		o := ops.Attention{
			T: length, Width: d.heads * d.headSize, Heads: d.heads, KeyHeads: d.keyHeads, Packed: b.isPacked(x),
			Window: d.window, Rotary: d.rotary,
		}
		mixed := ops.Call(o, project("q", d.heads), project("k", d.keyHeads), project("v", d.keyHeads))
		return b.Apply("o_proj", dense(width, d.attentionBias), mixed)
	})
}

func (d decoder) feedForward() Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		wide := dense(d.hidden, d.mlpBias)
		gated := ops.Call(ops.SwiGLU{}, b.must("gate_proj", wide, x), b.must("up_proj", wide, x))
		return b.Apply("down_proj", dense(d.width, d.mlpBias), gated)
	})
}

// dense is a Transformer's linear layer.
func dense(out int, bias bool) Layer { return linear{out: out, noBias: !bias, std: transformerStd} }

// preNorm is one branch of a pre-norm Transformer block.
func preNorm(normName string, norm Layer, name string, body Layer, dropout float64) Layer {
	layers := Sequential(Named(normName, norm), Named(name, body), Named("dropout_"+name, Dropout(dropout)))
	return Named("", Residual(layers, nil))
}

// blocks is [Sequential] for a Transformer's blocks, of which a pipeline stage needs at least one.
func blocks(all []Layer) Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		b.layers += len(all)
		return Sequential(all...).Apply(b, x)
	})
}

package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
)

const gptEmbedding = "transformer.wte.weight"

func init() {
	Register(Architecture{
		Name: "gpt", Example: "gpt:layers=4,width=256", Input: "text", Configure: configureGPT,
		Published: &Published{
			ModelType:   "gpt2",
			ParseConfig: parseGPT2Config,
			Agrees:      sameHeads,
			Prefix:      "transformer.",
			Tied:        map[string]string{"lm_head.weight": gptEmbedding},
			Ignored:     []string{"attn.bias", "attn.masked_bias"},
		},
	})
}

// configureGPT gives GPT-2, with the parameter names and layouts that it has in Transformers.
func configureGPT(o Options) (Network, error) {
	layers, width := 4, 256
	needs := Needs{Context: defaultContext, Examples: true}
	err := o.Scan(
		Arg{"layers", 2 * maxHiddenLayers, &layers},
		Arg{"width", maxWidth, &width},
		Arg{"heads", maxWidth, &needs.Heads},
		Arg{"context", maxWidth, &needs.Context},
		Arg{"vocab", maxTokens, &needs.Vocabulary},
	)
	if err != nil {
		return Network{}, err
	}
	needs.Heads = cmp.Or(needs.Heads, max(width/64, 1))
	if width%needs.Heads != 0 {
		return Network{}, fault.Inputf("model %q: a width of %d cannot be shared among %d heads", o.Arch, width,
			needs.Heads)
	}
	if o.Activation == nil {
		o.Activation = GELUTanh()
	}
	block := gptBlock(o, layers, width, needs.Heads)
	return Network{Needs: needs, Build: func(outputs int, _ []int) Layer {
		body := Sequential(
			Named("wte", embedding(outputs, width, transformerStd)),
			Named("wpe", positions(needs.Context, 0, transformerStd)),
			Dropout(o.Dropout),
			Named("h", blocks(slices.Repeat([]Layer{block}, layers))),
			Named("ln_f", LayerNorm()),
		)
		return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
			return Sequential(Named("transformer", body), Named("lm_head", Tied(b.scope+gptEmbedding))).Apply(b, x)
		})
	}}, nil
}

// gptBlock is a pre-norm Transformer block.
func gptBlock(o Options, layers, width, heads int) Layer {
	// What adds to the residual stream starts smaller, by the number of such layers.
	residualStd := transformerStd / math.Sqrt(float64(2*layers))
	feedForward := Sequential(
		Named("c_fc", linear{out: 4 * width, inByOut: true, std: transformerStd}),
		o.Activation,
		Named("c_proj", linear{out: width, inByOut: true, std: residualStd}),
	)
	return Sequential(
		preNorm("ln_1", LayerNorm(), "attn", attention(heads, transformerStd, residualStd), o.Dropout),
		preNorm("ln_2", LayerNorm(), "mlp", feedForward, o.Dropout),
	)
}

// gpt2Config is what Gyre reads of Transformers' GPT2Config.
type gpt2Config struct {
	Layers     int    `json:"n_layer"`
	Width      int    `json:"n_embd"`
	Heads      int    `json:"n_head"`
	Context    int    `json:"n_positions"`
	Vocabulary int    `json:"vocab_size"`
	Activation string `json:"activation_function"`
	Hidden     *int   `json:"n_inner"`
}

func parseGPT2Config(config []byte) (Spec, error) {
	c := gpt2Config{Layers: 12, Width: 768, Heads: 12, Context: 1024, Vocabulary: 50257, Activation: "gelu_new"}
	if err := decodeConfig(config, &c, map[string]any{
		"layer_norm_epsilon": 1e-5, "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
		"add_cross_attention": false, "tie_word_embeddings": true,
	}); err != nil {
		return Spec{}, err
	}
	activation, known := publishedActivations[c.Activation]
	switch {
	case !known:
		return Spec{}, unsupported("activation_function", c.Activation)
	case c.Hidden != nil && *c.Hidden != 4*c.Width:
		return Spec{}, unsupported("n_inner", *c.Hidden)
	case activation == "gelu_tanh": // the default
		activation = ""
	}
	const form = "gpt:layers=%d,width=%d,heads=%d,context=%d,vocab=%d"
	return Spec{
		Arch: fmt.Sprintf(form, c.Layers, c.Width, c.Heads, c.Context, c.Vocabulary), Activation: activation,
	}, nil
}

func sameHeads(given, published Spec) bool {
	a, errA := given.Needs()
	b, errB := published.Needs()
	return errA == nil && errB == nil && a.Heads == b.Heads
}

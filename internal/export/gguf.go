package export

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/export/gguf"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer/net"
)

// ggufArchitectures has llama.cpp's name for each of Gyre's.
var ggufArchitectures = map[string]string{
	"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gpt": "gpt2",
}

// ggufNames turns a parameter's name into llama.cpp's.
var ggufNames = strings.NewReplacer(
	"model.embed_tokens", "token_embd", "model.norm", "output_norm", "lm_head", "output", "model.layers", "blk",
	"input_layernorm", "attn_norm", "post_attention_layernorm", "ffn_norm",
	"self_attn.q_proj", "attn_q", "self_attn.k_proj", "attn_k", "self_attn.v_proj", "attn_v",
	"self_attn.o_proj", "attn_output", "self_attn.q_norm", "attn_q_norm", "self_attn.k_norm", "attn_k_norm",
	"mlp.gate_proj", "ffn_gate", "mlp.up_proj", "ffn_up", "mlp.down_proj", "ffn_down",
	// GPT-2
	"transformer.wte", "token_embd", "transformer.wpe", "position_embd", "transformer.ln_f", "output_norm",
	"transformer.h", "blk", "ln_1", "attn_norm", "ln_2", "ffn_norm", "attn.c_attn", "attn_qkv",
	"attn.c_proj", "attn_output", "mlp.c_fc", "ffn_up", "mlp.c_proj", "ffn_down",
)

func writeGGUF(ctx context.Context, s source, o Options) (*Result, error) {
	arch := ggufArchitectures[s.architecture().Name]
	if arch == "" {
		return nil, fault.Inputf("that format is for the language models llama, mistral, qwen2, qwen3 and gpt; " +
			"try --format onnx or hf")
	}
	h := new(gguf.Header)
	h.Set("general.architecture", arch)
	h.Set("general.name", strings.TrimSuffix(storage.Base(o.Out), ".gguf"))
	h.Set("general.file_type", map[dtype]int{f32: 0, bf16: 32}[o.dtype()])
	if err := describeTokenizer(h, s.Schema); err != nil {
		return nil, err
	}
	network, err := net.Merge(ctx, s.Description, s.stored)
	if err != nil {
		return nil, err
	}
	r, d := &Result{Files: []string{o.Out}}, s.decoder(network)
	if err := d.checkGGUF(arch, s.textLength()); err != nil {
		return nil, err
	} else if d.Window > 0 && d.Window < d.Context {
		d.Context = d.Window
		r.Notes = append(
			r.Notes,
			fmt.Sprintf("llama.cpp has no sliding window for this model, so its context is %d", d.Window),
		)
	}
	d.describe(h, arch)
	entries := d.ggufEntries(network, o.dtype())
	for _, e := range entries {
		shape := slices.Clone(e.Shape)
		if net.IsInByOut(e.Name) {
			slices.Reverse(shape)
		}
		h.AddTensor(e.as, shape, map[dtype]gguf.Type{f32: gguf.F32, bf16: gguf.BF16}[e.dtype], e.dtype.bytes(shape...))
	}
	return r, writeFile(ctx, o.Out, func(w io.Writer) error {
		if _, err := w.Write(h.Bytes()); err != nil {
			return err
		}
		return eachEntry(ctx, network, entries, func(e entry) error {
			if err := e.dtype.write(w, d.reorder(e, arch)); err != nil {
				return err
			}
			_, err := w.Write(gguf.Padding(e.dtype.bytes(e.Shape...)))
			return err
		})
	})
}

// checkGGUF refuses what llama.cpp would compute otherwise. length is the most tokens that the model was trained on.
func (d decoder) checkGGUF(arch string, length int) error {
	var lacks string
	switch {
	case arch == "gpt2" && d.activation != "gelu_tanh":
		lacks = "the activation " + d.activation
	case d.Window > 0 && d.Window < length:
		lacks = fmt.Sprintf("a sliding_window of %d, within texts of %d tokens", d.Window, length)
	case arch != "llama" && d.AttentionBias:
		lacks = "attention_bias"
	case arch != "llama" && d.MLPBias:
		lacks = "mlp_bias"
	case arch != "llama" && d.Rope == "llama3":
		lacks = "llama3's RoPE scaling"
	case arch == "qwen2" && d.Heads*d.HeadSize != d.Width:
		lacks = "a head_dim of its own"
	case d.Rope == "yarn" && (d.Low != 1 || d.High != 32):
		lacks = "its own beta_slow or beta_fast for YaRN"
	case d.Rope == "yarn" && math.Abs(d.Magnitude-1-0.1*math.Log(d.Factor)) > 1e-6,
		d.Rope != "yarn" && cmp.Or(d.Magnitude, 1) != 1:
		lacks = "its own attention_factor for RoPE"
	default:
		return nil
	}
	return fault.Inputf("it has %s, which llama.cpp's %s cannot express; try --format hf", lacks, arch)
}

func (d decoder) describe(h *gguf.Header, arch string) {
	set := func(key string, value any) { h.Set(arch+"."+key, value) }
	set("block_count", d.Layers)
	set("context_length", d.Context)
	set("embedding_length", d.Width)
	set("feed_forward_length", d.Hidden)
	if set("attention.head_count", d.Heads); arch == "gpt2" {
		set("attention.layer_norm_epsilon", float32(d.Epsilon))
		return
	}
	set("attention.head_count_kv", d.KeyHeads)
	set("attention.key_length", d.HeadSize)
	set("attention.value_length", d.HeadSize)
	set("attention.layer_norm_rms_epsilon", float32(d.Epsilon))
	set("rope.dimension_count", d.HeadSize)
	if set("rope.freq_base", float32(d.Theta)); d.Rope == "linear" || d.Rope == "yarn" {
		set("rope.scaling.type", d.Rope)
		set("rope.scaling.factor", float32(d.Factor))
	}
	if d.Rope == "yarn" {
		set("rope.scaling.original_context_length", d.Original)
	}
}

// ggufEntries gives the type only to matrices that are multiplied, since llama.cpp adds the others in float32.
func (d decoder) ggufEntries(network *net.Merged, matrices dtype) (entries []entry) {
	for _, t := range network.Params {
		e := entry{t, ggufNames.Replace(t.Name), f32}
		if len(t.Shape) == 2 && e.as != "position_embd.weight" {
			e.dtype = matrices
		}
		entries = append(entries, e)
	}
	if d.Rope != "llama3" {
		return entries
	}
	divisors := make([]float32, d.HeadSize/2)
	for i := range divisors {
		turns := float64(d.Original) / math.Pow(d.Theta, float64(2*i)/float64(d.HeadSize)) / (2 * math.Pi)
		kept := min(max((turns-d.Low)/(d.High-d.Low), 0), 1)
		divisors[i] = float32(1 / (kept + (1-kept)/d.Factor))
	}
	return append(
		entries,
		entry{checkpoint.Tensor{Shape: []int{len(divisors)}, Data: divisors}, "rope_freqs.weight", f32},
	)
}

// reorder returns a tensor's values as llama.cpp wants them. Its matrices have the outputs first. Its Llama rotates
// neighbouring values of a head, where Transformers' rotates those that are half a head apart.
func (d decoder) reorder(e entry, arch string) []float32 {
	rotated := arch == "llama" && (strings.Contains(e.as, ".attn_q.") || strings.Contains(e.as, ".attn_k."))
	if !rotated && !net.IsInByOut(e.Name) {
		return e.Data
	}
	values, rows := make([]float32, len(e.Data)), e.Shape[0]
	width := len(values) / rows
	if !rotated {
		kernel.Transpose(values, e.Data, rows, width, rows, width)
		return values
	}
	for row := range rows {
		within := row % d.HeadSize
		from := row - within + within/2 + within%2*d.HeadSize/2
		copy(values[row*width:], e.Data[from*width:][:width])
	}
	return values
}

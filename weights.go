package gyre

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/pattern"
	"github.com/gyre/gyre/internal/storage"
	"github.com/gyre/gyre/internal/tensors"
	"github.com/gyre/gyre/model"
)

var (
	// wrappers are what DistributedDataParallel and torch.compile put before names.
	wrappers = regexp.MustCompile(`^(module\.|_orig_mod\.)+`)
	// bookkeeping is what PyTorch and older Transformers save beside the weights.
	bookkeeping = regexp.MustCompile(`(^|\.)(num_batches_tracked|attn\.(masked_)?bias)$`)
)

// LoadWeights sets m's parameters to those at path, which is as for [checkpoint.ReadWeights]. Names and shapes must
// agree, except under the names in reset, which are as in [model.Config].Frozen and keep their values.
// Of a model that is split it reads only this rank's part.
func LoadWeights(ctx context.Context, m *model.Model, path string, reset ...string) error {
	const embedding, head = "transformer.wte.weight", "lm_head.weight"
	files, err := checkpoint.InspectWeights(ctx, path)
	if err != nil {
		return err
	}
	live, stored, own := tensors.View(m.Params()), slices.Clone(files.Weights), map[string]checkpoint.Tensor{}
	var names []string
	for _, t := range live {
		names, own[t.Name] = append(names, t.Name), t
	}
	has := func(name string) bool { return own[name].Name != "" }
	storedAs := map[string]string{}
	for i := range stored {
		t := &stored[i]
		if !has(t.Name) {
			t.Name = wrappers.ReplaceAllString(t.Name, "")
		}
		if !has(t.Name) && has("transformer."+t.Name) { // from GPT2Model, which has no head
			t.Name = "transformer." + t.Name
		}
		names, storedAs[t.Name] = append(names, t.Name), files.Weights[i].Name
	}
	if err := pattern.Check(reset, names); err != nil {
		return fault.Inputf("reset: %w", err)
	}
	var tied bool
	if like := own[embedding]; !has(head) && storedAs[head] != "" && has(embedding) {
		both := []checkpoint.Tensor{like, like}
		for i, name := range []string{embedding, head} {
			both[i].Name, both[i].Data = storedAs[name], make([]float32, len(like.Data))
		}
		tied = files.Fill(both, nil, 0) == nil && slices.Equal(both[0].Data, both[1].Data)
	}
	unwanted := func(t checkpoint.Tensor) bool {
		return pattern.Match(reset, t.Name) || !has(t.Name) && (tied && t.Name == head || bookkeeping.MatchString(t.Name))
	}
	live = slices.DeleteFunc(live, unwanted)
	if err := tensors.Match(live, slices.DeleteFunc(stored, unwanted)); err != nil {
		return fmt.Errorf("%s: %w; to leave some layers out, name them in reset (--reset)", path, err)
	}
	for i := range live {
		live[i].Name = storedAs[live[i].Name]
	}
	return files.Fill(live, nil, 0)
}

// gpt2Config is what Gyre reads of Transformers' config.json.
type gpt2Config struct {
	Type       string  `json:"model_type"`
	Layers     int     `json:"n_layer"`
	Width      int     `json:"n_embd"`
	Heads      int     `json:"n_head"`
	Context    int     `json:"n_positions"`
	Vocabulary int     `json:"vocab_size"`
	Activation string  `json:"activation_function"`
	Epsilon    float64 `json:"layer_norm_epsilon"`
	Scaled     bool    `json:"scale_attn_weights"`
	ByLayer    bool    `json:"scale_attn_by_inverse_layer_idx"`
}

// withConfig takes the model and the tokenizer from a Hugging Face model's folder, if Weights is in one.
// The weights' shapes alone would not tell the number of heads.
func (j Job) withConfig(ctx context.Context) (Job, error) {
	const maxBytes = 1 << 20
	dir := j.Weights
	if strings.HasSuffix(storage.Bare(dir), ".safetensors") {
		dir = storage.Dir(dir)
	}
	if len(j.Layers) > 0 || j.Model != "" && !strings.HasPrefix(j.Model, "gpt") {
		return j, nil
	}
	found, err := storage.Stat(ctx, storage.Join(dir, "config.json"))
	if errors.Is(err, fault.ErrInput) {
		return j, nil // reading the weights will say if the path is wrong
	} else if err != nil {
		return j, err
	}
	c := gpt2Config{Layers: 12, Width: 768, Heads: 12, Context: 1024, Vocabulary: 50257, Activation: "gelu_new", Epsilon: 1e-5, Scaled: true}
	file, err := storage.Open(ctx, found.Object)
	if err == nil {
		err = cmp.Or(json.NewDecoder(io.NewSectionReader(file, 0, min(file.Size(), maxBytes))).Decode(&c), file.Close())
	}
	activation, known := map[string]string{"gelu_new": "", "gelu_pytorch_tanh": "", "gelu": "gelu", "relu": "relu"}[c.Activation]
	described := fmt.Sprintf("gpt:layers=%d,width=%d,heads=%d,context=%d,vocab=%d", c.Layers, c.Width, c.Heads, c.Context, c.Vocabulary)
	given, _ := j.modelSpec().Needs()
	switch {
	case err != nil:
		return j, storage.Blame(fault.Inputf("%s: %w", found.Path, err))
	case c.Type != "gpt2":
		return j, fault.Inputf("%s: the model's type is %q, and Gyre has only gpt2", found.Path, c.Type)
	case !known || c.Epsilon != 1e-5 || !c.Scaled || c.ByLayer:
		return j, fault.Inputf("%s: Gyre lacks this activation_function, layer_norm_epsilon or scaling of attention", found.Path)
	case j.Model == "" || j.Model == "gpt":
		j.Model = described
	case given.Heads != c.Heads:
		return j, fault.Inputf("the model is %q, but %s describes %q; leave the model out", j.Model, found.Path, described)
	}
	j.Activation = cmp.Or(j.Activation, activation)
	if tokenizer, err := storage.Stat(ctx, storage.Join(dir, "tokenizer.json")); err == nil {
		j.Tokenizer = cmp.Or(j.Tokenizer, tokenizer.Path)
	}
	return j, nil
}

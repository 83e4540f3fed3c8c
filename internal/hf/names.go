package hf

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/model"
)

// A model that was built by hand does not know its architecture, so these functions try the rules of all.

func published() (all []*model.Published) {
	for _, a := range model.Architectures() {
		if a.Published != nil {
			all = append(all, a.Published)
		}
	}
	return all
}

// wrappers are what DistributedDataParallel, torch.compile and PEFT put before names.
var wrappers = regexp.MustCompile(`^(module\.|_orig_mod\.|base_model\.model\.)+`)

// vitModules has parts of the names of ViT's layers: in a model's files, and in the modules of Transformers 5.17. An
// adapter has the latter.
var vitModules = [][2]string{
	{"vit.encoder.layer.", "vit.layers."}, {"attention.attention.query", "attention.q_proj"},
	{"attention.attention.key", "attention.k_proj"}, {"attention.attention.value", "attention.v_proj"},
	{"attention.output.dense", "attention.o_proj"}, {"intermediate.dense", "mlp.fc1"}, {"output.dense", "mlp.fc2"},
}

func renameViT(name string, from, to int) string {
	if strings.HasPrefix(name, vitModules[0][from]) {
		for _, pair := range vitModules {
			name = strings.Replace(name, pair[from], pair[to], 1)
		}
	}
	return name
}

// ModuleName returns the name that a parameter has in a model that Transformers has loaded.
func ModuleName(parameter string) string { return renameViT(parameter, 0, 1) }

// unwrapped undoes wrappers and [ModuleName].
func unwrapped(name string) string { return renameViT(wrappers.ReplaceAllString(name, ""), 1, 0) }

// modernized has the names that TensorFlow's BERT gave a norm's parameters.
var modernized = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")

// ParameterName returns the name under which a model has a stored tensor. has says which parameters it has.
func ParameterName(stored string, has func(string) bool) string {
	if has(stored) {
		return stored
	}
	name := modernized.Replace(unwrapped(stored))
	for _, p := range published() {
		if !has(name) && has(p.Prefix+name) {
			return p.Prefix + name
		}
	}
	return name
}

// TiedTo returns the parameter that a stored tensor may be a copy of, or "".
func TiedTo(name string) string {
	for _, p := range published() {
		if original := p.Tied[name]; original != "" {
			return original
		}
	}
	return ""
}

// IsBookkeeping reports whether a tensor is one that PyTorch or Transformers saves beside the weights.
func IsBookkeeping(name string) bool {
	return strings.HasSuffix("."+name, ".num_batches_tracked") ||
		slices.ContainsFunc(published(), func(p *model.Published) bool { return p.Ignores(name) })
}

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

// modernized has the names that TensorFlow's BERT gave a norm's parameters.
var modernized = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")

// ParameterName returns the name under which a model has a stored tensor. has says which parameters it has.
func ParameterName(stored string, has func(string) bool) string {
	if has(stored) {
		return stored
	}
	name := modernized.Replace(wrappers.ReplaceAllString(stored, ""))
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

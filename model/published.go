package model

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/pattern"
)

// Published describes an architecture's models as Transformers saves them.
type Published struct {
	// ModelType is the model_type of config.json.
	ModelType string
	// ParseConfig turns config.json into a Spec. It refuses fields that would change the result and are not supported.
	ParseConfig func(config []byte) (Spec, error)
	// Agrees reports whether a Spec that the user gave fits one from ParseConfig. It compares only what the weights'
	// shapes do not show, such as the number of heads. Nil accepts any Spec of the architecture.
	Agrees func(given, published Spec) bool
	// Prefix is missing from the tensors' names in a file that was saved without the model's head.
	Prefix string
	// Tied maps the name of a tensor that a file may hold to the name of the parameter that it is a copy of.
	Tied map[string]string
	// Ignored has the last parts of the names of tensors that are not weights, such as "attn.masked_bias".
	Ignored []string
	// Head has the layers that predict labels. Those that a file lacks start afresh, and so does the last if the labels
	// differ. LoRA trains them in full.
	Head []string
	// OtherHeads has the layers that a file may hold for other tasks, such as masked language modelling.
	OtherHeads []string
}

// Ignores reports whether the name of a tensor ends in one of Ignored.
func (p *Published) Ignores(name string) bool {
	return slices.ContainsFunc(p.Ignored, func(end string) bool { return strings.HasSuffix("."+name, "."+end) })
}

// InHead reports whether a parameter belongs to one of the layers of Head.
func (p *Published) InHead(name string) bool { return pattern.Match(p.Head, name) }

// decodeConfig reads a config.json into a struct. It refuses a field of only that has any other value than the one
// given there, or null.
func decodeConfig(config []byte, into any, only map[string]any) error {
	var fields map[string]any
	for _, target := range []any{into, &fields} {
		if err := json.NewDecoder(bytes.NewReader(config)).Decode(target); err != nil {
			return fault.Input(err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(only)) {
		if value := fields[name]; value != nil && !reflect.DeepEqual(value, only[name]) {
			return unsupported(name, value)
		}
	}
	return nil
}

func unsupported(field string, value any) error {
	text, _ := json.Marshal(value) // it came from JSON
	return fault.Inputf("%s is %.80s, which Gyre does not support", field, text)
}

// publishedActivations has the activation of a Spec for each of Transformers' names.
var publishedActivations = map[string]string{
	"gelu": "gelu", "gelu_python": "gelu", "relu": "relu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh",
}

// checked returns a Spec from a config.json, unless its architecture refuses it.
func checked(s Spec) (Spec, error) {
	_, err := s.network()
	return s, err
}

// sameArch is the Agrees of an architecture whose settings mostly do not show in the weights.
func sameArch(given, published Spec) bool { return given.Arch == published.Arch }

package model

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
)

const (
	maxHiddenLayers = 64
	maxWidth        = 1 << 16
	// defaultContext is the length of a sequence of tokens.
	defaultContext = 256
)

// Spec describes a network in a form that can be typed and stored.
type Spec struct {
	// Arch names an [Architecture], with its arguments after a colon, such as "mlp:256,256". See [Examples].
	Arch string `json:"arch"`
	// Layers, in place of Arch, lists a network's layers.
	Layers []LayerSpec `json:"layers,omitempty"`
	// Activation follows each hidden layer: "relu", "gelu", "gelu_tanh" or "tanh". The default is the architecture's.
	Activation string `json:"activation,omitempty"`
	// Dropout, if not zero, is the probability of the architecture's Dropout layers.
	Dropout float64 `json:"dropout,omitempty"`
	// Shape, if it is set, has the axes of a row of the input, such as an image's.
	Shape []int `json:"shape,omitempty"`
	// Embeddings, for an architecture with EmbedsIDs, says that a row ends in ids, and has the number of values
	// of each column.
	Embeddings []int `json:"embeddings,omitempty"`
	// Lengths, if it is set, has for each of those columns the length of its padded lists, or 0 for a single id.
	Lengths []int `json:"lengths,omitempty"`
	// Columns, if it is set, names the parts of a table's row, in their order.
	Columns []Column `json:"columns,omitempty"`
}

// Needs is what a network expects of its data.
type Needs struct {
	// Input is "table", "images", "text", "graph", or "" if it takes any row of numbers.
	Input string
	// Context, Vocabulary and Heads are for text, where they are not zero. Hops is for a graph.
	Context, Vocabulary, Heads, Hops int
	// Predicts is for text. It is "" for the next token, "label" for a column of classes or numbers, or "embedding" for
	// a vector that is trained on pairs of texts.
	Predicts string
	// Examples says that the network can take packed examples. See [Config].Sequences. With Documents, each row of a
	// table of plain text is one, and is not joined to the next.
	Examples, Documents bool
	// TokenTypes asks for the ids of a pair's second text with Vocabulary added.
	TokenTypes bool
	// EmbeddingWidth, with EmbedsIDs, is that of a row of a table. 0 stands for the number of outputs.
	EmbeddingWidth int
}

// With returns s with one more argument in its Arch. A value of true is written as the name alone.
func (s Spec) With(name string, value any) Spec {
	if strings.Contains(s.Arch, ":") {
		s.Arch += "," + name
	} else {
		s.Arch += ":" + name
	}
	if value != true {
		s.Arch += fmt.Sprint("=", value)
	}
	return s
}

// network checks the spec and configures its architecture.
func (s Spec) network() (Network, error) {
	if err := cmp.Or(checkActivation(s.Activation), checkDropout(s.Dropout)); err != nil {
		return Network{}, fault.Input(err)
	}
	if len(s.Layers) > 0 {
		if s.Arch != "" || s.Activation != "" || s.Dropout != 0 {
			return Network{}, fault.Inputf(
				"a list of layers is the whole network, so leave out model, activation and dropout")
		}
		return listNetwork(s.Layers)
	}
	a, known := s.Architecture()
	o := Options{
		Arch: s.Arch, Activation: activations[cmp.Or(s.Activation, a.Activation)], Dropout: s.Dropout,
		Embeddings: s.Embeddings, Lengths: s.Lengths, Columns: s.Columns,
	}
	name, args, hasArgs := strings.Cut(s.Arch, ":")
	if hasArgs {
		o.Args = strings.Split(args, ",")
	}
	switch {
	case name == "" || hasArgs && args == "":
		return Network{}, malformed(s.Arch)
	case !known:
		var names []string
		for _, a := range Architectures() {
			names = append(names, a.Name)
		}
		const own = "; a model of your own trains only in a program that calls model.Register for it"
		return Network{}, fault.Inputf("unknown model %q (write one like %s)%s", s.Arch, quotedExamples(),
			cmp.Or(suggest.Hint(name, names), own))
	case len(o.Args) > maxHiddenLayers:
		return Network{}, fault.Inputf("the model has %d hidden layers; the limit is %d", len(o.Args), maxHiddenLayers)
	}
	n, err := a.Configure(o)
	if err != nil {
		return Network{}, fault.Input(err)
	} else if n.Build == nil {
		return Network{}, fault.Inputf("model %q: its Configure returned a Network with no Build", s.Arch)
	}
	n.Needs.Input = a.Input
	return n, nil
}

// Needs checks the spec, and says what data it is for.
func (s Spec) Needs() (Needs, error) {
	n, err := s.network()
	return n.Needs, err
}

// Build returns the network, whose last layer has the given number of outputs: for text, that of the tokens.
func (s Spec) Build(outputs int) (Layer, error) {
	n, err := s.network()
	if err != nil {
		return nil, err
	} else if outputs < 1 {
		return nil, fault.Inputf("a model needs at least one output, not %d", outputs)
	}
	net := n.Build(outputs, s.Shape)
	if len(s.Shape) > 1 {
		net = Sequential(Named("", Reshape(s.Shape...)), Named("", net))
	}
	return net, nil
}

// unknown is the error for a setting that is not one of the choices.
func unknown(setting, typed string, choices ...string) error {
	return fault.Inputf("unknown %s %q (one of %s)%s", setting, typed, strings.Join(choices, ", "),
		suggest.Hint(typed, choices))
}

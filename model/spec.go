package model

import (
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/suggest"
)

const (
	maxHiddenLayers = 64
	maxWidth        = 1 << 16
)

// Spec describes a built-in network in a form that can be typed and stored.
type Spec struct {
	// Arch is "linear", or "mlp:" and the widths of the hidden layers, such as "mlp:256,256".
	Arch string `json:"arch"`
	// Activation follows each hidden layer: "relu" (the default), "gelu" or "tanh".
	Activation string `json:"activation,omitempty"`
	// Dropout, if not zero, is the probability of a Dropout layer after each activation.
	Dropout float64 `json:"dropout,omitempty"`
}

// Build returns the network as a [Sequential] whose last layer has the given number of outputs.
func (s Spec) Build(outputs int) (Layer, error) {
	widths, err := s.widths()
	if err != nil {
		return nil, err
	}
	activation, err := s.activation()
	if err != nil {
		return nil, err
	}
	if err := checkDropout(s.Dropout); err != nil {
		return nil, fault.Input(err)
	}
	if s.Dropout > 0 && len(widths) == 0 {
		return nil, fault.Inputf(`model "linear" has no hidden layer to apply dropout to; use one such as "mlp:256"`)
	}
	if outputs < 1 {
		return nil, fault.Inputf("a model needs at least one output, not %d", outputs)
	}
	var layers []Layer
	var params, in int64 = 0, 1
	for _, width := range widths {
		layers = append(layers, Linear(width), activation)
		if s.Dropout > 0 {
			layers = append(layers, Dropout(s.Dropout))
		}
		params += (in + 1) * int64(width)
		in = int64(width)
	}
	if params > maxValues {
		return nil, fault.Inputf("model %q has at least %d parameters; the limit is %d", s.Arch, params, maxValues)
	}
	return Sequential(append(layers, Linear(outputs))...), nil
}

func (s Spec) widths() ([]int, error) {
	const forms = `"linear", or "mlp:" and the hidden widths, such as "mlp:256,256"`
	kind, list, hasList := strings.Cut(s.Arch, ":")
	switch {
	case kind == "linear" && !hasList:
		return nil, nil
	case kind == "" || kind == "linear" || kind == "mlp" && list == "":
		return nil, fault.Inputf("model %q: write %s", s.Arch, forms)
	case kind != "mlp":
		return nil, fault.Inputf("unknown model %q (write %s)%s", s.Arch, forms, suggest.Hint(kind, []string{"linear", "mlp"}))
	}
	fields := strings.Split(list, ",")
	if len(fields) > maxHiddenLayers {
		return nil, fault.Inputf("the model has %d hidden layers; the limit is %d", len(fields), maxHiddenLayers)
	}
	widths := make([]int, len(fields))
	for i, field := range fields {
		width, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || width < 1 || width > maxWidth {
			return nil, fault.Inputf("model %q: width %q is not a whole number from 1 to %d", s.Arch, field, maxWidth)
		}
		widths[i] = width
	}
	return widths, nil
}

func (s Spec) activation() (Layer, error) {
	switch s.Activation {
	case "", "relu":
		return ReLU(), nil
	case "gelu":
		return GELU(), nil
	case "tanh":
		return Tanh(), nil
	}
	return nil, unknown("activation", s.Activation, "relu", "gelu", "tanh")
}

// unknown is the error for a setting that is not one of the choices.
func unknown(setting, typed string, choices ...string) error {
	return fault.Inputf("unknown %s %q (one of %s)%s", setting, typed, strings.Join(choices, ", "), suggest.Hint(typed, choices))
}

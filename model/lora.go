package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/model/internal/ops"
)

// LoRA describes low-rank adapters (Hu et al., 2021). A linear layer with one adds Alpha/Rank times B·A·x to its
// result. The parameters are PEFT's: "lora_A.weight", drawn as a linear layer's, and "lora_B.weight", which starts at
// zero.
type LoRA struct {
	Rank int
	// Alpha is twice the rank if it is 0.
	Alpha float64
	// Dropout is that of an adapter's input.
	Dropout float64
	// Targets has the layers to adapt, by their names or the ends of those, such as "q_proj". By default they are all
	// whose weights are frozen. The layer that gives a published network's outputs is never adapted.
	Targets []string
}

// Check reports a setting that is out of range.
func (l LoRA) Check() error {
	const mostRank = 1024
	if l.Rank < 0 || l.Rank > mostRank {
		return fault.Inputf("LoRA's rank is %d; it must be from 1 to %d", l.Rank, mostRank)
	}
	return fault.Input(cmp.Or(checkAmount("LoRA's alpha", l.Alpha), checkDropout(l.Dropout)))
}

func targets(target, layer string) bool { return strings.HasSuffix("."+layer, "."+target) }

// Names reports whether Targets names a layer.
func (l LoRA) Names(layer string) bool {
	return slices.ContainsFunc(l.Targets, func(target string) bool { return targets(target, layer) })
}

// checkTargets takes the names of a network's linear layers, and of those that got adapters.
func (l LoRA) checkTargets(layers, adapted []string) error {
	if l.Rank == 0 {
		return nil
	}
	var known []string
	for _, layer := range layers {
		known = append(known, layer[strings.LastIndexByte(layer, '.')+1:])
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, target := range l.Targets {
		if !slices.ContainsFunc(adapted, func(layer string) bool { return targets(target, layer) }) {
			return fmt.Errorf("LoRA's target %q is none of the frozen linear layers (%s)%s", target,
				strings.Join(known, ", "), suggest.Hint(target, known))
		}
	}
	if len(adapted) == 0 {
		return errors.New("LoRA adapts frozen linear layers, and the model has none; " +
			"leave it out, and name the layers that should not change in freeze (--freeze)")
	}
	return nil
}

// adapt takes the input and the result of the current linear layer, and adds its adapter if it is to have one.
func (b *Builder) adapt(x, y *gorgonia.Node) (*gorgonia.Node, error) {
	l, layer := b.config.LoRA, strings.TrimSuffix(b.scope, ".")
	if l.Rank == 0 || !b.isFrozen(b.scope+"weight") {
		return y, nil
	}
	b.linear = append(b.linear, layer)
	if len(l.Targets) > 0 && !l.Names(layer) {
		return y, nil
	}
	b.adapted = append(b.adapted, layer)
	in, out, rows := lastWidth(x), lastWidth(y), ops.Size(x)/lastWidth(x)
	x, err := b.Apply("lora_dropout", Dropout(l.Dropout), x)
	if err != nil {
		return nil, err
	}
	down := b.param("lora_A.weight", Uniform(1/math.Sqrt(float64(in))), l.Rank, in)
	x = ops.Call(ops.MatMul{M: rows, N: l.Rank, K: in, TransB: true}, x, down)
	x = ops.WithScalar(ops.Mul, x, float32(cmp.Or(l.Alpha/float64(l.Rank), 2)))
	x = ops.Call(ops.MatMul{M: rows, N: out, K: l.Rank, TransB: true}, x, b.param("lora_B.weight", nil, out, l.Rank))
	return ops.Call(ops.Add, y, x), nil
}

package model

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// An Input is one of a model's named inputs. A row of features holds them one after another, so a data set's columns
// can feed them in order. [Model.Pack] makes such rows from a slice for each.
type Input struct {
	Name string
	// Shape is that of one row's values. Without it, a row has one.
	Shape []int
	// Type is "float32" (the default), "int32" or "int64". Integers are ids for an [Embedding], and come only from Pack.
	Type string
}

var inputTypes = map[string]ops.Type{"": ops.Float32, "float32": ops.Float32, "int32": ops.Int32, "int64": ops.Int64}

func (in Input) size() int { return dims.Product(in.Shape) }

func (in Input) hasIntegers() bool { return inputTypes[in.Type] != ops.Float32 }

// words returns how much of a row the input takes.
func (in Input) words() int { return inputTypes[in.Type].Words(in.size()) }

// resolveInputs checks the named inputs, and sets the width of a row from them.
func (c *Config) resolveInputs() error {
	if len(c.NamedInputs) == 0 {
		return nil
	}
	c.NamedInputs = slices.Clone(c.NamedInputs)
	width, seen := 0, map[string]bool{"": true}
	for i, in := range c.NamedInputs {
		if seen[in.Name] {
			return fault.Inputf("input %d is named %q; give each input its own name", i, in.Name)
		} else if _, known := inputTypes[in.Type]; !known {
			return fmt.Errorf("input %q: %w", in.Name, unknown("type", in.Type, "float32", "int32", "int64"))
		} else if err := checkShape(in.Shape); err != nil {
			return fault.Inputf("input %q: %w", in.Name, err)
		}
		if c.NamedInputs[i].Shape = slices.Clone(in.Shape); len(in.Shape) == 0 {
			c.NamedInputs[i].Shape = []int{1}
		}
		width, seen[in.Name] = width+in.words(), true
	}
	if c.Inputs != 0 && c.Inputs != width {
		return fault.Inputf("a row has %d features, and the named inputs take %d", c.Inputs, width)
	}
	c.Inputs = width
	return nil
}

// Pack makes rows of features from a []float32, []int32 or []int64 for each of [Config].NamedInputs. The result is for
// Batch.X and Predict. It holds integers bit for bit, so copy it, but do no arithmetic on it.
func (m *Model) Pack(inputs map[string]any) (x []float32, rows int, _ error) {
	c := &m.config
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if !slices.ContainsFunc(c.NamedInputs, func(in Input) bool { return in.Name == name }) {
			return nil, 0, unknown("input", name, c.inputNames()...)
		}
	}
	offset := 0
	for i, in := range c.NamedInputs {
		t := inputTypes[in.Type]
		words, ok := wordsOf(inputs[in.Name], t)
		if i == 0 {
			rows = len(words) / in.words()
			x = make([]float32, rows*c.Inputs)
		}
		switch {
		case inputs[in.Name] == nil:
			return nil, 0, fault.Inputf("input %q is missing; if the outputs do not depend on it, give zeros", in.Name)
		case !ok:
			return nil, 0, fault.Inputf("input %q needs a []%v, not %T", in.Name, t, inputs[in.Name])
		case len(words) != rows*in.words():
			return nil, 0, fault.Inputf("input %q has %d values, which is not %d rows of %d",
				in.Name, len(words)/t.Words(1), rows, in.size())
		}
		for row := range rows {
			copy(x[row*c.Inputs+offset:][:in.words()], words[row*in.words():])
		}
		offset += in.words()
	}
	return x, rows, nil
}

// wordsOf returns the memory of a slice, if it is of the given type.
func wordsOf(values any, t ops.Type) (words []float32, ok bool) {
	switch v := values.(type) {
	case []float32:
		return v, t == ops.Float32
	case []int32:
		words = make([]float32, len(v))
		copy(ops.NewTensor(ops.Int32, len(v), words).I32(), v)
		return words, t == ops.Int32
	case []int64:
		for _, n := range v { // both of Gyre's processors are little-endian
			words = append(words, math.Float32frombits(uint32(n)), math.Float32frombits(uint32(n>>32)))
		}
		return words, t == ops.Int64
	}
	return nil, false
}

func (c *Config) inputNames() (names []string) {
	for _, in := range c.NamedInputs {
		names = append(names, in.Name)
	}
	return names
}

// clearIntegers sets the integer inputs of some rows to zero.
func (c *Config) clearIntegers(x []float32) {
	for len(c.NamedInputs) > 0 && len(x) > 0 {
		for _, in := range c.NamedInputs {
			if in.hasIntegers() {
				clear(x[:in.words()])
			}
			x = x[in.words():]
		}
	}
}

// splitFeatures names each input's part of the rows x.
func (b *Builder) splitFeatures(x *gorgonia.Node, inputs []Input) {
	offset := 0
	for _, in := range inputs {
		var o ops.Op = ops.Gather(ops.Slice(x.Shape(), 1, offset, in.words(), 1))
		if t := inputTypes[in.Type]; t != ops.Float32 {
			o = ops.Field{Type: t, Offset: offset, Count: in.size(), RowWords: lastWidth(x)}
		}
		b.named[in.Name] = ops.Apply(o, append([]int{b.rows}, in.Shape...), x)
		b.inputs[in.Name] = b.named[in.Name]
		offset += in.words()
	}
}

// Value returns one of [Config].NamedInputs, or what an earlier call of [Builder.Output] has named.
func (b *Builder) Value(name string) (*gorgonia.Node, error) {
	if len(b.named) == 0 {
		return nil, fmt.Errorf("there is no value %q, since the model has no NamedInputs", name)
	} else if b.named[name] == nil {
		return nil, unknown("named input or output", name, slices.Sorted(maps.Keys(b.named))...)
	}
	return b.named[name], nil
}

// bindInputs substitutes a named input for each plain gorgonia input that has its name and no value.
func (b *Builder) bindInputs() error {
	for _, n := range b.graph.AllNodes() {
		if _, known := b.sources[n]; known || !n.IsVar() || n.Value() != nil || b.inputs[n.Name()] == nil {
			continue
		}
		named := b.inputs[n.Name()]
		if n.Dims() == 0 || n.Shape()[0] != b.rows || ops.Size(n) != ops.Size(named) {
			return fmt.Errorf("input %q is %s in the graph, and %s in NamedInputs", n.Name(), b.describe(n),
				b.describe(named))
		}
		b.substitutes[n] = named
	}
	return nil
}

// checkIntegers refuses a graph in which anything but an embedding's lookup reads an integer input.
func (c *Config) checkIntegers(g *ir.Graph) error {
	names := map[*ir.Node]string{}
	refuse := func(n *ir.Node) error {
		return fmt.Errorf("input %q has integers, which only an Embedding takes; to compute with it, make it float32",
			names[n])
	}
	for _, n := range ir.Sorted(g.Result) {
		field, isField := n.Op.(ops.Field)
		for i, offset := 0, 0; isField && offset <= field.Offset; i++ {
			names[n], offset = c.NamedInputs[i].Name, offset+c.NamedInputs[i].words()
		}
		for i, in := range n.In {
			_, looksUp := n.Op.(ops.Embedding)
			if _, reshapes := n.Op.(ops.Identity); reshapes {
				names[n] = names[in]
			} else if names[in] != "" && (!looksUp || i > 0) {
				return refuse(in)
			}
		}
	}
	if names[g.Result] != "" {
		return refuse(g.Result)
	}
	return nil
}

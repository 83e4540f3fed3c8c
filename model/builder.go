package model

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/rng"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// maxValues bounds a rank's parameters, 4 GiB of them, so that a slip of the finger is an error
// and not the end of the process.
const maxValues = 1 << 30

// Builder is the graph that a layer or a loss adds to. It is valid only during that call.
type Builder struct {
	graph    *gorgonia.ExprGraph
	rows     int
	training bool
	seed     rng.Key
	scope    string // the path of the current layer, with a final dot unless empty

	sources  map[*gorgonia.Node]ir.Source
	declared map[string]declared // the parameters that Param made
	streams  map[string]int      // random streams that each scope has taken

	// sparse is the choice of the innermost SparseGradients, or nil. tables has it for each embedding's table, by name.
	sparse *bool
	tables map[string]*bool

	// named has the named inputs and outputs. inputs has only the first, and outputs the values of each in a row.
	named, inputs map[string]*gorgonia.Node
	outputs       map[string]int

	inLoss, gathers bool
	total           int // as in planKey

	// dtype is the type that gorgonia sees the builder's inputs in.
	dtype tensor.Dtype
	// substitutes has the nodes that are imported in place of gorgonia's stateful ones, and of named inputs.
	substitutes map[*gorgonia.Node]*gorgonia.Node
	spans       []span // in the order in which the layers ended

	config *Config
	// tokens, unless it is zero, says that the pass is packed. Its input then has the shape [1, tokens].
	tokens int
	// linear has the names of the linear layers that LoRA could adapt, and adapted those that it has.
	linear, adapted []string

	statistics []passes.TracedStatistic
	// syncBatchNorm is set if a training pass sums statistics over all ranks.
	syncBatchNorm bool
	// layers, unless it is zero, counts a Transformer's layers. A pipeline may have no more stages than that.
	layers int
}

type declared struct {
	node *gorgonia.Node
	init Init
}

// Graph returns the graph being built. An input made in it with a name and a value is a
// parameter under that name. [New] refuses one whose values may be meant as a constant, or are drawn by another of
// gorgonia's initializers than GlorotN(1) and GlorotU(1).
func (b *Builder) Graph() *gorgonia.ExprGraph { return b.graph }

// Rows returns the number of rows that the graph is for. It is at least two, because gorgonia drops
// axes of length one: a batch of one row runs as that row twice, each at half the weight. Only
// [Model.Next] builds a graph for one.
func (b *Builder) Rows() int { return b.rows }

// Training reports whether the graph is for training, and not for evaluation or prediction.
func (b *Builder) Training() bool { return b.training }

// Param adds a parameter whose full name is name after those of the enclosing layers. init sets its
// first values; nil leaves zeros. To share a parameter, use its node twice.
func (b *Builder) Param(name string, init Init, shape ...int) (*gorgonia.Node, error) {
	if name == "" {
		return nil, errors.New("a parameter needs a name")
	}
	name = b.scope + name
	if _, ok := b.declared[name]; ok {
		return nil, fmt.Errorf("two parameters are named %q; give each sub-layer its own name with Builder.Apply", name)
	}
	if err := checkShape(shape); err != nil {
		return nil, fmt.Errorf("parameter %q: %w", name, err)
	}
	b.declared[name] = declared{b.input(name, ir.Source{Space: ir.Weights, Name: name}, shape...), init}
	return b.declared[name].node, nil
}

// param is Param for the built-in layers, whose panics become errors.
func (b *Builder) param(name string, init Init, shape ...int) *gorgonia.Node {
	return gorgonia.Must(b.Param(name, init, shape...))
}

// Constant adds a tensor that is not trained. It copies data, which is in row-major order.
func (b *Builder) Constant(data []float32, shape ...int) (*gorgonia.Node, error) {
	if err := checkShape(shape); err != nil {
		return nil, fmt.Errorf("a constant: %w", err)
	}
	if len(data) != dims.Product(shape) {
		return nil, fmt.Errorf("a constant of shape %v cannot hold %d values", shape, len(data))
	}
	name := "gyre:constant" + strconv.Itoa(len(b.sources))
	return b.input(name, ir.Source{Space: ir.Constants, Data: slices.Clone(data)}, shape...), nil
}

// Apply applies a sub-layer to x. The names of its parameters get name and a dot in front.
func (b *Builder) Apply(name string, l Layer, x *gorgonia.Node) (*gorgonia.Node, error) {
	if name == "" {
		return nil, errors.New("a sub-layer needs a name")
	}
	outer := b.scope
	defer func() { b.scope = outer }()
	b.scope += name + "."
	return b.apply(fmt.Sprintf("layer %q", outer+name), l, x)
}

// must is Apply for the built-in layers, whose panics become errors.
func (b *Builder) must(name string, l Layer, x *gorgonia.Node) *gorgonia.Node {
	return gorgonia.Must(b.Apply(name, l, x))
}

// layerError has already named the innermost layer that failed.
type layerError struct{ error }

func (e layerError) Unwrap() error { return e.error }

// apply runs l in the current scope. Errors call it what.
func (b *Builder) apply(what string, l Layer, x *gorgonia.Node) (y *gorgonia.Node, err error) {
	if l == nil || x == nil {
		return nil, layerError{fmt.Errorf("%s or its input is nil", what)}
	}
	from := len(b.graph.AllNodes())
	err = ops.Recover(func() (err error) {
		y, err = l.Apply(b, x)
		return err
	})
	b.spans = append(b.spans, span{what, int64(from), int64(len(b.graph.AllNodes()))})
	if err == nil && (y == nil || y.Graph() != b.graph) {
		err = errors.New("it returned no node of the builder's graph")
	}
	if err != nil && !errors.As(err, new(layerError)) {
		err = layerError{fmt.Errorf("%s, given %s: %w", what, b.describe(x), explain(err))}
	}
	return y, err
}

func (b *Builder) input(name string, s ir.Source, shape ...int) *gorgonia.Node {
	n := ops.InputOf(b.graph, b.dtype, name, shape)
	b.sources[n] = s
	return n
}

// isFrozen reports whether training leaves a parameter alone.
func (b *Builder) isFrozen(name string) bool {
	_, mapped := b.config.Base[name]
	return mapped || pattern.Match(b.config.Frozen, name)
}

// stream returns a random stream that is the same in every graph of the model.
func (b *Builder) stream() rng.Key {
	b.streams[b.scope]++
	return b.seed.Named("stream").Named(b.scope).Sub(uint64(b.streams[b.scope]))
}

// describe writes n's shape for an error, such as "[rows, 64]".
func (b *Builder) describe(n *gorgonia.Node) string {
	var axes []string
	for i, length := range n.Shape() {
		if i == 0 && length == b.rows {
			axes = append(axes, "rows")
		} else {
			axes = append(axes, strconv.Itoa(length))
		}
	}
	return "[" + strings.Join(axes, ", ") + "]"
}

func checkShape(shape []int) error {
	size := 1
	for _, length := range shape {
		if length < 1 {
			return fmt.Errorf("shape %v has an axis shorter than 1", shape)
		}
		if length > maxValues/size {
			return fmt.Errorf("shape %v is over the limit of %d values", shape, maxValues)
		}
		size *= length
	}
	return nil
}

package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/rng"
	"github.com/gyre/gyre/model/internal/gorgoniaimport"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// mode is what a graph is built for.
type mode uint8

const (
	predicting mode = iota
	evaluating
	training
)

// minRows is the fewest rows that a graph is built for; see [Builder.Rows].
const minRows = 2

// trace is one run of the network's and the loss's code.
type trace struct {
	graph            *ir.Graph
	params           []param // in order of declaration
	outputs, targets int
	width            int // of the output's last axis
	statistics       []passes.TracedStatistic
	syncBatchNorm    bool
	namedOutputs     map[string]int
	named            map[string]*ir.Node // the named outputs, with keepNamed
	gathers          bool
	usesGorgonia     bool
	perToken         bool     // as in Model
	linear, adapted  []string // as in Builder
	layers           int
	tables           map[string]*bool // as in Builder
	float64          bool             // some of gorgonia's nodes have that type
}

// param is a parameter as a graph declares it.
type param struct {
	name  string
	shape []int
	init  Init      // if it came from Builder.Param
	value []float32 // if it is a plain gorgonia input
	// symbols are those of the element-wise operations that take a plain input.
	symbols []string
	float64 bool // that is a plain input's type
}

// traceOnce runs the code of the network and the loss.
func (c *Config) traceOnce(key planKey) (*trace, error) {
	if c.stored != nil {
		return c.traceStored(key)
	}
	rows, mode := key.rows, key.mode
	b := &Builder{
		graph: gorgoniaimport.NewGraph(), rows: rows, training: mode == training, seed: rng.Key(c.Seed),
		sources: map[*gorgonia.Node]ir.Source{}, declared: map[string]declared{}, streams: map[string]int{},
		named: map[string]*gorgonia.Node{}, inputs: map[string]*gorgonia.Node{}, outputs: map[string]int{},
		total: key.total, config: c, tables: map[string]*bool{}, tokens: key.tokens,
		substitutes: map[*gorgonia.Node]*gorgonia.Node{},
	}
	if b.dtype = tensor.Float32; c.inferred.float64 {
		b.dtype = tensor.Float64
	}
	if c.Sequences > 0 && key.tokens == 0 {
		b.tokens = c.roundTokens(1)
	}
	shape := []int{rows, cmp.Or(key.inputs, c.Inputs)}
	if b.tokens > 0 {
		shape = []int{1, b.tokens}
	}
	x := b.input("gyre:x", ir.Source{Space: ir.Features}, shape...)
	b.splitFeatures(x, c.NamedInputs)
	readers := b.graph.To(x.ID()).Len()
	result, err := b.apply("the network", c.Net, x)
	if err != nil {
		return nil, err
	} else if i := slices.IndexFunc(c.NamedInputs, Input.hasIntegers); i >= 0 &&
		(result == x || b.graph.To(x.ID()).Len() > readers) {
		return nil, fmt.Errorf("input %q has integers, so the network cannot read a whole row as numbers; "+
			"take each input from Builder.Value", c.NamedInputs[i].Name)
	}
	t := &trace{outputs: ops.Size(result) / rows, width: lastWidth(result), tables: b.tables}
	if t.perToken = b.isPacked(result); t.perToken {
		t.outputs = c.Inputs * t.width
	} else if result.Dims() == 0 || result.Shape()[0] != rows {
		return nil, fmt.Errorf("the network gives shape %v for %d rows; its first axis must be the rows",
			result.Shape(), rows)
	}
	t.linear, t.adapted = b.linear, b.adapted
	t.usesGorgonia = gorgoniaimport.HasOwnOps(b.graph)
	if key.outputs != "" {
		if result, err = b.joinOutputs(strings.Split(key.outputs, outputSeparator)); err != nil {
			return nil, err
		}
	} else if c.Loss != nil && mode != predicting {
		b.inLoss = true
		if t.targets, err = c.Loss.targets(t.outputs, t.width); err != nil {
			return nil, err
		}
		if result.Dtype() == tensor.Float64 {
			b.dtype = tensor.Float64
		}
		var y *gorgonia.Node
		if !t.perToken {
			shape = []int{rows, t.targets}
		}
		if t.targets > 0 {
			y = b.input("gyre:y", ir.Source{Space: ir.Targets}, shape...)
		}
		loss := LayerFunc(func(b *Builder, out *gorgonia.Node) (*gorgonia.Node, error) {
			return c.Loss.apply(b, out, y)
		})
		if result, err = b.apply("the loss", loss, result); err != nil {
			return nil, err
		}
	}
	if err := gorgoniaimport.Check(b.graph); err != nil {
		return nil, b.inLayer(err)
	} else if err := b.substituteStateful(); err != nil {
		return nil, b.inLayer(err)
	}
	if err := b.bindInputs(); err != nil {
		return nil, err
	}
	if t.params, err = b.params(c.inferred.constants); err != nil {
		return nil, err
	}
	t.statistics, t.syncBatchNorm, t.layers = b.statistics, b.syncBatchNorm, b.layers
	t.namedOutputs, t.gathers, t.float64 = b.outputs, b.gathers, gorgoniaimport.HasFloat64(b.graph)
	if key.keepNamed { // inference has no statistics, so the outputs take their place as further roots
		for _, name := range slices.Sorted(maps.Keys(b.outputs)) {
			b.statistics = append(b.statistics, passes.TracedStatistic{Name: name, Value: b.named[name]})
		}
	}
	t.graph, err = passes.Import(passes.Traced{
		Result: result, Statistics: b.statistics, Sources: b.sources, Substitutes: b.substitutes,
	})
	if err != nil {
		return nil, b.inLayer(err)
	}
	if key.keepNamed {
		t.named = map[string]*ir.Node{}
		for _, s := range t.graph.Statistics {
			t.named[s.Name] = s.Value
		}
	}
	return t, cmp.Or(c.checkIntegers(t.graph), checkFloatIDs(t.graph))
}

// params lists the graph's parameters, and records a source for the plain inputs, of which some are constants.
func (b *Builder) params(constants []string) ([]param, error) {
	var params []param
	for _, n := range b.graph.AllNodes() {
		s, known := b.sources[n]
		if !n.IsVar() || b.substitutes[n] != nil || known && s.Space != ir.Weights {
			continue
		}
		p := param{name: n.Name(), shape: n.Shape(), init: b.declared[s.Name].init}
		if !known {
			var err error
			if p.value, err = plainValue(n); err != nil {
				return nil, err
			} else if slices.Contains(constants, p.name) {
				b.sources[n] = ir.Source{Space: ir.Constants, Data: p.value}
				continue
			}
			p.symbols, p.float64 = gorgoniaimport.Symbols(n), n.Dtype() == tensor.Float64
			b.sources[n] = ir.Source{Space: ir.Weights, Name: p.name}
		}
		params = append(params, p)
	}
	return params, nil
}

func plainValue(n *gorgonia.Node) ([]float32, error) {
	if n.Dtype() != tensor.Float32 && n.Dtype() != tensor.Float64 {
		return nil, fmt.Errorf("parameter %q is %v; make it float32 or float64", n.Name(), n.Dtype())
	}
	if n.Value() == nil {
		return nil, fmt.Errorf("parameter %q has no value; give it one with gorgonia.WithValue, or use Builder.Param; "+
			"if it is an input, list it in Config.NamedInputs",
			n.Name())
	}
	value, err := ops.Floats(n.Value())
	if err == nil && len(value) != ops.Size(n) {
		err = fmt.Errorf("parameter %q has shape %v and a value of shape %v", n.Name(), n.Shape(), n.Value().Shape())
	}
	return value, err
}

package plan

import (
	"maps"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/stock"
)

// A block is a stretch of the graph that takes only one activation from what precedes it. Each has a product by
// weights, and begins as late before that as it can: a layer with what follows it, or a residual's branch.
type block struct {
	product int            // the number of such products before it, which is the same in every graph of a model
	entry   *gorgonia.Node // nil for the first
	nodes   gorgonia.Nodes
	cost    float64 // in multiplications
	values  int     // of its activations
}

// ordered returns the operations that the result needs, each after its operands.
func (g *Graph) ordered() (order gorgonia.Nodes) {
	seen := map[*gorgonia.Node]bool{}
	var visit func(*gorgonia.Node)
	visit = func(n *gorgonia.Node) {
		if _, isSource := g.sources[n]; !isSource && !seen[n] {
			seen[n] = true
			for _, in := range stock.Operands(n) {
				visit(in)
			}
			order = append(order, n)
		}
	}
	visit(g.result)
	return order
}

// activations returns the nodes that depend on the batch, each with the number of times that order reads it.
func (g *Graph) activations(order gorgonia.Nodes) map[*gorgonia.Node]int {
	reads := map[*gorgonia.Node]int{}
	for n, s := range g.sources {
		if s.Space == Features || s.Space == Targets {
			reads[n] = 0
		}
	}
	for _, n := range order {
		for _, in := range stock.Operands(n) {
			if _, active := reads[in]; active {
				reads[in]++
				reads[n] = 0
			}
		}
	}
	return reads
}

func (g *Graph) blocks() []block {
	order := g.ordered()
	unread := g.activations(order)
	blocks, products, live := []block{{}}, 0, 1 // the features
	cut := -1                                   // the last place in this block, since its last product, after which one activation was live
	for _, n := range order {
		in, b := stock.Operands(n), &blocks[len(blocks)-1]
		if _, active := unread[n]; !active {
			b.nodes = append(b.nodes, n)
			continue
		}
		if _, second := unread[in[len(in)-1]]; productCost(n) > 0 && len(in) > 1 && !second {
			if cut >= 0 && products > 0 {
				next := block{product: products, entry: b.nodes[cut], nodes: slices.Clone(b.nodes[cut+1:])}
				b.nodes = b.nodes[:cut+1]
				blocks = append(blocks, next)
				b = &blocks[len(blocks)-1]
			}
			products, cut = products+1, -1
		}
		for _, operand := range in {
			if g.sources[operand].Space == Targets { // which only the last stage has
				live = math.MaxInt32
			} else if left, active := unread[operand]; active {
				if unread[operand]--; left == 1 {
					live--
				}
			}
		}
		if b.nodes, live = append(b.nodes, n), live+1; live == 1 {
			cut = len(b.nodes) - 1
		}
	}
	for i := range blocks {
		for _, n := range blocks[i].nodes {
			if _, active := unread[n]; active {
				blocks[i].cost += productCost(n) + float64(op.Size(n))
				blocks[i].values += op.Size(n)
			}
		}
	}
	return blocks
}

func productCost(n *gorgonia.Node) float64 {
	var depth int
	switch o := op.Of(n).(type) {
	case op.MatMul:
		depth = o.K
	case op.Conv:
		depth = o.KH * o.KW * o.C / o.Groups
	case op.Attention:
		depth = o.T
	}
	return float64(depth) * float64(op.Size(n))
}

// Stride returns the Recompute with which a training pass keeps the least: the input of each run of so many blocks, and one run.
func (g *Graph) Stride() (best int) {
	blocks, least := g.blocks(), math.MaxInt
	for stride := 1; stride <= len(blocks); stride++ {
		var kept, largest int
		for run := range slices.Chunk(blocks, stride) {
			values := 0
			for _, b := range run {
				values += b.values
			}
			if largest = max(largest, values); run[0].entry != nil {
				kept += op.Size(run[0].entry)
			}
		}
		if kept+largest < least {
			best, least = stride, kept+largest
		}
	}
	return best
}

// recomputed returns the nodes that the backward pass computes again. It begins with the last run of blocks, so that is kept.
func (g *Graph) recomputed(stride int) (nodes gorgonia.Nodes) {
	if stride == 0 {
		return nil
	}
	blocks := g.blocks()
	for i, b := range blocks[:(len(blocks)-1)/stride*stride] {
		if nodes = append(nodes, b.nodes...); (i+1)%stride == 0 {
			nodes = nodes[:len(nodes)-1] // the next run's entry
		}
	}
	return nodes
}

// Balance divides the graph into stages, of which the costliest costs as little as it can. It returns the number of products
// before each stage, and fewer stages if there are not so many blocks.
func (g *Graph) Balance(stages int) []int {
	blocks := g.blocks()
	stages = min(stages, len(blocks))
	type division struct {
		worst  float64
		starts []int
	}
	best := map[int]division{0: {}} // of the first so many blocks, into one more stage each round
	for range stages {
		next := map[int]division{}
		for _, from := range slices.Sorted(maps.Keys(best)) {
			for to, cost := from+1, 0.0; to <= len(blocks); to++ {
				cost += blocks[to-1].cost
				if known, ok := next[to]; !ok || max(cost, best[from].worst) < known.worst {
					next[to] = division{max(cost, best[from].worst), append(slices.Clip(best[from].starts), blocks[from].product)}
				}
			}
		}
		best = next
	}
	return best[len(blocks)].starts
}

// Stage returns one of the stages that begin at starts, or nil if the graph cannot be cut there.
func (g *Graph) Stage(starts []int, index int) (*Graph, error) {
	blocks := g.blocks()
	at := func(stage int) int {
		return slices.IndexFunc(blocks, func(b block) bool { return b.product == starts[stage] })
	}
	from, to, result, sources := at(index), len(blocks), g.result, maps.Clone(g.sources)
	if index+1 < len(starts) {
		to = at(index + 1)
	}
	if from < 0 || to < 0 {
		return nil, nil
	} else if to < len(blocks) {
		result = blocks[to].entry
	}
	if from > 0 {
		sources[blocks[from].entry] = Source{Space: Features, handed: true}
	}
	staged := slices.DeleteFunc(slices.Clone(g.staged), func(s Statistic) bool {
		return !slices.ContainsFunc(blocks[from:to], func(b block) bool { return slices.Contains(b.nodes, stock.Operands(s.Value)[0]) })
	})
	stage, err := Import(result, staged, sources)
	stage.handsOn = to < len(blocks)
	return stage, err
}

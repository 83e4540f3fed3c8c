package onnx

import "math"

// Texts describes the input of an encoder.
//
// Its plan is traced for texts of one token, so the graph has a row of each matrix for every token of every text,
// whatever their length. Only positions, attention and pooling then have to know which rows make a text.
type Texts struct {
	// TypeOffset, unless it is 0, is what the network wants added to the ids of a pair's second text.
	TypeOffset int
	Embeds     bool
}

// The Pooling of a plan's SequencePool.
const poolFirst, poolMean = 0, 2

func (g *Graph) tokens(t *Texts) matrix {
	ids := "input_ids"
	g.input(ids, typeInt64, "tokens")
	g.input("attention_mask", typeInt64, "tokens")
	if g.mask = g.cast("attention_mask", typeFloat); t.TypeOffset > 0 {
		g.input("token_type_ids", typeInt64, "tokens")
		ids = g.op("Add", ids, g.op("Mul", "token_type_ids", g.integer(t.TypeOffset)))
	}
	return matrix{value: g.reshape(g.cast(ids, typeFloat), -1, 1), width: 1}
}

// addPositions adds each token's row of a table, in which the first position's starts at the given value. Padding keeps
// the position of the token before it.
func (g *Graph) addPositions(x, table matrix, start int) value {
	counts := g.op("CumSum", "attention_mask", g.integer(1))
	rows := g.reshape(g.op("Add", counts, g.integer(start/x.width-1)), -1)
	return g.op("Add", x.value, g.op("Gather", g.parameter(table, table.width/x.width, x.width), rows))
}

// sequences gives a matrix the shape [rows, length, axes...]. The length is that of the mask, if there is one.
func (g *Graph) sequences(n node, m matrix, axes ...int) value {
	if g.mask == "" {
		return g.reshape(m.value, append([]int{-1, n.Attributes["T"].fixed}, axes...)...)
	}
	return g.op("Reshape", m.value, g.opWith("Concat", attributes{"axis": 0}, g.op("Shape", g.mask), g.ints(axes...)))
}

func (g *Graph) permute(v value, order ...int64) value {
	return g.opWith("Transpose", attributes{"perm": order}, v)
}

// attention is that of an encoder, in which every query sees every key that is not padding.
func (g *Graph) attention(n node, in []matrix) (value, error) {
	if len(in) != 3 || n.Attributes["Bidirectional"].fixed == 0 {
		return "", errNoForm
	}
	heads := n.Attributes["Heads"].fixed
	size := n.Attributes["Width"].fixed / heads
	split := func(i int, order ...int64) value { return g.permute(g.sequences(n, in[i], heads, size), order...) }
	scores := g.op("MatMul", split(0, 0, 2, 1, 3), split(1, 0, 2, 3, 1))
	if scores = g.op("Mul", scores, g.float(float32(1/math.Sqrt(float64(size))))); g.mask != "" {
		const hidden = 1e9
		penalty := g.op("Mul", g.op("Sub", g.mask, g.float(1)), g.float(hidden))
		scores = g.op("Add", scores, g.op("Unsqueeze", penalty, g.ints(1, 2)))
	}
	return g.permute(g.op("MatMul", g.op("Softmax", scores), split(2, 0, 2, 1, 3)), 0, 2, 1, 3), nil
}

func (g *Graph) poolSequences(n node, in matrix) (value, error) {
	x := g.sequences(n, in, n.Attributes["Width"].fixed)
	switch how := n.Attributes["Pooling"].fixed; {
	case how == poolFirst:
		return g.column(x, 0), nil
	case how == poolMean && g.mask != "":
		shares := g.op("Div", g.mask, g.op("ReduceSum", g.mask, g.ints(1)))
		return g.op("MatMul", g.op("Unsqueeze", shares, g.ints(1)), x), nil
	}
	return "", errNoForm
}

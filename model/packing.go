package model

import (
	"errors"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// This file is for rows of examples. See [Config].Sequences.

// tokenUnit divides the length of a pass, so that a few plans serve all.
const tokenUnit = 32

// passTokens is about the most of a pass, unless one example has more. That is enough for the products to run at full
// speed, and bounds the activations whatever the batch. Over frozen weights those are most of the memory. A GPU needs
// more to be kept busy.
func (m *Model) passTokens() int {
	if m.config.GPU {
		return 8192
	} else if len(m.config.Base) > 0 {
		return 512
	}
	return 1024
}

func (c *Config) checkSequences() error {
	if c.Sequences != 0 && (c.Sequences < 0 || c.Inputs%c.Sequences != 0 || len(c.NamedInputs) > 0) {
		return fault.Inputf("a row of %d features cannot have %d sequences, or have named inputs too", c.Inputs,
			c.Sequences)
	}
	return nil
}

// checkPacking refuses a network or a loss that would mix the examples of a pass.
func (m *Model) checkPacking() error {
	if m.config.Sequences == 0 {
		return nil
	} else if _, ok := m.config.Loss.(*crossEntropy); m.perToken && (m.config.Sequences > 1 || !ok && m.config.Loss != nil) {
		return errors.New("a network with outputs for each token needs one sequence in a row, and CrossEntropy")
	}
	t, err := m.config.trace(planKey{rows: minRows, mode: predicting})
	if err != nil {
		return err
	}
	return passes.CheckPacked(t.graph)
}

// roundTokens returns the length of the graph for so many tokens. The tensor-parallel ranks can share it equally.
func (c *Config) roundTokens(tokens int) int {
	unit := tokenUnit
	for unit%c.Place.tensorRanks() != 0 {
		unit += tokenUnit
	}
	for unit*32 < tokens {
		unit *= 2
	}
	return (max(tokens, 1) + unit - 1) / unit * unit
}

// isPacked reports whether x has values for each token of a packed pass.
func (b *Builder) isPacked(x *gorgonia.Node) bool {
	return b.tokens > 0 && x.Dims() == 3 && x.Shape()[0] == 1
}

// pool returns one vector for each sequence of x, which is packed or [rows, length, width].
func (b *Builder) pool(x *gorgonia.Node, how ops.Pooling) *gorgonia.Node {
	o := ops.SequencePool{T: x.Shape()[1], Width: lastWidth(x), Count: b.rows, Pooling: how}
	if b.isPacked(x) {
		o.Packed, o.Count = true, b.rows*b.config.Sequences
	}
	return ops.Call(o, x)
}

// lengthOf returns the number of tokens in a padded example.
func lengthOf(example []float32) int {
	if end := slices.IndexFunc(example, func(id float32) bool { return id < 0 }); end >= 0 {
		return end
	}
	return len(example)
}

func (m *Model) tokensOf(x []float32) (tokens int) {
	for example := range slices.Chunk(x, m.config.Inputs/m.config.Sequences) {
		tokens += lengthOf(example)
	}
	return tokens
}

// passRows returns how many of the first rows of x make a pass, up to most. Packed passes get about equal numbers of
// tokens, unless the loss needs its rows together.
func (m *Model) passRows(x []float32, most int) int {
	width := m.config.Inputs
	most = min(most, len(x)/width)
	if m.config.Sequences == 0 || m.gathers {
		return most
	}
	all := m.tokensOf(x[:most*width])
	share := all / max((all+m.passTokens()-1)/m.passTokens(), 1)
	for rows, tokens := 0, 0; rows < most; rows++ {
		next := m.tokensOf(x[rows*width:][:width])
		if rows > 0 && tokens+next/2 > share {
			return rows
		}
		tokens += next
	}
	return most
}

// mostTokens returns those of the largest training pass that so many rows can give.
func (m *Model) mostTokens(rows int) int {
	if width := m.config.Inputs; !m.gathers && !m.layout.Split {
		return min(rows*width, max(m.passTokens()+width/2, width))
	}
	return rows * m.config.Inputs
}

// pack puts the tokens of b end to end in m.padX, and says in the frame where they are. Targets for each token go to
// m.padY. It does nothing unless the rows are examples.
func (m *Model) pack(b Batch) {
	c := &m.config
	if c.Sequences == 0 {
		return
	}
	m.padX, m.padY, m.starts = m.padX[:0], m.padY[:0], append(m.starts[:0], 0)
	for at, width := 0, c.Inputs/c.Sequences; at < len(b.X); at += width {
		n := lengthOf(b.X[at:][:width])
		if m.padX = append(m.padX, b.X[at:][:n]...); m.perToken && len(b.Y) > 0 {
			m.padY = append(m.padY, b.Y[at:][:n]...)
		}
		m.starts = append(m.starts, len(m.padX))
	}
	for end := c.roundTokens(len(m.padX)); len(m.padX) < end; {
		m.padX, m.padY = append(m.padX, 0), append(m.padY, Ignore)
	}
	m.frame.Starts, m.frame.PerRow, m.frame.Positions = m.starts, c.Sequences, len(m.padX)
}

// unpack gives each row the outputs of its tokens, and zeros for its padding.
func (m *Model) unpack(dst, outputs []float32) {
	clear(dst)
	for row := range len(m.starts) - 1 {
		copy(dst[row*m.outputs:], outputs[m.starts[row]*m.width:m.starts[row+1]*m.width])
	}
}

package ops

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// A Cell is a kind of recurrent layer. Its value is the number of its gates.
type Cell int

// The cells. Their gates are in PyTorch's order: reset, update and new; input, forget, cell and output.
const (
	GRU  Cell = 3
	LSTM Cell = 4
)

func (c Cell) String() string { return map[Cell]string{GRU: "GRU", LSTM: "LSTM"}[c] }

// Recurrent runs a cell over sequences, from a state of zeros. Its inputs are the projections of the sequences'
// values, [Rows, Steps, Width], and the weight and the bias that project the hidden state. It gives the hidden states.
type Recurrent struct {
	Cell                Cell
	Rows, Steps, Hidden int
}

// These are its further results. The first three are saved for the backward pass. Their first axis is the steps, so
// that a step's rows are together.
const (
	savedGates    = 1 + iota // after their activations, but for a GRU's third, which is the state's projection
	savedInner               // an LSTM's cell state, or a GRU's new gate
	savedPrevious            // the hidden state before the step
	turnedWeight
)

// Width is the number of values in all the gates.
func (o Recurrent) Width() int { return int(o.Cell) * o.Hidden }

// Shape implements Shaped.
func (o Recurrent) Shape([][]int) []int { return []int{o.Rows, o.Steps, o.Hidden} }

// Results implements Typed.
func (o Recurrent) Results(size int) []Result {
	return []Result{
		{Size: size}, savedGates: {Size: size * int(o.Cell)}, savedInner: {Size: size}, savedPrevious: {Size: size},
		turnedWeight: {Size: o.Hidden * o.Width()},
	}
}

// MulsPerOutput implements Costly.
func (o Recurrent) MulsPerOutput() int { return o.Width() }

// A moment is one row of one step.
type moment struct {
	*Recurrent
	row, step int
}

// inSequence returns its values in a tensor whose first axis is the rows, and inStep in one that has the steps first.
func (m moment) inSequence(t Tensor, width int) []float32 {
	return t.F32()[(m.row*m.Steps+m.step)*width:][:width]
}

func (m moment) inStep(t Tensor, width int) []float32 {
	return t.F32()[(m.step*m.Rows+m.row)*width:][:width]
}

func (m moment) plus(steps int) moment { return moment{m.Recurrent, m.row, m.step + steps} }

// gate returns one gate's part of a row of all of them.
func (o Recurrent) gate(all []float32, i int) []float32 { return all[i*o.Hidden:][:o.Hidden] }

// ofStep views a step's rows of a saved tensor.
func (o Recurrent) ofStep(t Tensor, step, width int) kernel.Matrix {
	return kernel.Dense(t.F32()[step*o.Rows*width:], o.Rows, width)
}

// Run implements Op.
func (o Recurrent) Run(f *Frame, out, in []Tensor) error {
	hidden, width := o.Hidden, o.Width()
	// Each step multiplies by the weight, so it is transposed once.
	weight := kernel.Dense(out[turnedWeight].F32(), hidden, width)
	kernel.Transpose(weight.Data, in[1].F32(), width, hidden, width, hidden)
	clear(out[savedPrevious].F32()[:o.Rows*hidden])
	var step int
	advance := func(row int, _ *kernel.Thread) {
		m := moment{&o, row, step}
		h := m.inSequence(out[0], hidden)
		if o.Cell == LSTM {
			m.lstm(h, m.inSequence(in[0], width), out)
		} else {
			m.gru(h, m.inSequence(in[0], width), out)
		}
		if step+1 < o.Steps {
			copy(m.plus(1).inStep(out[savedPrevious], hidden), h)
		}
	}
	for step = range o.Steps {
		f.matMul(f.Threads, o.ofStep(out[savedGates], step, width), o.ofStep(out[savedPrevious], step, hidden), weight,
			kernel.Epilogue{Bias: in[2].F32()})
		f.eachRow(o.Rows, 2*width, advance)
	}
	return nil
}

// lstm sets the hidden state h, given the input's projection x. The saved gates hold that of the state.
func (m moment) lstm(h, x []float32, saved []Tensor) {
	gates, c := m.inStep(saved[savedGates], m.Width()), m.inStep(saved[savedInner], m.Hidden)
	input, forget, cell, output := m.gate(gates, 0), m.gate(gates, 1), m.gate(gates, 2), m.gate(gates, 3)
	kernel.Add(gates, gates, x)
	kernel.Sigmoid(gates[:2*m.Hidden], gates[:2*m.Hidden])
	kernel.Tanh(cell, cell)
	kernel.Sigmoid(output, output)
	kernel.Mul(c, input, cell)
	if m.step > 0 {
		kernel.Mul(h, forget, m.plus(-1).inStep(saved[savedInner], m.Hidden))
		kernel.Add(c, c, h)
	}
	kernel.Tanh(h, c)
	kernel.Mul(h, h, output)
}

// gru is like lstm.
func (m moment) gru(h, x []float32, saved []Tensor) {
	gates, fresh := m.inStep(saved[savedGates], m.Width()), m.inStep(saved[savedInner], m.Hidden)
	both := gates[:2*m.Hidden]
	kernel.Add(both, both, x[:len(both)])
	kernel.Sigmoid(both, both)
	kernel.Mul(fresh, m.gate(gates, 0), m.gate(gates, 2))
	kernel.Add(fresh, fresh, m.gate(x, 2))
	kernel.Tanh(fresh, fresh)
	kernel.Sub(h, m.inStep(saved[savedPrevious], m.Hidden), fresh)
	kernel.Mul(h, h, m.gate(gates, 1))
	kernel.Add(h, h, fresh)
}

// Launch implements Launcher.
func (o Recurrent) Launch(d *Device, out, in []buffer) {
	n := o.Rows * o.Hidden
	d.Fill(n, out[savedPrevious], 0)
	for step := range o.Steps {
		d.Multiply(cuda.Product{Batch: 1, M: o.Rows, N: o.Width(), K: o.Hidden},
			cuda.Dense(out[savedGates].From(step*n*int(o.Cell)), o.Rows, o.Width(), false),
			cuda.Dense(out[savedPrevious].From(step*n), o.Rows, o.Hidden, false),
			cuda.Dense(in[1], o.Hidden, o.Width(), true))
		d.CellStep(n, out[0], out[savedGates], out[savedInner], out[savedPrevious], in[0], in[2], int(o.Cell), o.Hidden,
			step, o.Steps)
	}
}

// Grad implements Differentiable. The weight's gradient is one product over all steps.
func (o Recurrent) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	previous := OutputOf(out, savedPrevious)
	dx := Apply(recurrentGrad{o}, tensor.Shape{Size(in[0])}, dy, OutputOf(out, savedGates), OutputOf(out, savedInner),
		previous, in[1])
	dState := OutputOf(dx, stateGradient)
	return gorgonia.Nodes{
		Reshape(dx, in[0].Shape()),
		Apply(MatMul{M: o.Width(), N: o.Hidden, K: o.Steps * o.Rows, TransA: true}, in[1].Shape(), dState, previous),
		Apply(columnSums{}, in[2].Shape(), dState),
	}
}

// recurrentGrad is backpropagation through time. It takes the gradient of the hidden states, the saved results at the
// indices that they had, and the weight. It gives the gradient of the inputs' projections.
type recurrentGrad struct{ of Recurrent }

// These are its further results. The last two hold what one step passes back to the one before.
const (
	stateGradient = 1 + iota // of the hidden states' projections, with the steps first
	throughWeight            // the hidden state's gradient through its projection
	pastWeight               // the cell state's gradient, or in a GRU the hidden state's through the update gate
)

func (g recurrentGrad) Results(size int) []Result {
	state := Result{Size: g.of.Rows * g.of.Hidden}
	return []Result{{Size: size}, stateGradient: {Size: size}, throughWeight: state, pastWeight: state}
}

func (g recurrentGrad) Run(f *Frame, out, in []Tensor) error {
	o := g.of
	hidden, width := o.Hidden, o.Width()
	clear(out[throughWeight].F32())
	clear(out[pastWeight].F32())
	var step int
	retreat := func(row int, _ *kernel.Thread) {
		m, first := moment{&o, row, step}, moment{&o, row, 0}
		dh, past := first.inStep(out[throughWeight], hidden), first.inStep(out[pastWeight], hidden)
		dx, dState := m.inSequence(out[0], width), m.inStep(out[stateGradient], width)
		kernel.Add(dh, dh, m.inSequence(in[0], hidden))
		if o.Cell == LSTM {
			m.lstmGrad(dState, dh, past, in)
			copy(dx, dState)
		} else {
			m.gruGrad(dx, dState, dh, past, in)
		}
	}
	for step = o.Steps - 1; step >= 0; step-- {
		if f.eachRow(o.Rows, 2*width, retreat); step > 0 {
			f.matMul(f.Threads, o.ofStep(out[throughWeight], 0, hidden), o.ofStep(out[stateGradient], step, width),
				kernel.Dense(in[4].F32(), width, hidden), kernel.Epilogue{})
		}
	}
	return nil
}

// lstmGrad sets the gates' gradients, and turns dc into that of the step before. It overwrites dh.
func (m moment) lstmGrad(dGates, dh, dc []float32, saved []Tensor) {
	gates := m.inStep(saved[savedGates], m.Width())
	input, forget, cell, output := m.gate(gates, 0), m.gate(gates, 1), m.gate(gates, 2), m.gate(gates, 3)
	dInput, dForget, dCell, dOutput := m.gate(dGates, 0), m.gate(dGates, 1), m.gate(dGates, 2), m.gate(dGates, 3)
	squashed := dCell
	kernel.Tanh(squashed, m.inStep(saved[savedInner], m.Hidden))
	kernel.Mul(dOutput, dh, squashed)
	kernel.SigmoidGrad(dOutput, dOutput, output)
	kernel.Mul(dh, dh, output)
	kernel.TanhGrad(dh, dh, squashed)
	kernel.Add(dc, dc, dh)
	kernel.Mul(dInput, dc, cell)
	if m.step > 0 {
		kernel.Mul(dForget, dc, m.plus(-1).inStep(saved[savedInner], m.Hidden))
	} else {
		clear(dForget)
	}
	kernel.SigmoidGrad(dGates[:2*m.Hidden], dGates[:2*m.Hidden], gates[:2*m.Hidden])
	kernel.Mul(dCell, dc, input)
	kernel.TanhGrad(dCell, dCell, cell)
	kernel.Mul(dc, dc, forget)
}

// gruGrad sets the gradients of both projections, and turns past into that of the step before. It overwrites dh.
func (m moment) gruGrad(dx, dState, dh, past []float32, saved []Tensor) {
	gates, fresh := m.inStep(saved[savedGates], m.Width()), m.inStep(saved[savedInner], m.Hidden)
	dReset, dUpdate, dFresh, both := m.gate(dx, 0), m.gate(dx, 1), m.gate(dx, 2), 2*m.Hidden
	kernel.Add(dh, dh, past)
	kernel.Mul(past, dh, m.gate(gates, 1))
	kernel.Sub(dFresh, dh, past)
	kernel.TanhGrad(dFresh, dFresh, fresh)
	kernel.Mul(dReset, dFresh, m.gate(gates, 2))
	kernel.Sub(dUpdate, m.inStep(saved[savedPrevious], m.Hidden), fresh)
	kernel.Mul(dUpdate, dUpdate, dh)
	kernel.SigmoidGrad(dx[:both], dx[:both], gates[:both])
	copy(dState, dx[:both])
	kernel.Mul(m.gate(dState, 2), dFresh, m.gate(gates, 0))
}

func (g recurrentGrad) Launch(d *Device, out, in []buffer) {
	o := g.of
	n := o.Rows * o.Hidden
	d.Fill(n, out[throughWeight], 0)
	d.Fill(n, out[pastWeight], 0)
	for step := o.Steps - 1; step >= 0; step-- {
		d.CellStepGrad(n, out[0], out[stateGradient], out[pastWeight], out[throughWeight], in[0], in[savedGates],
			in[savedInner], in[savedPrevious], int(o.Cell), o.Hidden, step, o.Steps)
		if step > 0 {
			d.Multiply(cuda.Product{Batch: 1, M: o.Rows, N: o.Hidden, K: o.Width()},
				cuda.Dense(out[throughWeight], o.Rows, o.Hidden, false),
				cuda.Dense(out[stateGradient].From(step*n*int(o.Cell)), o.Rows, o.Width(), false),
				cuda.Dense(in[4], o.Width(), o.Hidden, false))
		}
	}
}

package gpu

import (
	"cmp"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Check says why a plan cannot run on a GPU.
func Check(p *ir.Plan) error {
	for ; p != nil; p = p.Backward {
		for _, c := range p.Code {
			if !launches(c.Op) {
				return fault.Inputf("%s has no GPU kernel; leave it out of the model, or train on the CPU",
					ops.Describe(c.Op))
			}
			if _, launched := c.Op.(ops.Launcher); launched && c.Out[0].Size > cuda.MaxValues {
				return fault.Inputf("a layer gives %d values, and on a GPU the limit is %d; lower the batch (--batch)",
					c.Out[0].Size, cuda.MaxValues)
			}
		}
	}
	return nil
}

func launches(o ops.Op) bool {
	switch o.(type) {
	case ops.Launcher, ops.ReduceBucket, ops.Begin, ops.End:
		return true
	}
	return false
}

// memory holds a buffer on the GPU for each space.
type memory [ir.Spaces]cuda.Floats

func (m *memory) at(p ir.Place) cuda.Floats { return m[p.Space].Slice(p.Offset, p.Offset+p.Words()) }

// A launcher turns one program's instructions into work for the main stream.
type launcher struct {
	*Backend
	program *program
	memory
	on *ops.Device
	// onHost takes what must happen between kernels.
	onHost func(func() error)
}

// launch gives the main stream a program's kernels.
func (b *Backend) launch(p *program, scratch, input cuda.Floats, onHost func(func() error)) error {
	l := &launcher{Backend: b, program: p, onHost: onHost}
	features, targets, tokens, starts := p.offsets()
	p.cacheRow = 0
	for _, c := range p.plan.Code {
		if cached, ok := c.Op.(ops.CachedAttention); ok {
			p.cacheRow += cached.CacheWidth()
		}
	}
	l.on = &ops.Device{
		Stream:   b.main,
		Pass:     cuda.As[cuda.Pass](input).Slice(0, 1),
		Totals:   b.totals,
		CacheRow: p.cacheRow,
		Tokens: cuda.As[cuda.Token](
			input.Slice(tokens, starts),
		),
		Starts:     cuda.As[int32](input.Slice(starts, p.inputs())),
		Accumulate: p.accumulate,
		Training:   p.training,
		Longest:    longest(b.frame.Starts),
		Constant:   func(values []float32) cuda.Tensor { return l.noting(b.constant(values)) },
		Sum:        l.sumOverReplicas,
	}
	l.memory = memory{
		ir.Scratch: scratch, ir.Weights: b.weights, ir.Features: input.From(features), ir.Targets: input.From(targets),
		ir.Constants: l.on.Constant(p.plan.Constants).Words(),
	}
	if p.updater != nil {
		l.memory[ir.Gradients] = p.updater.gradients
	}
	for side, space := range [...]ir.Space{Previous: ir.Features, Next: ir.Targets} {
		if incoming := b.links[side].incoming; p.slot < len(incoming) {
			l.memory[space] = incoming[p.slot]
		}
	}
	b.main.Precision = p.precision
	totals := cuda.TensorOf(cuda.As[float32](b.totals))
	b.main.Fill(totals.Len, totals, 0)
	for _, c := range p.plan.Code {
		l.instruction(c)
	}
	p.result = l.at(p.plan.Result)
	return l.on.Err
}

func longest(starts []int) (most int) {
	for i := 1; i < len(starts); i++ {
		most = max(most, starts[i]-starts[i-1])
	}
	return most
}

// noting keeps the error of making a tensor.
func (l *launcher) noting(t cuda.Tensor, err error) cuda.Tensor {
	l.on.Err = cmp.Or(l.on.Err, err)
	return t
}

func (l *launcher) sumOverReplicas(values cuda.Span[float64]) {
	if l.program.summing {
		l.onHost(func() error { return l.sum(values) })
	}
}

func (l *launcher) tensors(places []ir.Place) []cuda.Tensor {
	all := make([]cuda.Tensor, len(places))
	for i, p := range places {
		if p.Space == ir.Base {
			all[i] = l.noting(l.frozen(l.program.plan.Base[p.Offset]))
		} else {
			all[i] = cuda.TensorIn(l.at(p), p.Type, p.Size)
		}
	}
	return all
}

func (l *launcher) instruction(c ir.Instruction) {
	switch o := c.Op.(type) {
	case ops.ReduceBucket:
		if l.program.reducing {
			l.onHost(func() error { return l.program.updater.start(c.Out[0].Offset, c.Out[0].Offset+c.Out[0].Size) })
		}
	case ops.Begin:
		l.program.writesWeights = l.program.writesWeights || c.Out[0].Space == ir.Weights
		if l.isLocal(o.Group) {
			l.main.Write(l.tensors(c.Out)[0], l.tensors(c.In)[0])
		} else {
			l.transfer(c, o.Group, func() error { return l.begin(o.Transfer, l.at(c.Out[0]), l.at(c.In[0])) })
		}
	case ops.End:
		if !l.isLocal(o.Group) {
			l.transfer(c, o.Group, func() error { return l.end(o.Transfer) })
		}
	case ops.Launcher:
		if l.isOffloaded(c.Out[0]) {
			l.stage(c)
		} else {
			l.compute(o, c)
		}
	}
}

// isLocal reports whether a group has no other rank, so that its transfers are copies within the GPU.
func (l *launcher) isLocal(id ops.GroupID) bool {
	return l.offloaded == nil && int(id) < len(l.frame.Groups) && l.frame.Groups[id] == nil
}

func (l *launcher) transfer(c ir.Instruction, id ops.GroupID, byNCCL func() error) {
	if l.channelOf(id).group != nil {
		l.onHost(byNCCL)
	} else {
		l.stage(c)
	}
}

func (l *launcher) stage(c ir.Instruction) {
	l.program.staged = true
	l.onHost(func() error { return l.runOnHost(&l.memory, c) })
}

func (l *launcher) compute(o ops.Launcher, c ir.Instruction) {
	defer l.main.Return(l.main.Borrowed())
	out, in := l.tensors(c.Out), l.tensors(c.In)
	if products := ops.ProductsOf(c.Op); products != nil && products[0].Packed {
		weight := c.In[1]
		in[1], l.program.readsRounded = l.noting(l.roundedWeights()).
			Slice(weight.Offset, weight.Offset+weight.Size),
			true
	}
	o.Launch(l.on, out, in)
	// A rank with no rows runs on zeros with a weight of zero, which would not cancel a NaN that the model makes of them.
	for i, t := range out {
		if l.program.idle && c.Out[i].Space == ir.Scratch && t.Type <= ops.BF16 {
			l.main.ZeroNonFinite(t.Len, t)
		}
	}
}

// runOnHost runs a transfer, or an instruction that writes to offloaded memory, on the CPU.
func (b *Backend) runOnHost(m *memory, c ir.Instruction) error {
	staging := b.hostStaging[c.Staging:]
	fetch := func(to []float32) error {
		if b.isOffloaded(c.In[0]) {
			copy(to, b.offloaded.At(c.In[0]))
			return nil
		}
		cuda.Download(b.main, to, m.at(c.In[0]))
		return b.wait()
	}
	switch t := c.Op.(type) {
	case ops.Begin:
		out, in := t.InPlace(staging, c.Out[0].Size, c.In[0].Size)
		if t.Skipped(b.frame) {
			return nil
		} else if err := fetch(in); err != nil {
			return err
		}
		return t.Run(b.frame, ops.Tensors(out), ops.Tensors(in))
	case ops.End:
		out, _ := t.InPlace(staging, c.Out[0].Size, c.In[0].Size)
		if err := t.Run(b.frame, nil, nil); err != nil || t.Skipped(b.frame) {
			return err
		} else if b.isOffloaded(c.Out[0]) {
			copy(b.offloaded.At(c.Out[0]), out)
			return nil
		}
		cuda.Upload(b.main, m.at(c.Out[0]), out)
		return b.wait()
	}
	in := staging[:c.Out[0].Size]
	if err := fetch(in); err != nil {
		return err
	}
	return c.Op.Run(b.frame, ops.Tensors(b.offloaded.At(c.Out[0])), ops.Tensors(in))
}

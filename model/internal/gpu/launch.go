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
			if c.Out[0].Size > cuda.MaxValues {
				return fault.Inputf("a layer gives %d values, and on a GPU the limit is %d; lower the batch (--batch)",
					c.Out[0].Size, cuda.MaxValues)
			}
		}
	}
	return nil
}

func launches(o ops.Op) bool {
	switch o := o.(type) {
	case ops.PartlyLaunched:
		return o.Launches()
	case ops.Launcher, ops.ReduceBucket, ops.Begin, ops.End:
		return true
	}
	return false
}

// memory holds a buffer on the GPU for each space.
type memory [ir.Spaces]cuda.Floats

func (m *memory) at(p ir.Place) cuda.Floats { return m[p.Space].Slice(p.Offset, p.Offset+p.Words()) }

func (m *memory) all(places []ir.Place) []cuda.Floats {
	spans := make([]cuda.Floats, len(places))
	for i, p := range places {
		spans[i] = m.at(p)
	}
	return spans
}

// launch gives the main stream a program's kernels, and hands onHost what must happen between them. It returns where
// the result will be.
func (b *Backend) launch(p *program, scratch, input cuda.Floats, onHost func(func() error)) (cuda.Floats, error) {
	d := &ops.Device{Stream: b.main, Pass: cuda.As[cuda.Pass](input), Totals: b.totals, Accumulate: p.accumulate}
	d.Constant = func(values []float32) cuda.Floats {
		constant, err := b.constant(p, values)
		d.Err = cmp.Or(d.Err, err)
		return constant
	}
	d.Sum = func(values cuda.Span[float64]) {
		if p.summing {
			onHost(func() error { return b.sum(values) })
		}
	}
	b.main.Precision = p.precision
	totals := cuda.As[float32](b.totals)
	b.main.Fill(totals.Len, totals, 0)
	m := &memory{
		ir.Scratch:   scratch,
		ir.Weights:   b.weights,
		ir.Features:  input.From(featuresOffset),
		ir.Targets:   input.From(featuresOffset + aligned(p.features)),
		ir.Constants: d.Constant(p.plan.Constants),
	}
	if p.updater != nil {
		m[ir.Gradients] = p.updater.gradients
	}
	for _, c := range p.plan.Code {
		launcher, launches := c.Op.(ops.Launcher)
		switch _, reduces := c.Op.(ops.ReduceBucket); {
		case reduces:
			if p.reducing {
				onHost(func() error { return p.updater.start(c.Out[0].Offset, c.Out[0].Offset+c.Out[0].Size) })
			}
		case !launches || b.isOffloaded(c.Out[0]):
			onHost(func() error { return b.runOnHost(m, c) })
		default:
			borrowed := d.Borrowed()
			launcher.Launch(d, m.all(c.Out), m.all(c.In))
			d.Return(borrowed)
		}
	}
	return m.at(p.plan.Result), d.Err
}

// constant returns the program's copy on the GPU of values that never change.
func (b *Backend) constant(p *program, values []float32) (cuda.Floats, error) {
	if len(values) == 0 {
		return cuda.Floats{}, nil
	} else if constant, known := p.constants[&values[0]]; known {
		return constant, nil
	}
	constant, err := cuda.Allocate[float32](len(values), forModel)
	if err != nil {
		return cuda.Unplaced[float32](len(values)), err
	}
	p.constants[&values[0]] = constant
	return constant, b.upload(constant, values)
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
		return b.main.Wait()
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
		return b.main.Wait()
	}
	in := staging[:c.Out[0].Size]
	if err := fetch(in); err != nil {
		return err
	}
	return c.Op.Run(b.frame, ops.Tensors(b.offloaded.At(c.Out[0])), ops.Tensors(in))
}

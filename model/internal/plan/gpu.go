package plan

import (
	"fmt"

	"github.com/gyre/gyre/internal/cuda"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/model/internal/op"
)

// DeviceMemory is Memory on a GPU. Launch sees to the constants alone.
type DeviceMemory [spaces]cuda.Floats

func (m *DeviceMemory) at(p place) cuda.Floats { return m[p.space].Slice(p.offset, p.offset+p.size) }

// Sizes returns the number of values that the plan needs of scratch space, and that its result has.
func (p *Plan) Sizes() (scratch, result int) { return p.scratch, p.result.size }

// CheckDevice says why the plan cannot run on a GPU.
func (p *Plan) CheckDevice() error {
	for _, c := range p.code {
		_, isReduce := c.op.(reduce)
		if _, ok := c.op.(op.Launcher); !ok && !isReduce {
			return fault.Inputf("%s has no GPU kernel; build the model from Gyre's layers, or train on the CPU", describe(c.op))
		} else if c.out.size > cuda.MaxValues {
			return fault.Inputf("a layer gives %d values, and on a GPU the limit is %d; lower the batch (--batch)", c.out.size, cuda.MaxValues)
		}
	}
	return nil
}

func describe(o op.Op) string {
	if named, ok := o.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("the operation %T", o)
}

// Launch is Run as work for a GPU's stream. The plan must have passed CheckDevice.
func (p *Plan) Launch(d *op.Device, m DeviceMemory) cuda.Floats {
	m[Constants] = d.Constant(p.constants)
	for _, c := range p.code {
		if _, ok := c.op.(reduce); ok {
			d.Reduce(c.out.offset, c.out.offset+c.out.size)
			continue
		}
		in, borrowed := make([]cuda.Floats, len(c.in)), d.Borrowed()
		for i, place := range c.in {
			in[i] = m.at(place)
		}
		c.op.(op.Launcher).Launch(d, m.at(c.out), in)
		d.Return(borrowed)
	}
	return m.at(p.result)
}

func (upstream) Launch(d *op.Device, out cuda.Floats, _ []cuda.Floats) {
	d.Upstream(out.Len, out, d.Pass)
}

func (store) Launch(d *op.Device, out cuda.Floats, in []cuda.Floats) {
	var absent cuda.Floats
	switch {
	case len(in) == 0:
		if !d.Accumulate {
			d.Fill(out.Len, out, 0)
		}
	case d.Accumulate:
		d.Map(out.Len, out, out, in[0], cuda.Add)
	default:
		d.Finish(out.Len, out, in[0], absent, 0, absent, false, absent)
	}
}

func (stage) Launch(d *op.Device, out cuda.Floats, in []cuda.Floats) {
	d.Stage(out.Len, out, in[0], d.Accumulate, d.Pass)
}

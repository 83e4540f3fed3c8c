package gpu

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
)

// mostQueued is how many graphs the host may be ahead of a GPU that waits for other ranks.
const maxPrograms, mostQueued = 128, 64

// A program is a plan as the GPU runs it: kernel by kernel the first time, which also lets the libraries load theirs,
// and from then on as CUDA graphs. There is one graph, unless the pass must talk to other ranks on its way.
type program struct {
	programKey
	// Launching it sets these. A staged program has instructions that run on the CPU, and is never captured.
	result                              cuda.Floats
	staged, readsRounded, writesWeights bool
	cacheRow                            int

	workspace int
	warm      bool
	parts     []part
}

// A part is a graph, and what the host does after launching it.
type part struct {
	graph cuda.Graph
	then  func() error
}

func (p *program) dropGraphs() {
	for _, part := range p.parts {
		part.graph.Close()
	}
	p.parts = nil
}

func (b *Backend) forgetPrograms() {
	for _, p := range b.programs {
		p.dropGraphs()
	}
	clear(b.programs)
	freeAll(b.constants)
}

// prepare returns a program that has all the memory it needs.
func (b *Backend) prepare(key programKey) (p *program, err error) {
	if p = b.programs[key]; p != nil && p.warm {
		return p, b.growBuffers(p)
	} else if err := cmp.Or(Check(key.plan), b.settle()); err != nil {
		return nil, err
	}
	if len(b.programs) >= maxPrograms {
		b.forgetPrograms()
	}
	p = &program{programKey: key}
	b.programs[key] = p
	needs, err := b.measure(p)
	if p.workspace = needs.Workspace; err != nil {
		return nil, err
	}
	return p, b.growBuffers(p)
}

// measure also brings to the GPU all that the program reads there and that never changes.
func (b *Backend) measure(p *program) (cuda.Measurement, error) {
	var launchErr error
	needs, err := b.main.Measure(func() {
		launchErr = b.launch(p, cuda.Unplaced[float32](b.main, p.plan.Scratch),
			cuda.Unplaced[float32](b.main, p.inputs()), func(func() error) {})
	})
	return needs, cmp.Or(launchErr, err)
}

// execute launches a pass.
func (b *Backend) execute(p *program) (err error) {
	whole := func(host func(func() error)) {
		_ = b.launch(p, b.scratch[p.slot], b.input, host) // measuring has found any error
	}
	if cold := !p.warm; cold || p.staged {
		p.warm = true
		whole(func(then func() error) {
			if err == nil {
				err = then()
			}
			// Loading a kernel waits for all streams, where nothing could abort a collective whose peer has died.
			if err == nil && cold && b.nccl != nil {
				err = b.settle()
			}
		})
		return err
	}
	if p.parts == nil {
		b.main.Capture()
		whole(func(then func() error) {
			p.parts = append(p.parts, part{b.main.EndCapture(), then})
			b.main.Capture()
		})
		p.parts = append(p.parts, part{b.main.EndCapture(), b.main.Err})
	}
	for i, part := range p.parts {
		b.main.Replay(part.graph)
		// Behind a collective whose peer has died, the driver's queue would fill and then block where nothing can abort.
		if err = part.then(); err == nil && b.nccl != nil && i%mostQueued == mostQueued-1 {
			err = b.wait()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

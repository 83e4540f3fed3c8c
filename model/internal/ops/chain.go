package ops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Pointwise is an Op of one or two inputs, each of whose values depends only on theirs at the same index. A [Chain]
// takes any such Op. Only the second input of a [Broadcast] may be shorter than the result.
type Pointwise interface {
	Op
	// Map computes the run of the result that starts at an index, from the same runs of the inputs, which do not
	// overlap it. With one input, b is a. It must not use the frame's threads.
	Map(f *Frame, at int, out, a, b []float32)
}

// A Chain is [Pointwise] operations that make one pass over memory together. All of them work on a run of values before
// the next run is read, and what only they need stays in the first-level cache. All its results have one size.
//
// The first step may be a [MatMul] instead, whose inputs are the chain's first. The others are then its epilogue, and
// get each run as the product finishes it.
type Chain struct{ Steps []Step }

// MaxSteps is the most steps of a chain. More would leave too little of the cache to each.
const MaxSteps = 16

// A Step is one of a chain's operations.
type Step struct {
	Op  Op
	Out Ref
	In  []Ref
}

// A Ref is one of the values of a chain. Those of each kind are numbered from zero.
type Ref struct {
	Kind  RefKind
	Index int
}

// A RefKind says where a value of a chain is.
type RefKind uint8

// The kinds.
const (
	InputRef RefKind = iota
	ResultRef
	TemporaryRef
)

func (r Ref) String() string { return fmt.Sprint([...]string{"in", "out", "t"}[r.Kind], r.Index) }

func (o Chain) String() string {
	steps := make([]string, len(o.Steps))
	for i, s := range o.Steps {
		in := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.In), "[]"), " ", ", ")
		steps[i] = fmt.Sprintf("%v = %s(%s)", s.Out, Describe(s.Op), in)
	}
	return "Chain{" + strings.Join(steps, "; ") + "}"
}

// Results implements Typed.
func (o Chain) Results(size int) (results []Result) {
	for _, s := range o.Steps {
		if s.Out.Kind == ResultRef {
			results = append(results, Result{Float32, size})
		}
	}
	return results
}

// ReadsBF16 implements Mixed.
func (o Chain) ReadsBF16(input int) bool {
	if product, ok := o.Steps[0].Op.(MatMul); ok && input < len(o.Steps[0].In) {
		return product.ReadsBF16(input)
	}
	return !slices.ContainsFunc(o.Steps, func(s Step) bool {
		_, repeats := s.Op.(Broadcast)
		return repeats && s.In[1] == Ref{InputRef, input}
	})
}

// WritesBF16 implements Mixed.
func (Chain) WritesBF16(int) bool { return true }

// Run implements Op.
func (o Chain) Run(f *Frame, out, in []Tensor) error {
	const longestRun = 1 << 10
	t := taskOf[chainTask](f)
	t.f, t.size, t.run = f, out[0].Len, min(longestRun, kernel.FinishRoom/(2+len(o.Steps))&^15)
	t.steps, t.staged = t.steps[:0], operand{}
	product, hasProduct := o.Steps[0].Op.(MatMul)
	for _, s := range o.Steps {
		if op, ok := s.Op.(Pointwise); ok {
			t.steps = append(t.steps, boundStep{
				op, t.bind(s.Out, 0, out, in), t.bind(s.In[0], 0, out, in), t.bind(s.In[len(s.In)-1], 1, out, in),
				len(s.In) == 1,
			})
		}
	}
	if hasProduct {
		t.afterProduct(product, o.Steps[0], out, in)
	} else {
		f.Threads.Finish(t.size, threadGrain, t)
	}
	clear(t.steps)
	return nil
}

// A chainTask cuts a thread's room into slots of one run: two for a step's inputs, and one for each step's value.
type chainTask struct {
	f         *Frame
	steps     []boundStep
	size, run int // of a result, and the most of a run
	// If staged has memory, each run of the product must be copied from there to its slot.
	staged operand
	warm   []kernel.Matrix
}

type boundStep struct {
	op        Pointwise
	out, a, b operand
	unary     bool
}

// An operand is a value of a chain. Unless it has float32 memory, its runs are in a slot.
type operand struct {
	f32  []float32
	bf16 []uint16
	slot int // an offset in the room
}

// bind finds a value. An input gets the given slot.
func (t *chainTask) bind(r Ref, slot int, out, in []Tensor) operand {
	switch r.Kind {
	case InputRef:
		return operandOf(in[r.Index], slot*t.run)
	case ResultRef:
		return operandOf(out[r.Index], (2+r.Index)*t.run)
	}
	return operand{slot: (2 + len(out) + r.Index) * t.run}
}

func operandOf(t Tensor, slot int) operand {
	if t.Type == BF16 {
		return operand{bf16: t.BF16(), slot: slot}
	}
	return operand{f32: t.F32(), slot: slot}
}

// at returns where the run from lo to hi-1 is.
func (o *operand) at(lo, hi int, room []float32) []float32 {
	if o.f32 != nil {
		return o.f32[lo:hi]
	}
	return room[o.slot:][:hi-lo]
}

// read is at for an input of a step. A result that is stored in bf16 is rounded for the later steps too.
func (o *operand) read(lo, hi int, room []float32) []float32 {
	run := o.at(lo, hi, room)
	if o.bf16 != nil {
		kernel.FromBF16(run, o.bf16[lo:hi])
	}
	return run
}

func (t *chainTask) afterProduct(product MatMul, step Step, out, in []Tensor) {
	target := step.Out.Index
	if step.Out.Kind == TemporaryRef { // it borrows the memory of the first result
		target, t.staged = 0, operandOf(out[0], t.bind(step.Out, 0, out, in).slot)
	}
	// An input would stall the steps, so it is prefetched before a result.
	t.warm = t.warm[:0]
	for _, x := range in[len(step.In):] {
		if x.Len == t.size {
			t.warm = append(t.warm, x.Matrix(product.M, product.N, false))
		}
	}
	for i, result := range out {
		if i != target {
			t.warm = append(t.warm, result.Matrix(product.M, product.N, false))
		}
	}
	product.multiply(t.f, out[target], in[:len(step.In)], t, t.warm)
	clear(t.warm)
}

// Finish implements kernel.Finisher.
func (t *chainTask) Finish(lo, end int, room []float32) {
	for ; lo < end; lo += t.run {
		hi := min(lo+t.run, end)
		if t.staged.f32 != nil {
			copy(room[t.staged.slot:], t.staged.f32[lo:hi])
		} else if t.staged.bf16 != nil {
			t.staged.read(lo, hi, room)
		}
		for i := range t.steps {
			s := &t.steps[i]
			a, y := s.a.read(lo, hi, room), s.out.at(lo, hi, room)
			b := a
			if s.b.f32 != nil && len(s.b.f32) < t.size {
				b = room[s.b.slot:][:hi-lo]
				s.op.(Broadcast).repeat(b, s.b.f32, lo)
			} else if !s.unary {
				b = s.b.read(lo, hi, room)
			}
			if s.op.Map(t.f, lo, y, a, b); s.out.bf16 != nil {
				kernel.ToBF16(s.out.bf16[lo:hi], y)
			}
		}
	}
}

package ir

import (
	"fmt"
	"strings"

	"github.com/gyre/gyre/model/internal/ops"
)

// A Value is an input, a view of another value, or the result of an operation in a [Program].
type Value struct {
	Op ops.Op // nil for an input or a view
	In []*Value
	// Place is where the value is. In Scratch, only a view's has an offset until buffers are placed.
	Place Place
	// More has the operation's results after the first. They have no Op.
	More []*Value
	// Within, unless it is nil, has the value's memory, and the place's offset counts from there.
	Within *Value
	// Bucket is the index of a weight's, in the layout.
	Bucket int
}

// View returns a part of a value in scratch space.
func View(of *Value, offset, size int) *Value {
	return &Value{Within: of, Place: Place{Offset: offset, Size: size}}
}

// Owner returns the value whose memory v has.
func (v *Value) Owner() *Value {
	for v.Within != nil {
		v = v.Within
	}
	return v
}

// Absolute returns v's place in its space, once its owner has one.
func (v *Value) Absolute() Place {
	p := v.Place
	for ; v.Within != nil; v = v.Within {
		p.Offset += v.Within.Place.Offset
	}
	return p
}

// A Program is operations in the order in which they run.
type Program struct {
	Values []*Value
	// Results has that of the forward pass, and on a later pipeline stage also the gradient that it sends back.
	Results   []*Value
	Constants []float32
	Base      []ops.Tensor
	// Received is the number of features, if they come from the previous pipeline stage.
	Received int
}

// Emit appends an operation.
func (p *Program) Emit(o ops.Op, out Place, in ...*Value) *Value {
	v := &Value{Op: o, In: in, Place: out}
	p.Values = append(p.Values, v)
	return v
}

// Compute appends an operation whose results are in scratch space, and returns the first, which has the given size.
func (p *Program) Compute(o ops.Op, size int, in ...*Value) *Value {
	results := ops.ResultsOf(o, size)
	v := p.Emit(o, Place{Size: size, Type: results[0].Type}, in...)
	for _, r := range results[1:] {
		v.More = append(v.More, &Value{Place: Place{Size: r.Size, Type: r.Type}})
	}
	return v
}

// Begin appends the start of a transfer into out, which is a place or a view.
func (p *Program) Begin(t ops.Transfer, out, in *Value) *Value {
	v := p.Emit(ops.Begin{Transfer: t}, out.Place, in)
	v.Within = out.Within
	return v
}

// Await appends the end of a transfer, and returns its result.
func (p *Program) Await(begun *Value) *Value {
	v := p.Emit(ops.End(begun.Op.(ops.Begin)), begun.Place, begun.In[0], begun)
	if v.Place.Space == Scratch {
		v.Within, v.Place.Offset = begun, 0
	}
	return v
}

// Alloc reserves scratch space for views to write to. It is not in the Plan.
type Alloc struct{ marker }

// Pause separates the forward pass from the backward pass, where a pipeline runs other micro-batches. It is not in the
// Plan, which it cuts in two.
type Pause struct{ marker }

type marker struct{}

func (marker) Run(*ops.Frame, []ops.Tensor, []ops.Tensor) error { return nil }

// String prints an operation on each line. A value in scratch space has a number, and its size follows its definition.
func (p *Program) String() string {
	numbers := map[*Value]int{}
	name := func(v *Value) string {
		owner := v.Owner()
		if owner.Place.Space != Scratch {
			return v.Place.String()
		}
		if _, known := numbers[owner]; !known {
			numbers[owner] = len(numbers)
		}
		if v.Place.Size == owner.Place.Size {
			return fmt.Sprint("%", numbers[owner])
		}
		offset := v.Absolute().Offset - owner.Place.Offset
		return fmt.Sprintf("%%%d[%d:%d]", numbers[owner], offset, offset+v.Place.Size)
	}
	define := func(v *Value) string {
		if v.Place.Space != Scratch || v.Within != nil {
			return name(v)
		}
		return fmt.Sprintf("%s [%d]%s", name(v), v.Place.Size, typeSuffix(v.Place.Type))
	}
	var text strings.Builder
	for _, v := range p.Values {
		if v.Op == ops.Op(Pause{}) {
			text.WriteString("pause\n")
		} else {
			fmt.Fprintf(&text, "%s = %s\n", list(append([]*Value{v}, v.More...), define), call(v.Op, v.In, name))
		}
	}
	for _, v := range p.Results {
		fmt.Fprintf(&text, "result: %s\n", name(v))
	}
	return text.String()
}

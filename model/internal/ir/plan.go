package ir

import (
	"fmt"
	"strings"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/ops"
)

// Space is one of the buffers that a plan works on.
type Space uint8

// The spaces. Unless ZeRO shards them, a parameter and its gradient have the same offset.
const (
	Scratch Space = iota
	Weights
	Gradients
	Features
	Targets
	Constants
	// Base is no buffer, but the list of a plan's tensors that lie outside the model. An offset in it is an index.
	Base
	// Spaces is their number.
	Spaces
)

func (s Space) String() string {
	return [...]string{"scratch", "weights", "gradients", "features", "targets", "constants", "base"}[s]
}

// Place is a run of Size elements in a space. Offset counts words of 4 bytes.
type Place struct {
	Space        Space
	Offset, Size int
	Type         ops.Type
}

// Words returns the memory that it takes.
func (p Place) Words() int { return p.Type.Words(p.Size) }

func (p Place) String() string {
	if p.Space == Base {
		return fmt.Sprintf("%v[%d]%s", p.Space, p.Offset, typeSuffix(p.Type))
	}
	return fmt.Sprintf("%v[%d:%d]%s", p.Space, p.Offset, p.Offset+p.Words(), typeSuffix(p.Type))
}

// typeSuffix names any type but float32 in printed forms.
func typeSuffix(t ops.Type) string {
	if t == ops.Float32 {
		return ""
	}
	return ":" + t.String()
}

// An Instruction is an operation with the places of its results and its inputs.
type Instruction struct {
	Op      ops.Op
	Out, In []Place
	// Staging is its offset in the host's pinned memory, if a pass on a GPU leaves it to the CPU.
	Staging int
}

// A Plan is a flat list of instructions. It owns no memory but its constants, so all plans of a model share one set of
// buffers. It does not change once it is made.
type Plan struct {
	Code      []Instruction
	Result    Place
	Constants []float32
	Base      []ops.Tensor
	// Scratch and Staging are the numbers of floats that it needs of scratch space, and on a GPU of pinned memory.
	Scratch, Staging int
	// Received is the number of features, if they come from the previous pipeline stage.
	Received int
	// Backward is the second half of a split model's training pass. It needs the scratch space as the first left it.
	Backward *Plan
}

// Traffic returns the number of values that a micro-batch sends, in groups of these sizes. p may be nil.
func (p *Plan) Traffic(groupSizes []int, last bool) (values float64) {
	for ; p != nil; p = p.Backward {
		for _, c := range p.Code {
			t, ok := c.Op.(ops.Begin)
			if !ok || t.OnlyLast && !last {
				continue
			}
			sent := float64(max(c.Out[0].Size, c.In[0].Size)) * (1 - 1/float64(groupSizes[t.Group]))
			values += sent
			if t.Collective == ops.AllReduce { // a reduce-scatter and an all-gather
				values += sent
			}
		}
	}
	return values
}

// Packed returns the number of floats in the packed copies of the weights that the plan reads.
func (p *Plan) Packed() (size int) {
	type copyOf struct {
		weight     Place
		rows       int
		transposed bool
	}
	counted := map[copyOf]bool{}
	for ; p != nil; p = p.Backward {
		for _, c := range p.Code {
			for _, o := range ops.ProductsOf(c.Op) {
				if o.Packed && !counted[copyOf{c.In[1], o.K, o.TransB}] {
					counted[copyOf{c.In[1], o.K, o.TransB}] = true
					size += kernel.PackedSize(o.K, o.N)
				}
			}
		}
	}
	return size
}

// SparseWords returns the size of the ids and values that a micro-batch adds to the sparse gradients.
func (p *Plan) SparseWords() (words int) {
	for ; p != nil; p = p.Backward {
		for _, c := range p.Code {
			if _, ok := c.Op.(ops.StoreRows); ok {
				for _, in := range c.In {
					words += in.Words()
				}
			}
		}
	}
	return words
}

// String prints the memory that the plan needs, and an instruction on each line.
func (p *Plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "scratch %d, staging %d\n", p.Scratch, p.Staging)
	for ; p != nil; p = p.Backward {
		for _, c := range p.Code {
			fmt.Fprintf(&text, "%s = %s\n", list(c.Out, Place.String), call(c.Op, c.In, Place.String))
		}
		if p.Result.Size > 0 {
			fmt.Fprintf(&text, "result: %v\n", p.Result)
		}
		if p.Backward != nil {
			text.WriteString("backward:\n")
		}
	}
	return text.String()
}

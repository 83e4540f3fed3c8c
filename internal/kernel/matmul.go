package kernel

// Epilogue is the work that MatMul does on C while it is still in registers,
// in the order of the fields.
type Epilogue struct {
	// Accumulate adds the product to C instead of replacing it.
	Accumulate bool
	// Bias, if not nil, has one value to add to each column of C.
	Bias []float32
	// ReLU replaces negative values by zero.
	ReLU bool
	// Mask, if not nil, has the layout of C and does not overlap it. C becomes
	// zero where Mask <= 0, which is the backward pass of ReLU.
	Mask []float32
}

// MatMul computes C = A·B and applies e. A and B may be transposed views. C
// may not, and may not overlap them.
func (t *Team) MatMul(c, a, b Matrix, e Epilogue) {
	a.check()
	b.check()
	c.check()
	if c.Transposed || a.Rows != c.Rows || b.Cols != c.Cols || a.Cols != b.Rows {
		panic("kernel: the shapes of a product disagree")
	}
	ar, ac := a.steps()
	br, bc := b.steps()
	for i := range c.Rows {
		for j := range c.Cols {
			at := i*c.Stride + j
			var sum float32
			if e.Accumulate {
				sum = c.Data[at]
			}
			for k := range a.Cols {
				sum += a.Data[i*ar+k*ac] * b.Data[k*br+j*bc]
			}
			if e.Bias != nil {
				sum += e.Bias[j]
			}
			if e.ReLU && sum < 0 || e.Mask != nil && e.Mask[at] <= 0 {
				sum = 0
			}
			c.Data[at] = sum
		}
	}
}

package ops

import "github.com/gyre/gyre/internal/compute/kernel"

// An Epilogue is the element-wise functions that were fused into an Op, in the order of the fields. Mask is ReLUGrad.
type Epilogue struct{ Add, ReLU, Mask bool }

func (t *Epilogue) take(next Elementwise) bool {
	switch {
	case t.ReLU || t.Mask:
		return false
	case next == Add && !t.Add:
		t.Add = true
	case next == ReLU:
		t.ReLU = true
	case next == ReLUGrad:
		t.Mask = true
	default:
		return false
	}
	return true
}

func (t Epilogue) addend(in []Tensor) Tensor {
	if t.Mask {
		return in[len(in)-2]
	}
	return in[len(in)-1]
}

// operands returns the parts of the addend and of the mask for out[lo:hi], or nil for one that there is not.
func (t Epilogue) operands(in []Tensor, lo, hi int) (addend, mask []float32) {
	if t.Add {
		addend = t.addend(in).F32()[lo:hi]
	}
	if t.Mask {
		mask = in[len(in)-1].F32()[lo:hi]
	}
	return addend, mask
}

// finish applies the epilogue to out[lo:hi]. Its operands must be float32.
func (t Epilogue) finish(out []float32, in []Tensor, lo, hi int) {
	for ; lo < hi; lo += runValues {
		run := out[lo:min(lo+runValues, hi)]
		t.finishRun(run, in, lo, run)
	}
}

// finishRun applies the epilogue to the run of a result that starts at lo. It widens bf16 operands in the buffer, which
// is as long as the run.
func (t Epilogue) finishRun(run []float32, in []Tensor, lo int, buffer []float32) {
	if t.Add {
		kernel.Add(run, run, t.addend(in).Read(lo, buffer))
	}
	if t.ReLU {
		kernel.ReLU(run, run)
	}
	if t.Mask {
		kernel.ReLUGrad(run, run, in[len(in)-1].Read(lo, buffer))
	}
}

// forMatMul is the epilogue of a product whose result starts at out[lo]. With Add, the addend must be there already.
func (t Epilogue) forMatMul(in []Tensor, lo int) kernel.Epilogue {
	e := kernel.Epilogue{Accumulate: t.Add, ReLU: t.ReLU}
	if mask := in[len(in)-1]; t.Mask && mask.Type == BF16 {
		e.MaskBF16 = mask.BF16()[lo:]
	} else if t.Mask {
		e.Mask = mask.F32()[lo:]
	}
	return e
}

package cuda

import (
	"archive/zip"
	_ "embed"
	"io/fs"
	"strings"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// fusedArchive has the PTX of each variant of the fused kernels.
//
//go:embed fused.zip
var fusedArchive string

func (k *kernel) load() error {
	archive, err := zip.NewReader(strings.NewReader(fusedArchive), int64(len(fusedArchive)))
	if err != nil {
		return err
	}
	text, err := fs.ReadFile(archive, k.name+".ptx")
	if err != nil {
		return err
	}
	module, err := loadModule(string(text))
	if err == nil {
		err = k.find(module, k.entry)
	}
	if err == nil { // without which it could have only 48 KiB
		err = cuFuncSetAttribute.call(k.function, mostDynamicShared, uintptr(k.shared))
	}
	return err
}

// runsOn reports whether a card has the variant's instructions. Those of Hopper are on no later card.
func (k *kernel) runsOn(d *Device) bool {
	return k.capability == 80 || d == nil || k.capability == d.Capability
}

// A need is what a call asks of a fused kernel.
type need struct {
	entry   string
	dtype   dtype.Type
	size    int
	dropout bool
}

// fused returns the variant to launch, or nil if the plain kernels must do the work. That is the first that takes
// the size and passes its check. gen lists Hopper's before the others, and small sizes before large ones.
func (q *Stream) fused(n need, fits bool) *kernel {
	for i := 0; i < len(fusedKernels) && fits; i++ {
		k := &fusedKernels[i]
		if k.entry != n.entry || k.dtype != n.dtype || k.dropout != n.dropout || k.size < n.size ||
			!k.runsOn(q.device) {
			continue
		}
		if q.trusts(k.family, k.trial) {
			return k
		} else if q.only == "" && k.capability == 80 { // a larger variant would only waste its time
			break
		}
	}
	return nil
}

// areAligned reports whether each tensor has a type, and starts where a fused kernel can move 16 bytes at a time. An
// absent tensor does.
func areAligned(t dtype.Type, tensors ...Tensor) bool {
	for _, x := range tensors {
		if x.Len > 0 && (x.Type != t || x.address%16 != 0) {
			return false
		}
	}
	return true
}

// SwiGLU sets y to the SiLU of gate, times x.
func (q *Stream) SwiGLU(y, gate, x Tensor) {
	if k := q.fused(need{entry: "swiglu", dtype: y.Type}, y.Len%8 == 0 && areAligned(y.Type, y, gate, x)); k != nil {
		q.fusedSwiglu(k, y.Len, 1, y, gate, x, y.Len)
	} else {
		q.Map(y.Len, y, gate, x, SwiGlu, 0, 0, false)
	}
}

// SwiGLUGrad gives the gradients of both inputs of [Stream.SwiGLU].
func (q *Stream) SwiGLUGrad(dGate, dx, dy, gate, x Tensor) {
	n, fits := dy.Len, dy.Len%8 == 0 && areAligned(dy.Type, dGate, dx, dy, gate, x)
	if k := q.fused(need{entry: "swiglu_grad", dtype: dy.Type}, fits); k != nil {
		q.fusedSwigluGrad(k, n, 1, dGate, dx, dy, gate, x, n)
		return
	}
	q.Map(n, dGate, dy, x, Mul, 0, 0, false)
	q.Map(n, dGate, dGate, gate, SiluGrad, 0, 0, false)
	q.Map(n, dx, gate, dy, SwiGlu, 0, 0, false)
}

// AdamW is [Stream.Adam], and also stores the new weights in rounded, unless that is absent.
func (q *Stream) AdamW(w, rounded, g, m, v Tensor, s AdamStep, lazy bool) {
	n, fits := w.Len, w.Len%8 == 0 && areAligned(dtype.Float32, w, g, m, v) && areAligned(dtype.BF16, rounded)
	if k := q.fused(need{entry: "adamw"}, fits); k != nil {
		q.fusedAdamw(k, n, 1, w, m, v, rounded, g, n, s.GradScale, s.L2, s.Decay, s.Beta1, s.Beta2, s.OneMinusBeta1,
			s.OneMinusBeta2, s.StepSize, s.InvSqrtBias2, s.Eps, lazy, rounded.Len > 0)
		return
	}
	q.Adam(n, w, g, m, v, s, lazy)
	q.Convert(rounded.Len, rounded, w)
}

package cuda

import (
	"cmp"
	"errors"
	"unsafe"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// A Precision says how a product rounds its operands. Its sums are always in float32.
type Precision string

// The precisions. Any other leaves the operands alone.
const (
	TF32 Precision = "tf32"
	BF16 Precision = "bf16"
	FP16 Precision = "fp16"
)

// Operands returns the type in which a product reads them.
func (p Precision) Operands() dtype.Type {
	if p == FP16 {
		return dtype.FP16
	}
	return p.Storage()
}

// Storage returns the type of activations, in which attention and convolutions work.
func (p Precision) Storage() dtype.Type {
	if p == BF16 {
		return dtype.BF16
	}
	return dtype.Float32
}

// A Product is of Batch pairs of an M×K and a K×N matrix.
type Product struct {
	Batch, M, N, K int
	// Accumulate adds to the result's old values.
	Accumulate bool
	// The epilogue adds a Bias for each column and an Addend, and applies ReLU. The two may be absent. An epilogue needs
	// one matrix with no gaps as the result, and no Accumulate.
	Bias, Addend Tensor
	ReLU         bool
}

var scalars = [...]float32{0, 1}

// Multiply sets c, which is not transposed, to a·b. The operands may be of any type of weight.
func (q *Stream) Multiply(p Product, c, a, b Matrix) {
	defer q.Return(q.Borrowed())
	operands := q.Precision.Operands()
	a.Data = q.Converted(a.extent(p.Batch, p.M, p.K), operands)
	b.Data = q.Converted(b.extent(p.Batch, p.K, p.N), operands)
	c.Data = c.extent(p.Batch, p.M, p.N)

	// cuBLASLt has epilogues only where all matrices are of one type.
	own := Product{Batch: p.Batch, M: p.M, N: p.N, K: p.K, Accumulate: p.Accumulate}
	if p != own && c.Data.Type == operands && areAligned(operands, p.Addend) && areAligned(dtype.Float32, p.Bias) {
		fused := p
		if fused.Bias = q.Converted(p.Bias, operands); q.gemm(fused, c, a, b) {
			return
		}
	}
	if !q.gemm(own, c, a, b) {
		q.err = cmp.Or(q.err, errors.New("cuBLASLt has no algorithm for a matrix product; try another --precision"))
	} else if p != own {
		q.Finish(c.Data.Len, c.Data, c.Data, p.Bias, p.N, p.Addend, p.ReLU, Tensor{})
	}
}

// gemm launches a product whose tensors have the right types. It returns false if cuBLASLt has no algorithm for it.
func (q *Stream) gemm(p Product, d, a, b Matrix) bool {
	room, c, beta := Borrow[byte](q, blasWorkspace), d, &scalars[0]
	defer q.Return(q.Borrowed() - blasWorkspace)
	if p.Addend.Len > 0 {
		c.Data = p.Addend
	}
	if p.Accumulate || p.Addend.Len > 0 {
		beta = &scalars[1]
		q.touchTensor(c.Data, reads)
	}
	q.touchTensor(a.Data.Using(p.Batch*p.M*p.K), reads)
	q.touchTensor(b.Data.Using(p.Batch*p.K*p.N), reads)
	q.touchTensor(p.Bias, reads)
	q.touchTensor(d.Data, writes)
	q.multiplies(p.Batch*p.M*p.N*p.K, q.Precision)
	if q.endLaunch("cuBLASLt", true); !q.working() {
		return true
	}

	// The library goes by columns, so it sees the transposes, and is asked for dᵀ = bᵀ·aᵀ.
	g := gemm{batch: p.Batch, m: p.N, n: p.M, k: p.K, tf32: q.Precision == TF32}
	g.epilogue = uint32(flag(p.ReLU)*epilogueReLU | flag(p.Bias.Len > 0)*epilogueBias)
	for i, m := range [...]Matrix{b, a, c, d} {
		g.operands[i] = operandOf(m, p.Batch)
	}
	plan := q.blas.plan(g)
	err := plan.err
	if errors.Is(err, errUnsupported) {
		return false
	} else if err == nil && p.Bias.Len > 0 {
		err = setAttribute(ltDescSet, plan.desc, descBias, p.Bias.address)
	}
	if err == nil {
		err = ltMatmul.call(q.blas.handle, plan.desc, uintptr(unsafe.Pointer(&scalars[1])),
			uintptr(b.Data.address), plan.layouts[0], uintptr(a.Data.address), plan.layouts[1],
			uintptr(unsafe.Pointer(beta)),
			uintptr(c.Data.address), plan.layouts[2], uintptr(d.Data.address), plan.layouts[3],
			uintptr(unsafe.Pointer(&plan.choice)), uintptr(room.address), blasWorkspace, q.handle)
	}
	if err != nil {
		q.err = q.device.blame(err)
	}
	return true
}

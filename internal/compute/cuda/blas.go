package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"
)

var (
	blas = &library{
		what: "cuBLAS", needed: "that of CUDA 12, or of CUDA 13 with driver 580 or later",
		advice: "run `pip install nvidia-cublas-cu12`, or add its folder to LD_LIBRARY_PATH",
		files:  []string{"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"}, // the last only to name it
		suits:  blasSuits,
	}

	cublasCreate          = blas.function("cublasCreate_v2")
	cublasDestroy         = blas.function("cublasDestroy_v2")
	cublasSetStream       = blas.function("cublasSetStream_v2")
	cublasSetWorkspace    = blas.function("cublasSetWorkspace_v2")
	cublasGetStatusString = blas.function("cublasGetStatusString")
	cublasGemm            = blas.function("cublasGemmStridedBatchedEx")
)

// These are from library_types.h and cublas_api.h.
const (
	typeFloat32, typeFloat16, typeBfloat16 = 0, 2, 14
	computeFloat32, computeTF32            = 68, 77
	defaultAlgorithm                       = ^uintptr(0)
	blasAllocationFailed                   = 3
)

func blasSuits(path string, driverCUDA int) error {
	switch filepath.Base(path) {
	case "libcublas.so.11":
		return errors.New("it is for CUDA 11")
	case "libcublas.so.13":
		return checkCUDA(13, driverCUDA)
	}
	return nil
}

func init() {
	blas.explain = func(f *function, code int32) error {
		err := fmt.Errorf("%s: %s", f.name, goString(cublasGetStatusString.raw(uintptr(code))))
		if code == blasAllocationFailed {
			return noRoomForCUDA(err)
		}
		return err
	}
}

// BLAS returns the file that cuBLAS was loaded from.
func BLAS() (string, error) { err := blas.load(); return blas.file, err }

// A Precision says how a product rounds its operands. Its sums are always in float32.
type Precision string

// The precisions. Any other leaves the operands alone.
const (
	TF32 Precision = "tf32"
	BF16 Precision = "bf16"
	FP16 Precision = "fp16"
)

type blasHandle struct {
	handle uintptr
	room   Span[byte]
}

// PrepareProducts must come before the stream's first Multiply. A workspace of its own lets cuBLAS be captured,
// and makes its results repeat.
func (q *Stream) PrepareProducts() {
	const roomBytes = 32 << 20 // as NVIDIA advises for Hopper
	b := &q.blas
	if q.working() {
		b.room, q.err = Allocate[byte](roomBytes, "cuBLAS; free some of the GPU's memory")
	}
	if q.working() {
		q.err = cublasCreate.call(uintptr(unsafe.Pointer(&b.handle)))
	}
	if q.working() { // in this order, since setting the stream resets the workspace
		q.err = cmp.Or(cublasSetStream.call(b.handle, q.handle),
			cublasSetWorkspace.call(b.handle, uintptr(b.room.address), roomBytes))
	}
}

func (b *blasHandle) close() {
	if b.handle != 0 {
		_ = cublasDestroy.call(b.handle)
	}
	b.room.Free()
}

// A Matrix is the first of a batch. Element (i, j) is at i*Stride+j or, if Transposed, at j*Stride+i.
type Matrix struct {
	Data       Floats
	Stride     int
	Next       int // from one matrix of the batch to the next
	Transposed bool
}

// T returns the transposes.
func (m Matrix) T() Matrix {
	m.Transposed = !m.Transposed
	return m
}

// extent returns the part of Data that a batch reaches.
func (m Matrix) extent(batch, rows, cols int) Floats {
	if m.Transposed {
		rows, cols = cols, rows
	}
	return m.Data.Slice(0, (batch-1)*m.Next+(rows-1)*m.Stride+cols)
}

// A Product is of Batch pairs of an M×K and a K×N matrix.
type Product struct {
	Batch, M, N, K int
	Accumulate     bool
}

var zero, one float32 = 0, 1

// Multiply sets c, which is not transposed, to a·b, or adds that to it.
func (q *Stream) Multiply(p Product, c, a, b Matrix) {
	defer q.Return(q.Borrowed())
	kind, compute, beta := uintptr(typeFloat32), uintptr(computeFloat32), &zero
	switch q.Precision {
	case TF32:
		compute = computeTF32
	case BF16:
		kind = typeBfloat16
	case FP16:
		kind = typeFloat16
	}
	operand := func(m Matrix, rows, cols int) (transposed, address uintptr) {
		values := m.extent(p.Batch, rows, cols)
		if address = uintptr(values.address); kind != typeFloat32 {
			rounded := Borrow[uint16](q, values.Len)
			q.Narrow(values.Len, rounded, values, kind == typeBfloat16)
			address = uintptr(rounded.address)
		}
		if m.Transposed {
			transposed = 1
		}
		return transposed, address
	}
	turnA, atA := operand(a, p.M, p.K)
	turnB, atB := operand(b, p.K, p.N)
	if p.Accumulate {
		beta = &one
	}
	if !q.working() {
		return
	}
	// cuBLAS goes by columns, so it sees the transposes, and is asked for cᵀ = bᵀ·aᵀ.
	if err := cublasGemm.call(q.blas.handle, turnB, turnA, uintptr(p.N), uintptr(p.M), uintptr(p.K),
		uintptr(unsafe.Pointer(&one)),
		atB, kind, uintptr(b.Stride), uintptr(b.Next), atA, kind, uintptr(a.Stride), uintptr(a.Next),
		uintptr(unsafe.Pointer(beta)),
		uintptr(c.extent(p.Batch, p.M, p.N).address), typeFloat32, uintptr(c.Stride), uintptr(c.Next), uintptr(p.Batch),
		compute, defaultAlgorithm,
	); err != nil {
		q.err = q.device.blame(err)
	}
}

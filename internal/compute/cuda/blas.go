package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"

	"github.com/gyre/gyre/internal/compute/dtype"
)

var (
	blas = &library{
		what: "cuBLAS", needed: "that of CUDA 12, or of CUDA 13 with driver 580 or later",
		advice: "run `pip install nvidia-cublas-cu12`, or add its folder to LD_LIBRARY_PATH",
		files:  []string{"libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so.11"}, // the last only to name it
		suits:  blasSuits,
	}

	ltCreate            = blas.function("cublasLtCreate")
	ltDestroy           = blas.function("cublasLtDestroy")
	ltGetStatusString   = blas.function("cublasLtGetStatusString")
	ltDescCreate        = blas.function("cublasLtMatmulDescCreate")
	ltDescSet           = blas.function("cublasLtMatmulDescSetAttribute")
	ltDescDestroy       = blas.function("cublasLtMatmulDescDestroy")
	ltLayoutCreate      = blas.function("cublasLtMatrixLayoutCreate")
	ltLayoutSet         = blas.function("cublasLtMatrixLayoutSetAttribute")
	ltLayoutDestroy     = blas.function("cublasLtMatrixLayoutDestroy")
	ltPreferenceCreate  = blas.function("cublasLtMatmulPreferenceCreate")
	ltPreferenceSet     = blas.function("cublasLtMatmulPreferenceSetAttribute")
	ltPreferenceDestroy = blas.function("cublasLtMatmulPreferenceDestroy")
	ltHeuristic         = blas.function("cublasLtMatmulAlgoGetHeuristic")
	ltMatmul            = blas.function("cublasLtMatmul")
)

// These are from library_types.h, cublas_api.h and cublasLt.h.
const (
	computeFloat32, computeTF32                          = 68, 77
	blasAllocationFailed, blasNotSupported               = 3, 15
	descTransA, descTransB, descEpilogue, descBias       = 3, 4, 7, 8
	epilogueNone, epilogueReLU, epilogueBias             = 1, 2, 4
	layoutBatch, layoutNext                              = 5, 6
	preferWorkspace, preferReduction, preferAlignmentOfA = 1, 3, 5
	reduceInComputeType                                  = 2
)

var blasTypes = [...]uintptr{dtype.Float32: 0, dtype.BF16: 14, dtype.FP16: 2}

var errUnsupported = errors.New("the library has no algorithm for it")

func blasSuits(path string, driverCUDA int) error {
	switch filepath.Base(path) {
	case "libcublasLt.so.11":
		return errors.New("it is for CUDA 11")
	case "libcublasLt.so.13":
		return checkCUDA(13, driverCUDA)
	}
	return nil
}

func init() {
	blas.explain = func(f *function, code int32) error {
		err := fmt.Errorf("%s: %s", f.name, goString(ltGetStatusString.raw(uintptr(code))))
		switch code {
		case blasAllocationFailed:
			return noRoomForCUDA(err)
		case blasNotSupported:
			return fmt.Errorf("%w: %w", errUnsupported, err)
		}
		return err
	}
}

// BLAS returns the file that cuBLASLt was loaded from.
func BLAS() (string, error) { err := blas.load(); return blas.file, err }

// setAttribute calls a function that takes an object, one of its attributes, and a pointer to a value with its size.
func setAttribute[T any](set *function, object, attribute uintptr, value T) error {
	return set.call(object, attribute, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value))
}

// A gemm is all that decides cuBLASLt's algorithm for d = a·b + c. It goes by columns, as the library does.
type gemm struct {
	batch, m, n, k int
	operands       [4]gemmOperand // a, b, c and d
	tf32           bool
	epilogue       uint32
}

type gemmOperand struct {
	dtype        dtype.Type
	stride, next int
	transposed   bool
	alignment    uint32
}

func operandOf(m Matrix, batch int) gemmOperand {
	if batch == 1 {
		m.Next = 0
	}
	bytes := m.Data.address | uint64(m.Data.Type.Bytes(m.Stride)|m.Data.Type.Bytes(m.Next)) | 16
	return gemmOperand{m.Data.Type, m.Stride, m.Next, m.Transposed, uint32(bytes & -bytes)}
}

// A gemmPlan has the library's objects for a gemm.
type gemmPlan struct {
	desc    uintptr
	layouts [4]uintptr
	// choice is a cublasLtMatmulHeuristicResult_t, which starts with the algorithm.
	choice [12]uint64
	err    error
}

// blasWorkspace is what NVIDIA advises for Hopper.
const blasWorkspace = 32 << 20

type blasHandle struct {
	handle uintptr
	plans  map[gemm]*gemmPlan
}

// plan asks the library's heuristic for an algorithm. Nothing is timed, so a gemm always gets the same one.
func (b *blasHandle) plan(g gemm) *gemmPlan {
	const mostPlans = 1 << 12
	if p := b.plans[g]; p != nil {
		return p
	} else if b.handle == 0 {
		if err := ltCreate.call(uintptr(unsafe.Pointer(&b.handle))); err != nil {
			return &gemmPlan{err: err}
		}
		b.plans = map[gemm]*gemmPlan{}
	} else if len(b.plans) == mostPlans {
		b.forget()
	}
	p := new(gemmPlan)
	b.plans[g] = p
	if p.err = p.describe(g); p.err == nil {
		p.err = p.choose(b.handle, g)
	}
	return p
}

func (p *gemmPlan) describe(g gemm) error {
	compute := uintptr(computeFloat32)
	if g.tf32 {
		compute = computeTF32
	}
	if err := ltDescCreate.call(uintptr(unsafe.Pointer(&p.desc)), compute, blasTypes[dtype.Float32]); err != nil {
		return err
	}
	err := cmp.Or(setAttribute(ltDescSet, p.desc, descTransA, flag(g.operands[0].transposed)),
		setAttribute(ltDescSet, p.desc, descTransB, flag(g.operands[1].transposed)),
		setAttribute(ltDescSet, p.desc, descEpilogue, cmp.Or(g.epilogue, epilogueNone)))
	for i, shape := range [4][2]int{{g.m, g.k}, {g.k, g.n}, {g.m, g.n}, {g.m, g.n}} {
		o, layout := g.operands[i], &p.layouts[i]
		if o.transposed {
			shape[0], shape[1] = shape[1], shape[0]
		}
		if err = cmp.Or(err, ltLayoutCreate.call(uintptr(unsafe.Pointer(layout)), blasTypes[o.dtype], uintptr(shape[0]),
			uintptr(shape[1]), uintptr(o.stride))); err == nil && g.batch > 1 {
			err = cmp.Or(setAttribute(ltLayoutSet, *layout, layoutBatch, int32(g.batch)),
				setAttribute(ltLayoutSet, *layout, layoutNext, int64(o.next)))
		}
	}
	return err
}

func (p *gemmPlan) choose(handle uintptr, g gemm) error {
	var preference uintptr
	var found int32
	if err := ltPreferenceCreate.call(uintptr(unsafe.Pointer(&preference))); err != nil {
		return err
	}
	defer ltPreferenceDestroy.raw(preference)
	// A long sum may be split among blocks, whose parts must then be added up in float32 and in a fixed order.
	err := cmp.Or(setAttribute(ltPreferenceSet, preference, preferWorkspace, uint64(blasWorkspace)),
		setAttribute(ltPreferenceSet, preference, preferReduction, uint32(reduceInComputeType)))
	for i, o := range g.operands {
		err = cmp.Or(err, setAttribute(ltPreferenceSet, preference, uintptr(preferAlignmentOfA+i), o.alignment))
	}
	if err == nil {
		err = ltHeuristic.call(handle, p.desc, p.layouts[0], p.layouts[1], p.layouts[2], p.layouts[3], preference, 1,
			uintptr(unsafe.Pointer(&p.choice)), uintptr(unsafe.Pointer(&found)))
	}
	if err == nil && found == 0 {
		return fmt.Errorf("%w: %+v", errUnsupported, g)
	}
	return err
}

func (b *blasHandle) forget() {
	for _, p := range b.plans {
		for _, layout := range p.layouts {
			if layout != 0 {
				ltLayoutDestroy.raw(layout)
			}
		}
		if p.desc != 0 {
			ltDescDestroy.raw(p.desc)
		}
	}
	clear(b.plans)
}

func (b *blasHandle) close() {
	if b.forget(); b.handle != 0 {
		ltDestroy.raw(b.handle)
	}
}

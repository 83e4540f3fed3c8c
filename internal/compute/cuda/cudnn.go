package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/gyre/gyre/internal/compute/dtype"
)

var (
	cudnn = &library{
		what: "cuDNN", needed: "version 9, for a CUDA that the driver runs",
		advice: "for faster convolutions run `pip install nvidia-cudnn-cu12`, or add its folder to LD_LIBRARY_PATH",
		files:  []string{"libcudnn.so.9"}, suits: func(string, int) error { return nil },
		parts: []string{
			"libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9", "libcudnn_heuristic.so.9",
			"libcudnn_engines_precompiled.so.9", "libcudnn_engines_runtime_compiled.so.9",
		},
	}

	dnnGetCudartVersion   = cudnn.function("cudnnGetCudartVersion")
	dnnGetErrorString     = cudnn.function("cudnnGetErrorString")
	dnnCreate             = cudnn.function("cudnnCreate")
	dnnDestroy            = cudnn.function("cudnnDestroy")
	dnnSetStream          = cudnn.function("cudnnSetStream")
	dnnCreateTensor       = cudnn.function("cudnnCreateTensorDescriptor")
	dnnSetTensor          = cudnn.function("cudnnSetTensor4dDescriptor")
	dnnDestroyTensor      = cudnn.function("cudnnDestroyTensorDescriptor")
	dnnCreateFilter       = cudnn.function("cudnnCreateFilterDescriptor")
	dnnSetFilter          = cudnn.function("cudnnSetFilter4dDescriptor")
	dnnDestroyFilter      = cudnn.function("cudnnDestroyFilterDescriptor")
	dnnCreateConvolution  = cudnn.function("cudnnCreateConvolutionDescriptor")
	dnnSetConvolution     = cudnn.function("cudnnSetConvolution2dDescriptor")
	dnnSetGroups          = cudnn.function("cudnnSetConvolutionGroupCount")
	dnnSetMath            = cudnn.function("cudnnSetConvolutionMathType")
	dnnDestroyConvolution = cudnn.function("cudnnDestroyConvolutionDescriptor")

	// The functions of all three directions take two operands, the convolution and the result.
	directions = [...]struct{ heuristic, workspace, run *function }{
		forward: {
			cudnn.function("cudnnGetConvolutionForwardAlgorithm_v7"),
			cudnn.function("cudnnGetConvolutionForwardWorkspaceSize"), cudnn.function("cudnnConvolutionForward"),
		},
		backwardData: {
			cudnn.function("cudnnGetConvolutionBackwardDataAlgorithm_v7"),
			cudnn.function("cudnnGetConvolutionBackwardDataWorkspaceSize"),
			cudnn.function("cudnnConvolutionBackwardData"),
		},
		backwardFilter: {
			cudnn.function("cudnnGetConvolutionBackwardFilterAlgorithm_v7"),
			cudnn.function("cudnnGetConvolutionBackwardFilterWorkspaceSize"),
			cudnn.function("cudnnConvolutionBackwardFilter"),
		},
	}
)

type direction int

const (
	forward direction = iota
	backwardData
	backwardFilter
)

// These are from cuDNN's headers. A status's thousands give its kind.
const (
	dnnNHWC, dnnCrossCorrelation, dnnDeterministic   = 1, 1, 1
	dnnTensorCores, dnnFMA                           = 1, 3
	dnnBadParameter, dnnNotSupported, dnnOutOfMemory = 2, 3, 4004
)

var dnnTypes = [...]uintptr{dtype.Float32: 0, dtype.BF16: 9}

// dnnCandidate is a cudnnConvolutionFwdAlgoPerf_t, or its like for another direction.
type dnnCandidate struct {
	algorithm, status int32
	_                 float32
	_                 uint64
	determinism, math int32
	_                 [3]int32
}

func init() {
	cudnn.explain = func(f *function, code int32) error {
		err := fmt.Errorf("%s: %s", f.name, goString(dnnGetErrorString.raw(uintptr(code))))
		switch {
		case code == dnnOutOfMemory:
			return noRoomForCUDA(err)
		case code/1000 == dnnBadParameter, code/1000 == dnnNotSupported:
			return fmt.Errorf("%w: %w", errUnsupported, err)
		}
		return err
	}
}

// CuDNN returns the file that it was loaded from. Without it, convolutions go by im2col.
var CuDNN = sync.OnceValues(func() (string, error) {
	driverCUDA, err := driverVersion()
	if err = cmp.Or(err, cudnn.load()); err != nil {
		return "", err
	} else if err = checkCUDA(int(dnnGetCudartVersion.raw())/1000, driverCUDA); err != nil {
		return "", fmt.Errorf("cuDNN cannot be used: found %q (%w); %s", cudnn.file, err, cudnn.advice)
	}
	return cudnn.file, nil
})

func dnnName(p Precision) string { return "cuDNN in " + p.Storage().String() }

type dnnKey struct {
	Convolution
	direction
	precision Precision
}

// A dnnPlan has the library's objects for a convolution in one direction.
type dnnPlan struct {
	dnnKey
	images, filters, results, convolution uintptr
	algorithm                             int32
	workspace                             uint64
	err                                   error
}

type dnnHandle struct {
	handle uintptr
	plans  map[dnnKey]*dnnPlan
}

// dnnPlan returns nil if cuDNN is missing, has failed its check, or has no algorithm that repeats its results.
func (q *Stream) dnnPlan(key dnnKey) *dnnPlan {
	if q.device == nil {
		return &dnnPlan{dnnKey: key}
	}
	checked := map[dtype.Type]Precision{dtype.BF16: BF16}[key.precision.Storage()]
	if _, missing := CuDNN(); missing != nil || !q.trusts(dnnName(checked), checked.convolutionTrial) || q.err != nil {
		return nil
	}
	h := &q.dnn
	if h.handle == 0 {
		h.plans = map[dnnKey]*dnnPlan{}
		if q.err = dnnCreate.call(uintptr(unsafe.Pointer(&h.handle))); q.err != nil {
			return nil
		}
		q.err = dnnSetStream.call(h.handle, q.handle)
	}
	p := h.plans[key]
	if p == nil {
		p = &dnnPlan{dnnKey: key}
		if h.plans[key], p.err = p, p.describe(); p.err == nil {
			p.err = p.choose(h.handle)
		}
	}
	if p.err == nil {
		return p
	} else if !errors.Is(p.err, errUnsupported) {
		q.err = cmp.Or(q.err, p.err)
	}
	return nil
}

// math returns whether tensor cores may round the operands.
func (p *dnnPlan) math() uintptr {
	if p.precision == TF32 || p.precision == BF16 || p.precision == FP16 {
		return dnnTensorCores
	}
	return dnnFMA
}

func (p *dnnPlan) describe() error {
	if err := cmp.Or(dnnCreateTensor.call(uintptr(unsafe.Pointer(&p.images))),
		dnnCreateTensor.call(uintptr(unsafe.Pointer(&p.results))),
		dnnCreateFilter.call(uintptr(unsafe.Pointer(&p.filters))),
		dnnCreateConvolution.call(uintptr(unsafe.Pointer(&p.convolution)))); err != nil {
		return err
	}
	t, images, out := dnnTypes[p.precision.Storage()], uintptr(p.Images), uintptr(p.Out)
	padding, stride := uintptr(p.Padding), uintptr(p.Stride)
	return cmp.Or(
		dnnSetTensor.call(p.images, dnnNHWC, t, images, uintptr(p.Channels), uintptr(p.Height), uintptr(p.Width)),
		dnnSetTensor.call(p.results, dnnNHWC, t, images, out, uintptr(p.OutHeight), uintptr(p.OutWidth)),
		dnnSetFilter.call(p.filters, t, dnnNHWC, out, uintptr(int(p.Channels)/p.Groups), uintptr(p.KernelHeight),
			uintptr(p.KernelWidth)),
		dnnSetConvolution.call(p.convolution, padding, padding, stride, stride, 1, 1, dnnCrossCorrelation,
			dnnTypes[dtype.Float32]),
		dnnSetGroups.call(p.convolution, uintptr(p.Groups)), dnnSetMath.call(p.convolution, p.math()))
}

// operands returns the descriptors of the two operands and of the result.
func (p *dnnPlan) operands() (a, b, out uintptr) {
	switch p.direction {
	case forward:
		return p.images, p.filters, p.results
	case backwardData:
		return p.filters, p.results, p.images
	}
	return p.images, p.results, p.filters
}

// choose takes the heuristic's first algorithm that repeats its results. Nothing is timed, so it is always the same.
func (p *dnnPlan) choose(handle uintptr) error {
	const mostWorkspace = 1 << 30
	var candidates [16]dnnCandidate
	var count int32
	calls := &directions[p.direction]
	a, b, out := p.operands()
	if err := calls.heuristic.call(handle, a, b, p.convolution, out, uintptr(len(candidates)),
		uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&candidates))); err != nil {
		return err
	}
	for _, c := range candidates[:count] {
		math := p.math()
		if c.status != 0 || c.determinism != dnnDeterministic || math == dnnFMA && c.math != 0 && c.math != dnnFMA {
			continue
		} else if math != dnnFMA {
			math = uintptr(c.math)
		}
		if p.algorithm = c.algorithm; dnnSetMath.call(p.convolution, math) == nil &&
			calls.workspace.call(handle, a, b, p.convolution, out, uintptr(c.algorithm),
				uintptr(unsafe.Pointer(&p.workspace))) == nil && p.workspace <= mostWorkspace {
			return nil
		}
	}
	return errUnsupported
}

func (q *Stream) runDNN(p *dnnPlan, out, a, b Tensor) {
	room := Borrow[byte](q, int(p.workspace))
	q.touchTensor(a, reads)
	q.touchTensor(b, reads)
	q.touchTensor(out, writes)
	precision := p.precision
	if precision == FP16 {
		precision = TF32
	}
	q.multiplies(p.Images*p.pixels()*p.depth()*p.Out, precision)
	if q.endLaunch("cuDNN", true); !q.working() {
		return
	}
	ofA, ofB, ofOut := p.operands()
	if err := directions[p.direction].run.call(q.dnn.handle, uintptr(unsafe.Pointer(&scalars[1])), ofA,
		uintptr(a.address), ofB, uintptr(b.address), p.convolution, uintptr(p.algorithm), uintptr(room.address),
		uintptr(room.Len), uintptr(unsafe.Pointer(&scalars[0])), ofOut, uintptr(out.address)); err != nil {
		q.err = q.device.blame(err)
	}
}

func (h *dnnHandle) close() {
	for _, p := range h.plans {
		dnnDestroyTensor.raw(p.images)
		dnnDestroyTensor.raw(p.results)
		dnnDestroyFilter.raw(p.filters)
		dnnDestroyConvolution.raw(p.convolution)
	}
	if h.handle != 0 {
		dnnDestroy.raw(h.handle)
	}
}

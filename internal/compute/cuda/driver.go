package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gyre/gyre/internal/base/fault"
)

// ErrSpoiled is wrapped by an error after which this process can no longer use its GPU. The cause may lie with a
// peer's card or with a program. ErrFailing is one that blames this GPU itself.
var (
	ErrSpoiled = errors.New("the GPU's context is lost")
	ErrFailing = fmt.Errorf("%w, since the GPU is failing", ErrSpoiled)
)

var errNoMemory = errors.New("the GPU's memory is full")

// noRoomForCUDA explains the failure of a call that takes memory for itself.
func noRoomForCUDA(err error) error {
	return fault.Inputf("%w: %w, and CUDA needs up to about 1GiB in each process, beside the model; stop other "+
		"programs on the card (nvidia-smi lists them), or put fewer of Gyre's on it", errNoMemory, err)
}

// leastDriver is the version of CUDA that reads the kernels' PTX.
const leastDriver = 12020

var (
	driver = &library{what: "NVIDIA's driver", advice: "install version 535 or later", files: []string{"libcuda.so.1"}}

	cuInit               = driver.function("cuInit")
	cuDriverGetVersion   = driver.function("cuDriverGetVersion")
	cuGetErrorString     = driver.function("cuGetErrorString")
	cuDeviceGetCount     = driver.function("cuDeviceGetCount")
	cuDeviceGet          = driver.function("cuDeviceGet")
	cuDeviceGetName      = driver.function("cuDeviceGetName")
	cuDeviceGetUUID      = driver.function("cuDeviceGetUuid") // of the whole card, even for a MIG slice
	cuDeviceGetAttribute = driver.function("cuDeviceGetAttribute")
	cuPrimaryCtxRetain   = driver.function("cuDevicePrimaryCtxRetain")
	cuCtxPush            = driver.function("cuCtxPushCurrent_v2")
	cuCtxPop             = driver.function("cuCtxPopCurrent_v2")
	cuCtxSynchronize     = driver.function("cuCtxSynchronize")
	cuModuleLoadData     = driver.function("cuModuleLoadData")
	cuModuleGetFunction  = driver.function("cuModuleGetFunction")
	cuFuncSetAttribute   = driver.function("cuFuncSetAttribute")
	cuLaunchKernel       = driver.function("cuLaunchKernel")

	cuMemGetInfo      = driver.function("cuMemGetInfo_v2")
	cuMemAlloc        = driver.function("cuMemAlloc_v2")
	cuMemFree         = driver.function("cuMemFree_v2")
	cuMemAllocHost    = driver.function("cuMemAllocHost_v2")
	cuMemFreeHost     = driver.function("cuMemFreeHost")
	cuMemcpyHtoDAsync = driver.function("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync = driver.function("cuMemcpyDtoHAsync_v2")

	cuStreamCreate      = driver.function("cuStreamCreate")
	cuStreamDestroy     = driver.function("cuStreamDestroy_v2")
	cuStreamSynchronize = driver.function("cuStreamSynchronize")
	cuStreamQuery       = driver.function("cuStreamQuery")
	cuStreamWaitEvent   = driver.function("cuStreamWaitEvent")
	cuEventCreate       = driver.function("cuEventCreate")
	cuEventDestroy      = driver.function("cuEventDestroy_v2")
	cuEventRecord       = driver.function("cuEventRecord")
	cuEventSynchronize  = driver.function("cuEventSynchronize")

	cuStreamBeginCapture = driver.function("cuStreamBeginCapture_v2")
	cuStreamEndCapture   = driver.function("cuStreamEndCapture")
	cuGraphInstantiate   = driver.function("cuGraphInstantiateWithFlags")
	cuGraphLaunch        = driver.function("cuGraphLaunch")
	cuGraphDestroy       = driver.function("cuGraphDestroy")
	cuGraphExecDestroy   = driver.function("cuGraphExecDestroy")
)

// These are from cuda.h.
const (
	outOfMemory, eccUncorrectable, nvlinkUncorrectable, contained       = 2, 214, 220, 226
	notReady, illegalAddress, hardwareStack, launchFailed, unknownError = 600, 700, 714, 719, 999

	capabilityMajor, capabilityMinor, mostDynamicShared  = 75, 76, 8
	streamNonBlocking, eventUntimed, captureThreadsAlone = 1, 2, 1
)

func init() {
	driver.explain = func(f *function, code int32) error {
		var text uintptr
		cuGetErrorString.raw(uintptr(code), uintptr(unsafe.Pointer(&text)))
		err := fmt.Errorf("%s: %s (CUDA error %d)", f.name, goString(text), code)
		switch {
		case code == outOfMemory:
			return noRoomForCUDA(err)
		case code == eccUncorrectable:
			return fmt.Errorf("%w: %w", ErrFailing, err)
		case code == nvlinkUncorrectable, code == contained, code == illegalAddress,
			code >= hardwareStack && code <= launchFailed, code == unknownError:
			return fmt.Errorf("%w: %w", ErrSpoiled, err)
		}
		return err
	}
}

package cuda

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gyre/gyre/internal/base/fault"
)

//go:embed kernels.ptx
var ptx string

// A Device is a GPU with Gyre's kernels loaded. It lasts as long as the process.
type Device struct {
	Name string
	// Card is the UUID of the whole card, which its MIG slices share.
	Card [16]byte
	// Capability is like 90, and Driver like 12020 for CUDA 12.2.
	Capability, Driver int

	context uintptr
	givenUp atomic.Pointer[error]
	verdicts
}

// driverVersion returns the version of CUDA that the driver is for, unless that is too old.
func driverVersion() (int, error) {
	if err := driver.load(); err != nil {
		return 0, err
	}
	var version int32
	err := cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version)))
	if err == nil && version < leastDriver {
		err = fault.Inputf("%s is too old: it is for CUDA %s, and Gyre needs %s; %s", driver.what,
			Version(int(version)), Version(leastDriver), driver.advice)
	}
	return int(version), err
}

// start returns the driver's version, and the number of GPUs that this process sees.
func start() (version int, count int32, err error) {
	if version, err = driverVersion(); err != nil {
		return 0, 0, fault.Input(err)
	}
	if err = cuInit.call(0); err != nil && !errors.Is(err, ErrSpoiled) {
		return 0, 0, fault.Inputf("this process has no GPU: %w; check nvidia-smi and CUDA_VISIBLE_DEVICES", err)
	}
	err = cmp.Or(err, cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count))))
	return version, count, err
}

// Version formats a version of CUDA.
func Version(number int) string { return fmt.Sprintf("%d.%d", number/1000, number%1000/10) }

// Visible returns the UUIDs of the cards that this process sees, in CUDA's order.
func Visible() (uuids []string, err error) {
	_, count, err := start()
	for i := range count {
		var handle int32
		var id [16]byte
		err = cmp.Or(err, cuDeviceGet.call(uintptr(unsafe.Pointer(&handle)), uintptr(i)),
			cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&id)), uintptr(handle)))
		uuids = append(uuids, fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
	}
	return uuids, err
}

// Open returns the first GPU that this process sees.
var Open = sync.OnceValues(func() (*Device, error) {
	version, _, err := start()
	if err := cmp.Or(err, blas.load()); err != nil {
		return nil, err
	}
	var handle, major, minor int32
	var name [256]byte
	d := &Device{Driver: version, verdicts: verdicts{byName: map[string]error{}}}
	if err := cmp.Or(
		cuDeviceGet.call(uintptr(unsafe.Pointer(&handle)), 0),
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(handle)),
		cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&d.Card)), uintptr(handle)),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&major)), capabilityMajor, uintptr(handle)),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&minor)), capabilityMinor, uintptr(handle)),
	); err != nil {
		return nil, err
	}
	d.Name, _, _ = strings.Cut(string(name[:]), "\x00")
	if d.Capability = int(10*major + minor); major < 8 {
		return nil, fault.Inputf("the GPU %s has compute capability %d.%d, and Gyre needs 8.0 (Ampere) or later",
			d.Name, major, minor)
	}
	if err := cuPrimaryCtxRetain.call(uintptr(unsafe.Pointer(&d.context)), uintptr(handle)); err != nil {
		return nil, err
	}
	return d, d.Do(loadPlainKernels)
})

func loadPlainKernels() error {
	module, err := loadModule(ptx)
	for i := 0; i < len(plainKernels) && err == nil; i++ {
		err = plainKernels[i].find(module, plainKernels[i].name)
	}
	return err
}

// loadModule has the driver compile PTX for the card. The driver keeps the result in a cache on disk.
func loadModule(ptx string) (module uintptr, err error) {
	err = cuModuleLoadData.call(uintptr(unsafe.Pointer(&module)),
		uintptr(unsafe.Pointer(unsafe.StringData(ptx+"\x00"))))
	return module, err
}

func (k *kernel) find(module uintptr, entry string) error {
	return cuModuleGetFunction.call(uintptr(unsafe.Pointer(&k.function)), module,
		uintptr(unsafe.Pointer(unsafe.StringData(entry+"\x00"))))
}

// Err wraps [ErrSpoiled] once the device has work that may never end. From then on Do and every wait fail at once.
func (d *Device) Err() error {
	if err := d.givenUp.Load(); err != nil {
		return *err
	}
	return nil
}

// Do runs work on a thread that has the device's context. Every other use of the device must be within it.
func (d *Device) Do(work func() error) error {
	if err := d.Err(); err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuCtxPush.call(d.context); err != nil {
		return err
	}
	defer cuCtxPop.raw(0)
	err := work()
	return cmp.Or(d.Err(), err)
}

// Kernels returns the names of the plain kernels that this process has launched, and of the others.
func (d *Device) Kernels() (launched, others []string) {
	for i := range plainKernels {
		if k := &plainKernels[i]; k.launched.Load() {
			launched = append(launched, k.name)
		} else {
			others = append(others, k.name)
		}
	}
	return launched, others
}

// blame returns the driver's word that the context is lost, if it has one, in place of a library's vaguer error.
func (d *Device) blame(err error) error {
	if cause := d.Err(); cause != nil {
		return cause
	} else if cause := cuCtxSynchronize.call(); errors.Is(cause, ErrSpoiled) {
		return cause
	}
	return err
}

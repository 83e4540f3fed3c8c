// Package cuda runs Gyre's kernels on an NVIDIA GPU. It loads the driver, cuBLASLt, cuDNN and NCCL when they are
// first needed, so a program builds and runs without them.
package cuda

//go:generate go run ./gen

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"github.com/gyre/gyre/internal/base/fault"
)

// A library is a shared one, and the functions that Gyre needs of it.
type library struct {
	what, needed, advice string
	files                []string // in order of preference
	// suits says why a file cannot be used with a driver for some version of CUDA. The driver itself has none, and is
	// left to the system's loader.
	suits func(path string, driverCUDA int) error
	// parts are files beside it that it loads for itself. It would end the process if the system's loader found none.
	parts     []string
	functions []*function
	explain   func(f *function, code int32) error

	once sync.Once
	file string
	err  error
}

// A function takes only whole numbers and pointers, and returns a status that is 0 for success.
type function struct {
	*library
	name    string
	address uintptr
}

func (l *library) function(name string) *function {
	l.functions = append(l.functions, &function{library: l, name: name})
	return l.functions[len(l.functions)-1]
}

func (l *library) load() error {
	l.once.Do(func() {
		if l.suits != nil {
			l.err = l.search()
		} else {
			l.err = l.loadFromSystem()
		}
	})
	return l.err
}

func (l *library) loadFromSystem() error {
	handle, err := openLibrary(l.files[0])
	if err != nil {
		return fault.Inputf("%s is missing (%v); %s", l.what, err, l.advice)
	} else if err := l.findFunctions(handle); err != nil {
		return fault.Inputf("%s is too old: %v; %s", l.what, err, l.advice)
	}
	return nil
}

// bind makes a file the library. Its dependencies may be in other folders.
func (l *library) bind(path string, folders []string) error {
	handle, err := openWithDependencies(path, folders, nil)
	for i := 0; i < len(l.parts) && err == nil; i++ {
		_, err = openWithDependencies(filepath.Join(filepath.Dir(path), l.parts[i]), folders, nil)
	}
	if err != nil {
		return err
	}
	l.file = path
	return l.findFunctions(handle)
}

func (l *library) findFunctions(handle uintptr) (err error) {
	for _, f := range l.functions {
		if f.address, err = findSymbol(handle, f.name); err != nil {
			return fmt.Errorf("it lacks %s", f.name)
		}
	}
	return nil
}

// pathOf returns the file of a loaded library, or "".
func pathOf(handle uintptr) string {
	const everywhere, linkMap = 0, 2 // RTLD_DEFAULT and RTLD_DI_LINKMAP
	var entry uintptr
	address, err := findSymbol(everywhere, "dlinfo")
	dlinfo := function{address: address}
	if err != nil || int32(dlinfo.raw(handle, linkMap, uintptr(unsafe.Pointer(&entry)))) != 0 {
		return ""
	}
	return goString(foreign[uintptr](entry, 2)[1]) // l_name
}

// raw and call keep what their arguments point to alive and in place, if those are converted within the call.
//
//go:uintptrescapes
func (f *function) raw(args ...uintptr) uintptr { return callC(f.address, args) }

//go:uintptrescapes
func (f *function) call(args ...uintptr) error {
	if code := int32(callC(f.address, args)); code != 0 {
		return f.explain(f, code)
	}
	return nil
}

// foreign views memory that is not Go's.
func foreign[T any](address uintptr, n int) []T {
	return unsafe.Slice(*(**T)(unsafe.Pointer(&address)), n)
}

func goString(address uintptr) string {
	var text strings.Builder
	for ; address != 0 && foreign[byte](address, 1)[0] != 0; address++ {
		text.WriteByte(foreign[byte](address, 1)[0])
	}
	return text.String()
}

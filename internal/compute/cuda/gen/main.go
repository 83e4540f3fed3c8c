// Command gen declares the GPU's kernels for Go. With what .ci/cuda installs it also compiles them: those in src with
// nvcc, and those in fused with Triton. It fails if one spills registers on sm_80 or sm_90.
package main

import (
	"cmp"
	"errors"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// tools is where .ci/cuda installs.
var tools = filepath.Join(os.TempDir(), "gyre-cuda-2")

// readAll returns the files that match a pattern, end to end.
func readAll(pattern string) (string, error) {
	paths, err := filepath.Glob(pattern)
	var all []byte
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		all, err = append(all, text...), errors.Join(err, readErr)
	}
	return string(all), err
}

func writeGo(path, code string) error {
	formatted, err := format.Source([]byte(code))
	if err != nil {
		return err
	}
	return os.WriteFile(path, formatted, 0o666)
}

func exported(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

func main() {
	source, err := readAll("src/*.cuh")
	err = cmp.Or(err, writeGo("kernels.go", declarePlain(source)))
	if _, missing := os.Stat(filepath.Join(tools, "installed")); missing == nil {
		err = errors.Join(err, compilePlain(), generateFused())
	} else if os.Getenv("CI") == "true" {
		err = errors.Join(err, missing)
	} else {
		log.Print("the compiled kernels are left as they are, since .ci/cuda has not installed nvcc and Triton")
	}
	if err != nil {
		log.Fatal(err)
	}
}

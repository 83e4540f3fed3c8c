package testenv

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gyre/gyre/internal/sys/filelock"

	"github.com/gyre/gyre/internal/sys/proctree"
)

// MachineVar names the folder of a simulated machine. testdata/doubles/machine.h describes it.
const MachineVar = "GYRE_DOUBLE_MACHINE"

// RealGPU reports whether the tests are to use this machine's own GPUs, in place of doubles.
func RealGPU() bool { return os.Getenv("GYRE_TEST_GPU") == "real" }

// UUID returns that of a simulated GPU.
func UUID(n int) string { return fmt.Sprintf("GPU-%08x-1111-2222-3333-444444444444", n) }

// Cards returns the lines for some like GPUs, each near another CPU.
func Cards(numbers ...int) (lines []string) {
	cpus := append(proctree.CPUs(), 0)
	for i, n := range numbers {
		lines = append(lines, fmt.Sprint(UUID(n), " Double 256 ", cpus[i%len(cpus)]))
	}
	return lines
}

// Machine makes dir a simulated machine with some GPUs, and returns the variables that put a process on it. Machines
// that are to reach each other by NCCL lie side by side.
func Machine(t testing.TB, dir string, gpus ...string) []string {
	t.Helper()
	if RealGPU() {
		t.Skip("needs a simulated machine")
	}
	libraries := doubles(t)
	_ = os.MkdirAll(dir, 0o777)
	writeCards(t, dir, gpus)
	return []string{"LD_LIBRARY_PATH=" + libraries, MachineVar + "=" + dir}
}

func writeCards(t testing.TB, dir string, gpus []string) {
	if err := os.WriteFile(filepath.Join(dir, "gpus"), []byte(strings.Join(gpus, "\n")), 0o666); err != nil {
		t.Fatal(err)
	}
}

// OnGPU reports whether this process has a GPU to test on. If not, it has run the test again in one that has two
// simulated ones, and any further variables.
func OnGPU(t *testing.T, variables ...string) bool {
	t.Helper()
	if RealGPU() && len(variables) > 0 {
		t.Skip("needs a simulated machine")
	} else if RealGPU() || os.Getenv(MachineVar) != "" {
		return true
	}
	again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(append(os.Environ(), Machine(t, filepath.Join(t.TempDir(), "machine"), Cards(1, 2)...)...),
		variables...)
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	} else if testing.Verbose() {
		t.Logf("%s", out)
	}
	return false
}

// HaveCards replaces the simulated GPUs of a test that is [OnGPU] and has not yet used them. With real ones it skips.
func HaveCards(t *testing.T, gpus ...string) {
	t.Helper()
	if RealGPU() {
		t.Skip("needs a simulated machine")
	}
	writeCards(t, os.Getenv(MachineVar), gpus)
}

// cudaTools returns where .ci/cuda installs.
func cudaTools() string { return filepath.Join(os.TempDir(), "gyre-cuda-2") }

// Triton returns a command that runs a script, by its path from the root, with PyTorch and Triton's interpreter. It can
// import the fused kernels.
func Triton(t testing.TB, script string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("runs Python")
	} else if _, err := os.Stat(filepath.Join(cudaTools(), "installed")); err != nil {
		Missing(t, "Triton: run .ci/cuda")
	}
	command := exec.CommandContext(t.Context(), Python(t), script)
	command.Dir = Root(t)
	command.Env = append(
		os.Environ(),
		"TRITON_INTERPRET=1",
		"PYTHONPATH="+cudaTools()+"/python:internal/compute/cuda/fused",
	)
	return command
}

// doubles returns the folder of the libraries, which are built once for each version of their sources.
func doubles(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the doubles of NVIDIA's libraries")
	}
	prefix := cudaTools()
	lock, err := os.Open(filepath.Join(prefix, "installed"))
	if _, noCompiler := exec.LookPath("g++"); err != nil || noCompiler != nil ||
		runtime.GOOS+runtime.GOARCH != "linuxamd64" {
		Missing(t, "g++ and NVIDIA's headers, on Linux on amd64: run .ci/cuda")
	}
	defer func() { _ = filelock.Release(lock) }()
	if err := filelock.Lock(lock); err != nil {
		t.Fatal(err)
	}
	own, hash := filepath.Join(Root(t), "internal/testing/testenv/testdata/doubles"), sha256.New()
	paths, _ := filepath.Glob(own + "/*")
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		hash.Write(text)
	}
	dir := filepath.Join(prefix, fmt.Sprintf("doubles-%x", hash.Sum(nil)[:8]))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	// The compiler writes the files, and the folder is only a cache, so this needs nothing of atomicfile.
	building := filepath.Join(prefix, "building")
	_ = os.MkdirAll(building, 0o777)
	var all sync.WaitGroup
	versions := map[string]string{"cuda": "1", "cublasLt": "12", "cudnn": "9", "nccl": "2", "nvidia-ml": "1"}
	for name, version := range versions {
		all.Go(func() {
			level, file := "-O3", "lib"+name+".so."+version
			if name == "nccl" || name == "nvidia-ml" {
				level = "-O1"
			}
			if out, err := exec.Command("g++", "-std=c++20", level, "-march=native", "-shared", "-fPIC", "-ffp-contract=off",
				"-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fno-semantic-interposition", "-Wall",
				"-isystem", prefix+"/targets/x86_64-linux/include", "-o", filepath.Join(building, file),
				filepath.Join(own, name+".cc")).
				CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", name, err, out)
			}
		})
	}
	for _, part := range []string{"graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"} {
		_ = os.Symlink("libcudnn.so.9", filepath.Join(building, "libcudnn_"+part+".so.9"))
	}
	if all.Wait(); t.Failed() || os.Rename(building, dir) != nil {
		t.FailNow()
	}
	return dir
}

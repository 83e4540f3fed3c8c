// Package testenv finds what some tests need besides Go.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Missing skips a test for want of something or, in CI, fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must provide %s", what)
	}
	t.Skipf("needs %s", what)
}

// Root returns the root of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatalf("no go.mod is above the working directory: %v", err)
	return ""
}

// Python returns the script that runs Python with PyTorch, cut off from the network.
func Python(t testing.TB) string {
	t.Helper()
	script := filepath.Join(Root(t), "bench", "peers", "python")
	if runtime.GOOS != "linux" || exec.Command(script, "-c", "").Run() != nil {
		Missing(t, "PyTorch, on Linux with unshare and ip: run bench/peers/install")
	}
	return script
}

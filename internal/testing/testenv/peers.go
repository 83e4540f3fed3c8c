package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// ONNX returns a command that runs Python with ONNX and ONNX Runtime, isolated as [Python] is.
func ONNX(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return pythonOf(t, "onnx", args)
}

// Transformers is [ONNX] for Python with Transformers, PEFT, timm, ONNX Runtime and OpenAI's client. llama.cpp's
// programs lie beside that Python. It takes seconds to import, so give one script all of a test's cases.
func Transformers(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return pythonOf(t, "transformers", args)
}

func pythonOf(t testing.TB, peer string, args []string) *exec.Cmd {
	t.Helper()
	python := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), filepath.Join(Root(t), "bench", "peers", "python"), args...)
		command.Env = append(os.Environ(), "GYRE_PEERS="+Peers()+"-"+peer, "HF_HUB_OFFLINE=1")
		return command
	}
	if runtime.GOOS != "linux" || python("-c", "").Run() != nil {
		Missing(t, "Python with "+peer+", on Linux with unshare and ip: run bench/peers/install "+peer)
	}
	return python(args...)
}

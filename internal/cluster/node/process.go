package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/sys/proctree"
	"github.com/gyre/gyre/proto"
)

const (
	exitGrace    = time.Second // for a released worker to exit by itself
	maxCrashText = 16 << 10
)

// A process is a worker process that is ready to start.
type process struct {
	program, dir, files string
	envVars             map[string]string
	boot                *proto.Bootstrap
	gpus                *string // its CUDA_VISIBLE_DEVICES, or nil to inherit the node's
	cpus                []int32 // its CPU affinity, if any
	memory              int64   // its limit in bytes, or 0
	checkGPUs           func(gpuFailed bool)
}

// run runs the process until it exits, is released, or ctx ends.
func (p process) run(ctx context.Context, release <-chan *proto.Release, output func(line []byte)) *proto.WorkerExit {
	// Linux sends the parent-death signal when the thread that forked exits, so keep that thread alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	lines := &lineWriter{emit: output}
	masked := secret.NewMask(p.boot.GetSecrets()).Writer(lines)
	unpin := proctree.Pin(p.cpus) // for the process to inherit
	cmd, pipe, err := p.start(masked)
	unpin()
	if err != nil {
		return &proto.WorkerExit{Worker: p.boot.GetWorker(), Cause: "could not start: " + headconn.Text(err.Error())}
	}
	defer func() { _ = pipe.Close() }()

	waited := make(chan struct{})
	go func() {
		defer close(waited)
		_ = cmd.Wait() // ProcessState has the details
	}()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	var excess string
	select {
	case <-waited:
	case <-ctx.Done():
	case excess = <-p.watchMemory(watching, cmd.Process.Pid):
	case r := <-release:
		if !r.GetKill() {
			_ = pipe.Close()
			select {
			case <-waited:
			case <-time.After(exitGrace):
			}
		}
	}
	select {
	case <-waited:
	default:
		p.killCommand(cmd.Process.Pid) // first, while the supervisor is still the subreaper of all its processes
		_ = cmd.Process.Kill()
		<-waited
	}
	if !cmd.ProcessState.Success() {
		p.killCommand(cmd.Process.Pid)
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // anything that it left in its process group
	_ = masked.Flush()
	if lines.flush(); excess != "" { // it does not count as killed, since a new worker would do the same
		return &proto.WorkerExit{Worker: p.boot.GetWorker(), Cause: excess}
	}
	exit := describeExit(p.boot.GetWorker(), cmd.ProcessState, headconn.Text(string(lines.crash)))
	if status := cmd.ProcessState.ExitCode(); p.gpus != nil && !p.boot.GetSupervisor() &&
		(status == workerenv.ExitGPUFailed || status == workerenv.ExitGPUContextLost) {
		p.checkGPUs(status == workerenv.ExitGPUFailed)
		exit.Killed, exit.Cause = true, "could no longer use its GPU"
	}
	return exit
}

func (p process) killCommand(supervisor int) {
	if p.boot.GetSupervisor() {
		proctree.KillBelow(supervisor)
	}
}

func (p process) start(output io.Writer) (*exec.Cmd, *os.File, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = theirs.Close() }()
	env := workerenv.Inherit()
	env.Apply(p.envVars)
	if !p.boot.GetSupervisor() { // a supervisor gives them only to its command
		maps.Copy(env, p.boot.GetSecrets())
	}
	if p.gpus != nil {
		env[gpus.VisibleVar] = *p.gpus
	}
	env[workerenv.MarkerVar], env[protocol.FilesVar] = "1", p.files
	cmd := &exec.Cmd{
		Path: p.program, Args: []string{filepath.Base(os.Args[0]) + "-worker"}, Dir: p.dir,
		Env:    env.List(),
		Stdout: output, Stderr: output, ExtraFiles: []*os.File{theirs},
		SysProcAttr: processAttributes(),
		WaitDelay:   exitGrace, // a process that the worker started may hold its output open
	}
	if p.boot.GetSupervisor() { // it must outlive a killed node, so that it can stop the command
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	if err := cmd.Start(); err != nil {
		_ = ours.Close()
		return nil, nil, err
	}
	// The token goes through the pipe, where no other process can read it. If the worker never reads, closing the pipe
	// ends the write.
	go func() { _, _ = protodelim.MarshalTo(ours, p.boot) }()
	return cmd, ours, nil
}

func describeExit(worker uint64, state *os.ProcessState, crash string) *proto.WorkerExit {
	exit := &proto.WorkerExit{Worker: worker, Cause: fmt.Sprintf("exited with status %d", state.ExitCode())}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit.Killed = true
		exit.Cause = fmt.Sprintf("was ended by signal %d (%v)", int(status.Signal()), status.Signal())
	} else if crash != "" && state.ExitCode() == 2 { // the status of a Go panic
		first, _, _ := strings.Cut(crash, "\n")
		exit.Cause = "crashed: " + first
		exit.Stack = crash
	}
	return exit
}

// lineWriter splits a worker's output into lines, and remembers the last Go panic or fatal error in it.
type lineWriter struct {
	emit    func(line []byte)
	partial []byte
	crash   []byte
}

func (w *lineWriter) Write(b []byte) (int, error) {
	for part := range bytes.Lines(b) {
		w.partial = append(w.partial, part...)
		if bytes.HasSuffix(part, []byte("\n")) || len(w.partial) >= headconn.MaxTextBytes {
			w.flush()
		}
	}
	return len(b), nil
}

func (w *lineWriter) flush() {
	line := w.partial
	w.partial = nil
	switch {
	case len(line) == 0:
		return
	case bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")):
		w.crash = bytes.Clone(line)
	case w.crash != nil && len(w.crash) < maxCrashText:
		w.crash = append(w.crash, line...)
	}
	w.emit(bytes.TrimSuffix(line, []byte("\n")))
}

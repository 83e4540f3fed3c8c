package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/base/registry"
	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/internal/sys/proctree"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker/internal/command"
	"github.com/gyre/gyre/worker/internal/strategy"
)

// inputCheckTimeout bounds the check that a job's inputs exist, since they may be in a bucket.
const inputCheckTimeout = 45 * time.Second

// Func is a training function whose settings are still encoded.
type Func func(ctx context.Context, w *Worker, settings []byte) error

// A process is the part of a worker that lasts from one generation to the next.
type process struct {
	head      *headconn.Stream
	functions *registry.Registry[Func]
	endpoint  *allreduce.Endpoint

	retained strategy.Retained
	tensors  strategy.Tensors // of the last trainer, until the next generation releases them
	// savedCommit is the commit of the checkpoint that this process last wrote or loaded.
	savedCommit int64
}

// Main returns at once unless a node started this process as a worker. In a worker it runs the functions that the
// coordinator names, and exits when the node does. Programs call it through gyre.Main.
func Main(functions *registry.Registry[Func]) {
	if os.Getenv(workerenv.MarkerVar) == "" {
		return
	}
	// A process that the training function starts is not a worker, and must not keep the pipe open.
	_ = os.Unsetenv(workerenv.MarkerVar)
	syscall.CloseOnExec(workerenv.ParentFD)
	if runtime.GOOS == "linux" { // ps and top would show "exe", after /proc/self/exe
		_ = os.WriteFile("/proc/self/comm", []byte(os.Args[0]), 0)
	}

	parent := bufio.NewReader(os.NewFile(workerenv.ParentFD, "the parent's pipe"))
	boot := new(proto.Bootstrap)
	err := protodelim.UnmarshalFrom(parent, boot)
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, parent)
			exit(0, boot)
		}()
		err = serve(boot, functions)
	}
	fmt.Fprintf(os.Stderr, "this process was started as a Gyre worker (%s is set), and cannot go on: %v\n",
		workerenv.MarkerVar, err)
	exit(1, boot)
}

// exit ends the process, after signalling the command's processes or any that the training function left in its group.
func exit(code int, boot *proto.Bootstrap) {
	if boot.GetSupervisor() {
		proctree.KillOwn()
	} else if syscall.Getpgrp() == os.Getpid() {
		signal.Ignore(syscall.SIGTERM)
		_ = syscall.Kill(0, syscall.SIGTERM)
	}
	os.Exit(code)
}

// serve runs the coordinator's commands until it dismisses this worker.
func serve(boot *proto.Bootstrap, functions *registry.Registry[Func]) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	head, err := headconn.Dial(boot)
	if err != nil {
		return err
	}
	var start headconn.StartFunc
	var port string
	if boot.GetSupervisor() {
		if start, port, err = command.NewSupervisor(head, boot); err != nil {
			return err
		}
	} else {
		endpoint, err := allreduce.Listen(net.JoinHostPort(boot.GetHost(), "0"), boot.GetToken())
		if err != nil {
			return err
		}
		p := &process{head: head, functions: functions, endpoint: endpoint}
		start, port = p.start, network.Port(endpoint.Addr())
	}
	return head.Serve(&proto.WorkerHello{
		Worker:      boot.GetWorker(),
		Pid:         int32(os.Getpid()),
		Unseen:      headconn.Text(missingInput(boot.GetInputs())),
		RingAddress: net.JoinHostPort(boot.GetAdvertise(), port),
	}, signals, start)
}

func (p *process) start(generation uint64, begin *proto.Begin) headconn.Task {
	w := newWorker(p, generation, begin)
	go w.run()
	return headconn.Task{
		Stop:  w.requestStop,
		Abort: func() { w.cancel(errAborted) },
		Heartbeat: func(beat *proto.Heartbeat) {
			beat.Progress, beat.Split, beat.Saving = w.shown.read(), w.shown.split(), w.saving.Load()
			beat.Download = w.download.Load()
			w.comm.Heartbeat(beat)
		},
	}
}

// missingInput describes the first of a job's inputs that this worker cannot find, or returns "".
func missingInput(inputs []string) string {
	ctx, cancel := context.WithTimeout(context.Background(), inputCheckTimeout)
	defer cancel()
	for _, path := range inputs {
		_, err := storage.Stat(ctx, path)
		if err != nil && strings.ContainsAny(storage.Bare(path), "*?[") {
			if matches, _ := storage.Glob(ctx, path); len(matches) > 0 {
				err = nil
			}
		}
		// If the storage is unavailable the file may still exist, and the real read retries for longer.
		if err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrUnavailable) {
			if !storage.IsURL(path) {
				path, _ = filepath.Abs(path)
			}
			return fmt.Sprintf("cannot see %s (%v)", path, err)
		}
	}
	return ""
}

// exitIfGPULost exits if err says that the GPU is unusable. The node takes the last line of stderr as the reason.
func exitIfGPULost(err error) {
	if !errors.Is(err, cuda.ErrSpoiled) {
		return
	}
	if fmt.Fprintln(os.Stderr, err); errors.Is(err, cuda.ErrFailing) {
		os.Exit(workerenv.ExitGPUFailed)
	}
	os.Exit(workerenv.ExitGPUContextLost)
}

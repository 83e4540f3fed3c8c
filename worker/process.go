package worker

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/mailbox"
	"github.com/gyre/gyre/internal/network"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/registry"
	"github.com/gyre/gyre/internal/storage"
	"github.com/gyre/gyre/proto"
)

// lookLimit bounds the search for a job's inputs, which may be in a bucket.
const lookLimit = 45 * time.Second

// Func is a training function whose settings are still encoded.
type Func func(ctx context.Context, w *Worker, settings []byte) error

// process is a worker process: what lasts from one generation to the next.
type process struct {
	uplink
	functions *registry.Registry[Func]
	endpoint  *allreduce.Endpoint
	current   atomic.Pointer[Worker]

	// held is the state of the last whole step, between generations.
	held *checkpoint.Checkpoint
	// onDisk is the commit that this process last wrote to the run's folder, or read from it.
	onDisk int64
}

// Main returns at once unless a node started this process. Then it runs the functions that the
// coordinator names, and exits with its parent.
func Main(functions *registry.Registry[Func]) {
	if os.Getenv(markerVar) == "" {
		return
	}
	// What the training function starts is no worker, and must not keep the pipe open.
	_ = os.Unsetenv(markerVar)
	syscall.CloseOnExec(parentFD)
	nameProcess(os.Args[0])

	parent := bufio.NewReader(os.NewFile(parentFD, "the parent's pipe"))
	boot := new(proto.Bootstrap)
	err := protodelim.UnmarshalFrom(parent, boot)
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, parent)
			exit(0)
		}()
		err = serve(boot, functions)
	}
	fmt.Fprintf(os.Stderr, "this process was started as a Gyre worker (%s is set), and cannot go on: %v\n", markerVar, err)
	exit(1)
}

// exit ends the process, and sweeps up any that the training function left in its group.
func exit(code int) {
	if syscall.Getpgrp() == os.Getpid() {
		signal.Ignore(syscall.SIGTERM)
		_ = syscall.Kill(0, syscall.SIGTERM)
	}
	os.Exit(code)
}

// serve obeys the coordinator until it is dismissed.
func serve(boot *proto.Bootstrap, functions *registry.Registry[Func]) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	endpoint, err := allreduce.Listen(net.JoinHostPort(boot.GetHost(), "0"), boot.GetToken())
	if err != nil {
		return err
	}
	p := &process{functions: functions, endpoint: endpoint}
	if p.conn, err = protocol.Dial(boot.GetControlAddress(), boot.GetToken(), "the job's program"); err != nil {
		return err
	}
	p.out = mailbox.New[*proto.WorkerMessage]()
	p.hello = &proto.WorkerHello{
		Worker: boot.GetWorker(), Pid: int32(os.Getpid()), Unseen: text(unseen(boot.GetInputs())),
		RingAddress: net.JoinHostPort(boot.GetAdvertise(), network.Port(endpoint.Addr())),
	}
	go p.beat(signals)
	return p.run(p.obey)
}

// unseen says which of a job's inputs cannot be found from here, or returns "".
func unseen(inputs []string) string {
	ctx, cancel := context.WithTimeout(context.Background(), lookLimit)
	defer cancel()
	for _, path := range inputs {
		_, err := storage.Stat(ctx, path)
		if err != nil && strings.ContainsAny(storage.Bare(path), "*?[") {
			if matches, _ := storage.Glob(ctx, path); len(matches) > 0 {
				err = nil
			}
		}
		if err != nil {
			if !storage.IsURL(path) {
				path, _ = filepath.Abs(path)
			}
			return fmt.Sprintf("cannot see %s (%v)", path, err)
		}
	}
	return ""
}

func (p *process) obey(command *proto.WorkerCommand) {
	w, generation := p.current.Load(), command.GetGeneration()
	switch current := w != nil && w.generation == generation; {
	case w != nil && w.generation > generation:
	case current && command.GetStop():
		w.askToStop()
	case current && command.GetAbort():
		w.cancel(errAborted)
	case current:
	case command.GetBegin() != nil:
		// The coordinator begins a generation only after this worker has ended the last.
		w = newWorker(p, generation, command.GetBegin())
		p.current.Store(w)
		go w.run()
	case command.GetAbort(): // of a generation that ended before this worker heard of it
		p.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: &proto.End{Generation: generation, Outcome: proto.Outcome_OUTCOME_BROKEN}}})
	}
}

// beat sends heartbeats, and news of signals, for as long as the process lives.
func (p *process) beat(signals <-chan os.Signal) {
	ticks := time.Tick(protocol.Beat)
	for {
		select {
		case <-signals:
			p.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Signalled{Signalled: true}})
		case <-ticks:
			beat := new(proto.Heartbeat)
			if w := p.current.Load(); w != nil {
				beat.Generation, beat.Progress, beat.Saving = w.generation, w.gauge.read(), w.saving.Load()
				if group := w.group.Load(); group != nil {
					beat.Collectives, beat.Waiting = group.Entered()
					beat.WaitedMs = group.Waited().Milliseconds()
				}
			}
			p.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Heartbeat{Heartbeat: beat}})
		}
	}
}

// gauge shows the training goroutine's progress to the heartbeat's.
type gauge struct {
	mu                           sync.Mutex
	step, total, rows, unixNanos int64
}

func (g *gauge) set(at *position, total, unixNanos int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.step, g.total, g.rows, g.unixNanos = at.Step, total, at.Rows, unixNanos
}

func (g *gauge) read() *proto.Progress {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &proto.Progress{Step: g.step, TotalSteps: g.total, Rows: g.rows, UnixNanos: g.unixNanos}
}

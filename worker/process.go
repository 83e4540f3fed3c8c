package worker

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/registry"
	"github.com/gyre/gyre/proto"
)

// Func is a training function whose settings are still encoded.
type Func func(ctx context.Context, w *Worker, settings []byte) error

// process is a worker process: what lasts from one generation to the next.
type process struct {
	id        uint64
	functions *registry.Registry[Func]
	control   proto.ControlClient
	endpoint  *allreduce.Endpoint
	current   atomic.Pointer[Worker]

	// held is the state of the last whole step, between generations.
	held *checkpoint.Checkpoint
	// onDisk is the commit that this process last wrote to the run's folder, or read from it.
	onDisk int64

	sendMu sync.Mutex
	stream proto.Control_WorkClient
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

// serve obeys the coordinator until it is lost.
func serve(boot *proto.Bootstrap, functions *registry.Registry[Func]) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	endpoint, err := allreduce.Listen(net.JoinHostPort(boot.GetHost(), "0"), boot.GetToken())
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(boot.GetControlAddress(), auth.DialOptions(boot.GetToken())...)
	if err != nil {
		return err
	}
	p := &process{id: boot.GetWorker(), functions: functions, control: proto.NewControlClient(conn), endpoint: endpoint}
	if p.stream, err = p.control.Work(context.Background()); err != nil {
		return err
	}
	hello := &proto.WorkerHello{Worker: p.id, Pid: int32(os.Getpid()), RingAddress: endpoint.Addr()}
	p.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Hello{Hello: hello}})
	go p.beat(signals)

	for {
		command, err := p.stream.Recv()
		if err != nil {
			return fmt.Errorf("lost the coordinator at %s: %w", boot.GetControlAddress(), err)
		}
		p.obey(command)
	}
}

func (p *process) obey(command *proto.WorkerCommand) {
	if begin := command.GetBegin(); begin != nil {
		// The coordinator begins a generation only after this worker has ended the last.
		w := newWorker(p, command.GetGeneration(), begin)
		p.current.Store(w)
		go w.run()
		return
	}
	switch w := p.current.Load(); {
	case w == nil || w.generation != command.GetGeneration():
	case command.GetStop() != nil:
		w.askToStop()
	case command.GetAbort() != nil:
		w.cancel(errAborted)
	}
}

// send ignores errors: a broken stream also fails serve's Recv, with the reason.
func (p *process) send(message *proto.WorkerMessage) {
	p.sendMu.Lock()
	defer p.sendMu.Unlock()
	_ = p.stream.Send(message)
}

// beat sends heartbeats for as long as the process lives. A signal, such as a service manager sends
// to all of a service's processes, asks the whole job to save and stop.
func (p *process) beat(signals <-chan os.Signal) {
	ticks := time.Tick(protocol.Beat)
	for {
		select {
		case <-signals:
			p.send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Stop{Stop: &proto.Stop{}}})
		case <-ticks:
			beat := new(proto.Heartbeat)
			if w := p.current.Load(); w != nil {
				beat.Generation, beat.Progress, beat.Saving = w.generation, w.gauge.read(), w.saving.Load()
				if group := w.group.Load(); group != nil {
					beat.Collectives, beat.Waiting = group.Entered()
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

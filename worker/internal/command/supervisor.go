// Package command is the supervisor: the worker process that runs one copy of a job's command in each generation.
//
// It sets up the command's environment, sends its output to the job's log, and forwards the reports and checkpoints
// that the command writes to the pipe named by GYRE_REPORT.
package command

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gyre/gyre/internal/cluster/archive"
	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/internal/sys/pidfile"
	"github.com/gyre/gyre/internal/sys/proctree"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker/internal/command/venv"
)

// envsFolder holds the virtual environments. It is beside the node's file store.
const envsFolder = "envs"

// A supervisor is a worker process that runs one copy of a command in each generation. It is a separate process so that
// it can be the subreaper of the command's orphans, and stop them if the node is killed.
type supervisor struct {
	head      *headconn.Stream
	boot      *proto.Bootstrap
	workspace workerenv.Workspace
	ownDir    workerenv.Workspace  // this worker's folder in the workspace
	port      *network.Reservation // for the command
	relay     string               // a plain HTTP proxy to the head, once a command has needed one
	log       *logSender
	questions atomic.Uint64 // counts those that its commands have asked
}

// NewSupervisor returns the function that starts the command, and the port that is reserved for the command's
// rendezvous, such as MASTER_PORT.
func NewSupervisor(head *headconn.Stream, boot *proto.Bootstrap) (start headconn.StartFunc, port string, err error) {
	s := &supervisor{
		head: head, boot: boot, workspace: workerenv.Workspace(boot.GetWorkspace()),
		log: newLogSender(head.Conn, boot.GetWorker()),
	}
	s.ownDir = workerenv.Workspace(s.workspace.Join("worker-" + strconv.FormatUint(boot.GetWorker(), 10)))
	if s.port, err = network.Reserve(); err != nil {
		return nil, "", err
	}
	return s.start, s.port.Port, nil
}

// An execution is one run of the command: one generation of a supervisor.
type execution struct {
	*supervisor
	generation uint64
	begin      *proto.Begin
	command    *proto.Command
	output     *output
	exited     atomic.Bool
}

func (s *supervisor) start(generation uint64, begin *proto.Begin) headconn.Task {
	e := &execution{supervisor: s, generation: generation, begin: begin, command: begin.GetJob().GetCommand()}
	e.output = newOutput(s.log, begin, s.head.Mask)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		end := e.run(ctx)
		e.exited.Store(true)
		if e.output.flush(); ctx.Err() != nil {
			end = &proto.End{Outcome: proto.Outcome_OUTCOME_STOPPED}
		} else if end.GetOutcome() != proto.Outcome_OUTCOME_FINISHED {
			end.LastLines = e.output.lastLines()
		}
		end.Generation, end.Error = generation, headconn.Text(end.GetError())
		s.head.Send(&proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: end}})
	}()
	// While the command shuts down, report it as saving, so that the head allows it its whole grace period.
	heartbeat := func(beat *proto.Heartbeat) { beat.Saving = ctx.Err() != nil || e.exited.Load() }
	return headconn.Task{Stop: cancel, Abort: cancel, Heartbeat: heartbeat}
}

func (e *execution) run(ctx context.Context) *proto.End {
	command, release, err := e.prepare(ctx)
	var reports *reportPipe
	if err == nil {
		defer release()
		reports, err = e.openReports(command.Dir)
	}
	if err != nil {
		return &proto.End{
			Outcome: proto.Outcome_OUTCOME_FAILED, Error: "could not be set up: " + err.Error(), SetupFailed: true,
		}
	}
	e.port.HandOver()
	e.head.Send(&proto.WorkerMessage{
		Message: &proto.WorkerMessage_FirstStep{FirstStep: &proto.GroupStarted{Generation: e.generation}},
	})
	masked := e.head.Mask.Writer(e.output)
	command.Output = masked
	code, err := proctree.Run(ctx, command)
	_ = masked.Flush() // the output takes all
	e.exited.Store(true)
	storeErr := reports.close()

	end := &proto.End{Outcome: proto.Outcome_OUTCOME_BROKEN, ExitCode: new(int32(code))}
	switch {
	case err != nil:
		return &proto.End{Outcome: proto.Outcome_OUTCOME_FAILED, Error: "could not start: " + err.Error()}
	case code < 0:
		end.Error = fmt.Sprintf("was ended by signal %d (%v)", -code, syscall.Signal(-code))
	case code > 0:
		end.Error = fmt.Sprintf("exited with status %d", code)
	case storeErr != nil:
		end.Outcome, end.Error = proto.Outcome_OUTCOME_FAILED, "succeeded, but its last checkpoint was not stored: "+
			storeErr.Error()
	default:
		end.Outcome = proto.Outcome_OUTCOME_FINISHED
	}
	return end
}

// prepare sets up the command's environment, checkpoint and packages. They stay in place until release is called.
func (e *execution) prepare(ctx context.Context) (c proctree.Command, release func(), err error) {
	c = proctree.Command{Argv: e.argv()}
	if e.command.GetWorkingDir() != "" {
		c.Dir = e.workspace.WorkingDir()
	}
	if e.boot.GetMayPin() && !e.command.GetAttended() { // Ray's scripts count on more cores for their data loaders
		c.CPUs = e.begin.GetSeat().GetCpus()
	}
	env, err := e.environment()
	if err == nil {
		c.Signal, c.Grace, err = stopPolicy(env)
	}
	if err == nil && e.begin.GetSeat().GetHasCheckpoint() {
		env[checkpointVar], err = e.fetchCheckpoint(ctx)
	}
	release = func() {}
	if wheels := e.wheels(); err == nil && (e.command.GetPip() != nil || len(wheels) > 0) {
		var dir string
		if dir, release, err = e.install(ctx, c.Dir, env, wheels); err == nil {
			activateVenv(env, dir)
		}
	}
	c.Env = env.List()
	return c, release, err
}

func (e *execution) wheels() map[string]string {
	wheels := map[string]string{}
	for i, m := range e.command.GetModules() {
		if m.GetWheel() != "" {
			wheels[m.GetFile()] = e.workspace.Module(i, m)
		}
	}
	return wheels
}

// install returns a virtual environment with the job's requirements. It logs pip's output only if pip fails.
func (e *execution) install(
	ctx context.Context, dir string, env workerenv.Vars, wheels map[string]string,
) (string, func(), error) {
	if limit := time.Duration(e.command.GetSetupTimeoutMs()) * time.Millisecond; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit,
			fmt.Errorf("it took more than %v; config.setup_timeout_seconds allows more", limit))
		defer cancel()
	}
	env = maps.Clone(env)
	delete(env, "PYTHONPATH") // otherwise pip would treat the job's own modules as installed
	var pipOutput tail
	masked := e.head.Mask.Writer(&pipOutput)
	path, release, err := venv.Ensure(ctx, filepath.Join(filepath.Dir(os.Getenv(protocol.FilesVar)), envsFolder),
		venv.Request{
			Pip: e.command.GetPip(), Wheels: wheels, DirHash: e.command.GetWorkingDir(),
			Run: proctree.Command{Dir: dir, Env: env.List(), Output: masked, Signal: syscall.SIGKILL},
		})
	if err != nil {
		_ = masked.Flush()
		_, _ = e.output.Write(pipOutput)
		return "", nil, fmt.Errorf("runtime_env's pip: %w", err)
	}
	return path, release, nil
}

// fetchCheckpoint downloads the job's last checkpoint into a folder that this node's ranks share, and returns its path.
func (e *execution) fetchCheckpoint(ctx context.Context) (string, error) {
	all := workerenv.Workspace(e.workspace.Join("checkpoints-" + e.begin.GetJob().GetId()))
	lock, err := pidfile.Await(ctx, string(all)+".lock", 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	dir, staged := all.Join("generation-"+strconv.FormatUint(e.generation, 10)), all.Join("staged")
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	err = headconn.Retry(ctx, func() error {
		workerenv.RemoveAll(string(all))
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := e.head.Conn.Fetch(ctx, &proto.FetchRequest{Job: e.begin.GetJob().GetId()})
		if err != nil {
			return err
		}
		return archive.Receive(ctx, protocol.Reader(stream.Recv), staged, archive.Checkpoint)
	})
	if err != nil {
		return "", fmt.Errorf("fetching the last checkpoint: %w", err)
	}
	return dir, os.Rename(staged, dir)
}

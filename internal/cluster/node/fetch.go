package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/proto"
)

// prepare downloads and unpacks what a worker needs.
func (s *workerSet) prepare(ctx context.Context, launch *proto.Launch, space *workspace) (p process, err error) {
	n := s.node
	p = process{dir: launch.GetWorkingDir(), files: string(n.Files), envVars: launch.GetEnvVars(),
		memory: launch.GetMemory(),
		boot: &proto.Bootstrap{
			Worker: launch.GetWorker(), ControlAddress: n.Head, Token: n.Token, Host: n.Host, Advertise: n.Advertise,
			Inputs: launch.GetInputs(), Secrets: launch.GetSecrets().GetValues(),
			// A node that offers only some of the machine's cores does not know which ones, so it cannot pin workers.
			Supervisor: launch.GetSupervisor(), MayPin: n.Resources[resource.CPU] == float64(runtime.NumCPU()),
		}}
	if why := launch.GetSecrets().GetError(); why != "" {
		return p, errors.New(why)
	}
	n.pinToGPUs(&p, launch)
	if info, err := os.Stat(p.dir); err != nil || !info.IsDir() {
		p.dir = "" // the client's directory is on another machine, so use the node's
	}
	needed := slices.Concat(launch.GetFiles(), rules.Packages(launch.GetWorkspace()))
	if program := launch.GetProgram(); program == "" || !n.Files.Use(program) && isSelf(program) {
		p.program, err = filestore.Self()
	} else {
		p.program, needed = n.Files.Path(program), append([]string{program}, needed...)
	}
	for _, name := range needed {
		if err == nil {
			err = s.fetch(ctx, name)
		}
	}
	if space != nil && err == nil {
		var path workerenv.Workspace
		path, err = space.fill(ctx, n.Files, launch.GetWorkspace())
		if p.boot.Workspace = string(path); launch.GetFolder() != "" && err == nil {
			p.dir = filepath.Join(path.WorkingDir(), launch.GetFolder())
			err = os.MkdirAll(p.dir, 0o777) // the command may have created it on another node
		}
	}
	return p, err
}

func isSelf(program string) bool {
	self, err := filestore.SelfName()
	return err == nil && self == program
}

func (s *workerSet) fetch(ctx context.Context, name string) error {
	select {
	case s.fetching <- struct{}{}:
		defer func() { <-s.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	files := s.node.Files
	for !files.Use(name) {
		files.Sweep(s.needed())
		got, err := s.download(ctx, name)
		switch {
		case protocol.IsBreak(err) && protocol.Pause(ctx):
		case err != nil:
			return fmt.Errorf("fetching the job's files into %s: %w", files, protocol.Plain(err))
		case got != name:
			return fmt.Errorf("the head's copy of the file %s is damaged", name)
		}
	}
	return nil
}

func (s *workerSet) download(ctx context.Context, name string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.node.conn.Download(ctx, &proto.Name{Name: name}, grpc.WaitForReady(true))
	if err != nil {
		return "", err
	}
	return s.node.Files.Add(protocol.Reader(stream.Recv))
}

func (s *workerSet) needed() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		names = slices.Concat(names, []string{w.launch.GetProgram()}, w.launch.GetFiles(),
			rules.Packages(w.launch.GetWorkspace()))
	}
	return names
}

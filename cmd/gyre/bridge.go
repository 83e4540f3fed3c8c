package main

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/head"
	"github.com/gyre/gyre/internal/cluster/machine"
	"github.com/gyre/gyre/internal/cluster/node"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/workerenv"
	"github.com/gyre/gyre/internal/httpapi"
	"github.com/gyre/gyre/internal/pybridge"
	"github.com/gyre/gyre/internal/sys/filelock"
	"github.com/gyre/gyre/serve"
)

// bridgeCommand is what the Python package runs, with a socket as its stdin.
func bridgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "bridge job | search | head", Short: "Serve Gyre's Python package", Hidden: true,
		ValidArgs: []string{"job", "search", "head"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	s, f := &startFlags{headTimeout: math.MaxInt64}, command.Flags()
	f.Float64Var(&s.cpus, "cpus", machine.CPUs(), "CPUs for the head to offer")
	f.Float64Var(&s.gpus, "gpus", allGPUs, "GPUs")
	f.StringVar(&s.resources, "resources", "", "other resources")
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log that nobody reads is no reason to end
		driver := pybridge.NewDriver(os.Stdin)
		switch args[0] {
		case "job":
			err = driver.RunJob(os.Stdout)
		case "search":
			err = driver.RunSearch()
		default:
			err = s.runPrivateHead(driver)
		}
		if err != nil {
			driver.Fail(err)
			return exitStatus(exitFailed)
		}
		return nil
	}
	return command
}

// runPrivateHead runs a head on loopback, for as long as a script that has no cluster does.
func (s *startFlags) runPrivateHead(driver *pybridge.Driver) error {
	agent, err := s.node()
	if err != nil {
		return err
	}
	release, err := s.makePrivateState()
	if err != nil {
		return err
	}
	defer release()
	token, err := auth.Ensure(s.state)
	if err != nil {
		return err
	}
	h, err := head.Start(head.Config{
		Token: token, Dir: s.state, Files: filestore.Store(filepath.Join(s.state, filesFolder)),
		Log:    slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Routes: httpapi.With(serve.Mount),
	})
	if err != nil {
		return err
	}
	h.Go(func(ctx context.Context) error { return node.Run(ctx, h.Own(agent)) })
	if err = h.AwaitNode(h.Context(), rules.HeadNode); err == nil {
		leave, restoreSignals := untilSignal()
		defer restoreSignals()
		select {
		case <-driver.AwaitExit(h.URL(), filepath.Join(s.state, auth.FileName)).Done():
		case <-leave.Done():
		case <-h.Context().Done():
		}
		stopping, cancel := context.WithTimeout(h.Context(), time.Minute)
		defer cancel()
		_ = h.Shutdown(stopping)
	}
	return cmp.Or(h.Close(), err)
}

// makePrivateState makes a state folder that lasts until release is called, and deletes those of heads that were
// killed. It is in the cache, which is more likely than the temporary folder to share a disk with the checkpoints.
func (s *startFlags) makePrivateState() (release func(), err error) {
	const prefix, abandonedAfter = "head-", time.Minute // so that a new one has been locked
	cache, err := ownCache()
	if err == nil {
		err = os.MkdirAll(cache, 0o700)
	}
	hostname, _ := os.Hostname() // machines may share the cache, and not its locks
	earlier, _ := fs.Glob(os.DirFS(cache), prefix+hostname+"-*")
	for _, name := range earlier {
		dir := filepath.Join(cache, name)
		info, err := os.Stat(dir)
		if err == nil && time.Since(info.ModTime()) > abandonedAfter && !filelock.IsLocked(dir) {
			workerenv.RemoveAll(dir)
		}
	}
	if err == nil {
		s.state, err = os.MkdirTemp(cache, prefix+hostname+"-")
	}
	if err != nil {
		return nil, err
	}
	lock, err := os.Open(s.state)
	if err == nil {
		_ = filelock.Lock(lock)
	}
	return func() {
		workerenv.RemoveAll(s.state)
		_ = lock.Close()
	}, err
}

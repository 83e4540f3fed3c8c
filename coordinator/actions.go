package coordinator

import (
	"runtime/debug"

	"github.com/gyre/gyre/coordinator/internal/artifacts"
	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/proto"
)

// carryOut does one of the core's actions. The caller holds the lock, so anything slow runs in a task of its own.
func (s *Server) carryOut(a core.Action) {
	switch {
	case a.ToNode != nil:
		if secrets := a.ToNode.GetLaunch().GetSecrets(); secrets != nil {
			s.completeSecrets(secrets)
		}
		s.nodes[a.Node].send(a.ToNode)
	case a.Disconnect:
		if !s.core.Attached(a.Node) {
			s.nodes[a.Node].close()
		}
	case a.ToWorker != nil:
		if begin := a.ToWorker.GetBegin(); begin != nil {
			s.completeBegin(begin)
		}
		s.workers[a.Worker].send(a.ToWorker)
	case a.Event != nil:
		s.cursor(a.Job).advance(a.Event)
		if f := s.folders[a.Job]; f != nil {
			f.Record(a.Event)
		}
	case a.Open != nil:
		s.openFolder(*a.Open)
	case a.Close != nil:
		s.closeFolder(*a.Close)
	case a.DropLog != 0:
		s.dir.DeleteLog(a.Job, a.DropLog)
	}
}

// completeBegin fills in what the core does not know: tokens, and what kind of storage a path names.
func (s *Server) completeBegin(begin *proto.Begin) {
	spec := begin.GetJob()
	if begin.GetSeat() != nil {
		begin.Seat.Token, begin.Seat.Https = s.cfg.Keys.Token(spec.GetTenant()), s.cfg.HTTPS
		return
	}
	// Workers write to a bucket themselves. They do so to a disk only if they are sure to be on the head's machine.
	path := spec.GetStoragePath()
	begin.HeadStores = !storage.IsURL(path) && (s.persistent() || path != "" && spec.GetAwaitNodes() > 1)
}

// completeSecrets fills in the values of the secrets that the core has named. They go to the worker's node, and not in
// its Begin, because it is the node that reads a training function's output and must mask them there.
func (s *Server) completeSecrets(secrets *proto.Secrets) {
	var err error
	if secrets.Values, err = s.secrets.Values(secrets.GetTenant(), secrets.GetNames()); err != nil {
		secrets.Error = err.Error()
	}
}

// report is decide for the result of a task. Once the head is closing, the result may only reflect that, so it is
// dropped.
func (s *Server) report(event func(*core.Core)) {
	if s.life.Err() == nil {
		s.decide(event)
	}
}

func (s *Server) openFolder(request core.OpenFolder) {
	id := request.Spec.GetId()
	cfg := artifacts.FolderConfig{
		OpenFolder: request,
		Events:     func(after uint64) ([]*proto.JobEvent, error) { return s.store.Events(id, after) },
		Notify:     func(text string) { s.report(func(c *core.Core) { c.Note(id, text) }) },
	}
	if seed := request.Spec.GetSeed(); seed != "" {
		cfg.Seed = s.cfg.Files.Path(seed)
	}
	f := s.dir.NewFolder(s.life, cfg)
	s.folders[id] = f
	s.tasks.Go(func() {
		f.Open(func(resumed string, err error) {
			s.report(func(c *core.Core) { c.FolderOpened(id, resumed, err) })
		})
	})
}

func (s *Server) closeFolder(request core.CloseFolder) {
	job := request.Job
	f := s.folders[job.ID] // nil if the job ended before it had one
	delete(s.folders, job.ID)
	s.tasks.Go(func() {
		var found core.FolderSummary
		if f != nil {
			found = f.Close(s.life, request)
		}
		if s.persistent() {
			found.LogBytes = s.dir.Log(job).Bytes() + runlog.Size(s.dir.RecordPath(job.ID))
		}
		idle := false
		s.report(func(c *core.Core) {
			c.FolderClosed(job.ID, found)
			idle = c.LiveJobs() == 0
		})
		if idle && s.persistent() && !job.IsCommand() {
			// programs and checkpoints have passed through, and an idle head would never collect them
			debug.FreeOSMemory()
		}
	})
}

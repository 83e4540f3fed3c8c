package coordinator

import (
	"cmp"
	"context"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/proto"
)

// A View is the jobs that one caller may see and change, over gRPC or HTTP. Its errors have gRPC codes.
type View struct {
	s *Server
	// Tenant is the tenant whose token the caller has, or "" for the cluster's token.
	Tenant string
}

// View returns a tenant's view or, for "", a view of all jobs.
func (s *Server) View(tenant string) View { return View{s, tenant} }

// A Job describes one job in full. Its parts must not be modified.
type Job = core.Job

// Status describes the cluster.
func (v View) Status() (state *proto.ClusterStatus) {
	v.s.decide(func(c *core.Core) { state = c.Status(v.Tenant) })
	state.Host, state.Https = network.Host(v.s.cfg.Pool.Addr()), v.s.cfg.HTTPS
	return state
}

// Jobs returns all jobs, in the order of submission.
func (v View) Jobs() (jobs []Job) {
	v.s.decide(func(c *core.Core) { jobs = c.Jobs(v.Tenant) })
	for i, j := range jobs {
		jobs[i] = v.hideVariables(j)
	}
	return jobs
}

// Job returns one job.
func (v View) Job(id string) (Job, error) {
	j, err := ask(v.s, func(c *core.Core) (Job, error) { return c.Job(v.Tenant, id) })
	return v.hideVariables(j), err
}

// Events returns the next few of a job's stored events after a number, and waits for one if there is none. A job's last
// event is its end.
func (v View) Events(ctx context.Context, id string, after uint64) ([]*proto.JobEvent, error) {
	var unknown error
	err := v.s.await(ctx, func() bool {
		_, unknown = v.s.core.Find(v.Tenant, id)
		return unknown != nil || v.s.cursor(id).last > after
	})
	if err := cmp.Or(err, toStatus(unknown)); err != nil {
		return nil, err
	}
	return v.s.store.Events(id, after)
}

// Stop asks a job to save its state and end. It reports whether the job was still live.
func (v View) Stop(ctx context.Context, id string) (live bool, err error) {
	live, err = ask(v.s, func(c *core.Core) (bool, error) { return c.Stop(v.Tenant, id) })
	if err != nil {
		return false, err
	}
	return live, v.s.sync(ctx)
}

// Delete forgets a job that has ended, with its log, its outputs and the head's own copies of its checkpoints.
func (v View) Delete(ctx context.Context, id string) error {
	err := v.s.try(func(c *core.Core) error {
		job, err := c.Delete(v.Tenant, id)
		if err == nil { // the files go before the commit, which on a full disk needs their space
			v.s.dir.DeleteLog(id, job.Order)
			v.s.dir.DeleteJob(id)
		}
		return err
	})
	if err != nil {
		return err
	}
	return v.s.sync(ctx)
}

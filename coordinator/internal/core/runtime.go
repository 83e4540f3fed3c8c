package core

import (
	"fmt"
	"time"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// runTimeInterval is how often the time that jobs have run is stored, and so the most that a killed head forgets.
const runTimeInterval = time.Minute

// tickRunTime counts the time for which a job has workers, for its tenant's usage and against its limit.
func (c *Core) tickRunTime(j *job) {
	workers := len(j.activeWorkers())
	if workers == 0 {
		return
	}
	j.RanMs += rules.Beat.Milliseconds()
	if id := j.spec.GetTenant(); j.demand[resource.CPU]+j.demand[resource.GPU] > 0 {
		each, before := j.demand.set(), c.usage[id]
		seconds := float64(workers) * rules.Beat.Seconds()
		c.usage[id] = &proto.Usage{
			Tenant: id, CpuSeconds: before.GetCpuSeconds() + seconds*each[resource.CPU],
			GpuSeconds: before.GetGpuSeconds() + seconds*each[resource.GPU],
		}
	}
	if c.uptime%runTimeInterval == 0 {
		c.storeJob(j.id, j)
	}
	if left, limited := j.timeLeft(); limited && left <= 0 && !j.stopping() && j.Phase < ending {
		c.stop(j.id, fmt.Sprint(rules.TimeIsUp, " of ", time.Duration(j.spec.GetTimeLimitMs())*time.Millisecond))
	}
}

// timeLeft returns the milliseconds for which a job may still run, if it has a limit.
func (j *job) timeLeft() (ms int64, limited bool) {
	return j.spec.GetTimeLimitMs() - j.RanMs, j.spec.GetTimeLimitMs() > 0
}

// mayBackfill reports whether a job's time is up before the job that has reserved a node could start. That goes by the
// time limits of the running jobs, and one that has none may end at any moment.
func (c *Core) mayBackfill(j, first *job, nodes []*node) bool {
	needs, limited := j.timeLeft()
	if known, tried := c.pass.tooLong[first]; !limited || tried && needs >= known {
		return false
	}
	var gone []*worker
	for _, w := range c.workers {
		if left, limited := w.job.timeLeft(); w.job != first && (!limited || left < needs || w.leaving()) {
			gone = append(gone, w)
		}
	}
	defer c.suppose(gone)()
	delays := c.fits(first, nodes, nil)
	if delays {
		c.pass.tooLong[first] = needs
	}
	return !delays
}

package coordinator

import (
	"fmt"
	"slices"
	"time"

	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/proto"
)

// Time is counted in ticks, and not read from a clock, so that a head that was itself suspended
// does not wake to find every worker overdue.
const (
	startLimit   = time.Minute      // for a worker to call in, and for a job to find a node
	silenceLimit = 8 * time.Second  // between heartbeats
	regroupLimit = 30 * time.Second // for a survivor to leave the lost generation
	stopLimit    = 30 * time.Second // for a job to reach a step, save and end
	endLimit     = 3 * time.Second  // for the other ranks of a failed job to leave their function
	saveLimit    = 10 * time.Minute // in place of the last three, for a rank that only waits for the disk
)

// allow returns how long to wait for a worker, which may be nil, where limit is the usual wait.
func (p *proc) allow(limit time.Duration) time.Duration {
	if p != nil && p.saving && p.silent <= silenceLimit {
		return saveLimit
	}
	return limit
}

// tick moves the clock on by one beat.
func (c *core) tick() {
	for _, j := range byID(c.jobs) {
		j.inPhase += protocol.Beat
		for _, p := range slices.Clone(j.ranks) {
			if p != nil {
				c.tickProc(p)
			}
		}
		if j.stopping {
			j.stopFor += protocol.Beat
		}
		switch {
		case j.stopFor > j.ranks[0].allow(stopLimit):
			why := fmt.Sprintf("the workers did not reach a step and save within %v, and were killed", j.ranks[0].allow(stopLimit))
			c.finish(j, &proto.End{Outcome: proto.Outcome_OUTCOME_CANCELED, Error: why})
		case j.phase == running:
			c.blameStuck(j)
		case j.phase == forming && j.procs == 0 && j.inPhase > startLimit:
			c.fail(j, fmt.Sprintf("no node has been there to run the job for %v", startLimit))
		}
		c.advance(j)
	}
}

func (c *core) tickProc(p *proc) {
	j := p.job
	p.silent += protocol.Beat
	if p.waiting {
		p.waited += protocol.Beat
	}
	switch {
	case p.state == starting:
		if p.silent > startLimit {
			c.fail(j, fmt.Sprintf("%s did not call in within %v; gyre.Main must come first in main", p, startLimit))
		}
	case j.phase == ending:
		if j.inPhase > p.allow(endLimit) {
			c.release(p, true)
		}
	case p.silent > silenceLimit:
		c.release(p, true)
		c.lose(p, fmt.Sprintf("sent no heartbeat for %v", silenceLimit))
	case j.phase == forming && p.state == busy && j.inPhase > p.allow(regroupLimit):
		c.release(p, true)
		c.lose(p, fmt.Sprintf("did not leave generation %d within %v", j.generation, p.allow(regroupLimit)))
	}
}

// blameStuck fails the job when one rank has waited too long in a collective that another, which is
// alive, has not entered. That is a fault of the job's code, which a new worker would repeat.
func (c *core) blameStuck(j *job) {
	limit := time.Duration(j.spec.GetStepTimeoutMs()) * time.Millisecond
	for _, waiter := range j.ranks {
		if waiter.waited <= limit {
			continue
		}
		for _, p := range j.ranks {
			// A rank that has gone quiet may be frozen, and is better replaced.
			if p.collectives < waiter.collectives && !p.waiting && p.silent <= 2*protocol.Beat {
				c.fail(j, fmt.Sprintf("%s is stuck after step %d: rank %d has waited %v for it in a collective; "+
					"if it is only slow, raise the step timeout", p, j.step, waiter.rank, limit))
				return
			}
		}
	}
}

package core

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// State is all that a coordinator stores, apart from events.
type State struct {
	Nodes []*proto.NodeRecord
	Jobs  []StoredJob
	Usage []*proto.Usage
}

// A StoredJob is what is stored of one job.
type StoredJob struct {
	Spec   *proto.JobSpec
	Record *proto.JobRecord
}

// stored returns what is stored of a job, or nil for nil. It is valid until the core's next event.
func (j *job) stored() *StoredJob {
	if j == nil {
		return nil
	}
	j.Workers = j.Workers[:0]
	for _, w := range j.workers {
		j.Workers = append(j.Workers, w.WorkerRecord)
	}
	return &StoredJob{j.spec, j.JobRecord}
}

// stored is the same for a node.
func (n *node) stored() *proto.NodeRecord {
	if n == nil {
		return nil
	}
	return n.NodeRecord
}

// Restore loads a stored state into a new core, which keeps its records. The nodes and workers count as alive, and have
// the usual time to reconnect.
func (c *Core) Restore(state State) {
	for _, usage := range state.Usage {
		c.usage[usage.GetTenant()] = usage
	}
	for _, record := range state.Nodes {
		n := newNode(record)
		if n.id == rules.HeadNode && n.State == left { // it left with the last head, and comes back with this one
			n.State = dead
		} else if n.id == rules.HeadNode && n.State == draining {
			n.State = alive
		}
		c.nodes[n.id], c.lastID = n, max(c.lastID, n.Order)
	}
	slices.SortFunc(state.Jobs, func(a, b StoredJob) int {
		return cmp.Or(cmp.Compare(a.Record.GetEndedMs(), b.Record.GetEndedMs()),
			cmp.Compare(a.Record.GetOrder(), b.Record.GetOrder()))
	})
	for _, s := range state.Jobs {
		j := newJob(s.Spec, s.Record)
		c.lastID = max(c.lastID, j.Order)
		if j.Phase == ended {
			c.ended, c.endedByID[j.id] = append(c.ended, j), j
			continue
		}
		c.jobs[j.id], c.changed[j.id] = j, j
		for _, record := range j.Workers {
			c.addWorker(j, c.nodes[record.GetNode()], record)
			c.lastID = max(c.lastID, record.GetId())
		}
		if j.Claimed {
			c.addAction(Action{Job: j.id, Open: &OpenFolder{j.spec, j.accepted(true)}})
		}
	}
	for _, j := range byOrder(c.jobs) {
		c.linkToParent(j)
		c.index.add(j)
	}
	c.countUnfetched()
	c.reschedule = true
}

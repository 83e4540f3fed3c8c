package coordinator

import (
	"maps"
	"slices"

	"github.com/gyre/gyre/proto"
)

// usable reports whether a node may run workers: it is in the gossip pool, and attached.
func (c *core) usable(node string) bool { return c.attached[node] && c.cpus[node] > 0 }

// setMembers takes the members of the gossip pool, with the cores of each.
func (c *core) setMembers(cpus map[string]int) {
	c.cpus = cpus
	c.nodesChanged()
}

// setAttached records that a node's control stream has opened or closed.
func (c *core) setAttached(node string, attached bool) {
	if attached {
		c.attached[node] = true
	} else {
		delete(c.attached, node)
	}
	c.nodesChanged()
}

func (c *core) nodesChanged() {
	for _, p := range byID(c.procs) {
		if c.usable(p.node) {
			continue
		}
		// A node ends its workers when its stream closes. One that only the pool has given up on
		// must be told.
		if c.attached[p.node] {
			c.askToEnd(p, true)
		}
		c.exited(&proto.WorkerExit{Worker: p.id, Killed: true, Cause: "was lost with " + p.node})
	}
	for _, j := range byID(c.jobs) {
		c.advance(j)
	}
}

func (c *core) toNode(node string, cmd *proto.NodeCommand) {
	c.actions = append(c.actions, action{node: node, toNode: cmd})
}

// place launches a worker for each rank that has none, where it gets the most cores.
func (c *core) place(j *job) {
	if !slices.Contains(j.ranks, nil) {
		return
	}
	nodes := slices.DeleteFunc(slices.Sorted(maps.Keys(c.attached)), func(node string) bool { return !c.usable(node) })
	if len(nodes) == 0 {
		return
	}
	load := c.load()
	for rank, p := range j.ranks {
		if p != nil {
			continue
		}
		best := nodes[0]
		for _, node := range nodes {
			if c.cpus[node]*(load[best]+1) > c.cpus[best]*(load[node]+1) {
				best = node
			}
		}
		load[best]++
		c.lastID++
		p = &proc{id: c.lastID, job: j, rank: rank, node: best}
		c.procs[p.id], j.ranks[rank] = p, p
		j.procs++
		launch := &proto.Launch{Worker: p.id, WorkingDir: j.spec.GetWorkingDir()}
		c.toNode(best, &proto.NodeCommand{Command: &proto.NodeCommand_Launch{Launch: launch}})
	}
}

// load counts the workers on each node.
func (c *core) load() map[string]int {
	load := map[string]int{}
	for _, p := range c.procs {
		if p.state != released {
			load[p.node]++
		}
	}
	return load
}

// threads is a worker's share of its node's cores, unless its job says otherwise.
func (c *core) threads(p *proc, load map[string]int) int32 {
	if n := p.job.spec.GetThreads(); n > 0 {
		return n
	}
	return int32(max(1, c.cpus[p.node]/load[p.node]))
}

package core

import "github.com/gyre/gyre/proto"

// Changes is what the core asks of its caller: store the records, and only then carry out the actions.
// The records belong to the core, so the caller must encode them before it gives the core another event.
type Changes struct {
	Jobs    map[string]*StoredJob        // by id; nil deletes the job
	Nodes   map[string]*proto.NodeRecord // by id; nil deletes the node
	Usage   []*proto.Usage               // of the tenants of those jobs
	Actions []Action
}

// An Action is one message to send, or one task for the caller. It is for one node, one worker or one job.
type Action struct {
	Node       string
	ToNode     *proto.NodeCommand
	Disconnect bool // close the node's stream, unless [Core.Attached] says that it has a new one

	Worker   uint64
	ToWorker *proto.WorkerCommand

	Job     string
	Event   *proto.JobEvent // to store, if it has a number, and to send to the job's followers
	Open    *OpenFolder
	Close   *CloseFolder
	DropLog uint64 // delete the log of the job that has this order
}

// pendingChanges gathers the next [Changes]. A nil job or node is one to delete.
type pendingChanges struct {
	jobs    map[string]*job
	nodes   map[string]*node
	actions []Action
}

// Advance does whatever the events so far call for, and reports whether there are changes to take.
func (c *Core) Advance() bool {
	for c.reschedule || len(c.changed) > 0 {
		// Placement comes first. Otherwise an elastic job would start without a worker that it could have.
		if c.reschedule {
			c.reschedule = false
			c.schedule()
			c.dismissDrained()
		}
		for _, j := range byOrder(c.changed) {
			if c.reschedule {
				break
			}
			delete(c.changed, j.id)
			c.advanceJob(j)
		}
	}
	return len(c.pending.jobs)+len(c.pending.nodes)+len(c.pending.actions) > 0
}

// Take calls [Core.Advance], and returns the changes since the last call.
func (c *Core) Take() Changes {
	c.Advance()
	changes := Changes{Jobs: map[string]*StoredJob{}, Nodes: map[string]*proto.NodeRecord{}, Actions: c.pending.actions}
	usage := map[string]*proto.Usage{}
	for id, j := range c.pending.jobs {
		if changes.Jobs[id] = j.stored(); j != nil && c.usage[j.spec.GetTenant()] != nil {
			usage[j.spec.GetTenant()] = c.usage[j.spec.GetTenant()]
		}
	}
	changes.Usage = byKey(usage)
	for id, n := range c.pending.nodes {
		changes.Nodes[id] = n.stored()
	}
	c.pending = pendingChanges{}
	return changes
}

func (c *Core) addAction(a Action) { c.pending.actions = append(c.pending.actions, a) }

func (c *Core) storeJob(id string, j *job) {
	if c.pending.jobs == nil {
		c.pending.jobs = map[string]*job{}
	}
	c.pending.jobs[id] = j
	if j != nil {
		c.trackPendingTime(j)
	}
}

func (c *Core) storeNode(id string, n *node) {
	if c.pending.nodes == nil {
		c.pending.nodes = map[string]*node{}
	}
	c.pending.nodes[id] = n
}

// markChanged has a job stored, and looked at by the next Advance.
func (c *Core) markChanged(j *job) {
	c.storeJob(j.id, j)
	c.changed[j.id] = j
}

// emit gives an event its number, and appends it to a job's events.
func (c *Core) emit(j *job, e *proto.JobEvent) {
	j.Events++
	e.Number, e.UnixMs = j.Events, c.now
	c.storeJob(j.id, j)
	c.addAction(Action{Job: j.id, Event: e})
}

func (c *Core) note(j *job, text string) {
	c.emit(j, &proto.JobEvent{Event: &proto.JobEvent_Note{Note: text}})
}

// Note adds a line of text to the events of a job, if the job is live.
func (c *Core) Note(id, text string) {
	if j := c.jobs[id]; j != nil {
		c.note(j, text)
	}
}

func (c *Core) toWorker(w *worker, cmd *proto.WorkerCommand) {
	cmd.Generation = w.job.Generation
	c.addAction(Action{Worker: w.Id, ToWorker: cmd})
}

func (c *Core) toNode(n *node, cmd *proto.NodeCommand) { c.addAction(Action{Node: n.id, ToNode: cmd}) }

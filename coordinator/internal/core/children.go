package core

import (
	"cmp"
	"fmt"
	"slices"
)

// A job that a command submits is its child. It is stopped with its parent. Unless it is detached, the parent is
// assumed to be waiting for it.

// linkToParent links a job to the command that submitted it, if that is still live.
func (c *Core) linkToParent(j *job) {
	link := j.spec.GetParent()
	if parent := c.jobs[link.GetJob()]; parent != nil &&
		parent.Order == cmp.Or(link.GetOrder(), link.GetWorkspace().GetJob()) {
		j.parent, parent.children = parent, append(parent.children, j)
	}
}

// stopChildren stops the jobs that a command submitted: all of them if the command was asked to stop, and otherwise
// those that are not detached. It reports whether any of those has yet to end.
func (c *Core) stopChildren(j *job) (waiting bool) {
	for _, child := range j.children {
		if j.stopping() {
			c.stop(child.id, fmt.Sprintf("job %s, which submitted it, was stopped", j.id))
		} else if !child.spec.GetDetached() {
			c.stop(child.id, fmt.Sprintf("the command of job %s, which submitted it, has ended", j.id))
		}
		waiting = waiting || child.stopping()
	}
	return waiting
}

// unlink removes the links between a job that has ended and its parent and children.
func (c *Core) unlink(j *job) {
	for _, child := range j.children {
		child.parent = nil
	}
	if parent := j.parent; parent != nil {
		parent.children = slices.DeleteFunc(parent.children, func(child *job) bool { return child == j })
		c.markChanged(parent)
	}
	j.parent, j.children = nil, nil
}

// heldByParent returns the resources that the command which waits for a job holds on a node or, for nil, on all nodes.
func (j *job) heldByParent(n *node) (held amounts) {
	if j.parent != nil && !j.spec.GetDetached() {
		held = amounts{}
		held.add(j.parent.demand,
			int64(len(j.parent.workersWhere(func(w *worker) bool { return n == nil || w.node == n }))))
	}
	return held
}

func (j *job) ancestorHoldsResources() bool {
	return j.parent != nil && (len(j.parent.demand) > 0 || j.parent.ancestorHoldsResources())
}

func (j *job) waitsUnderParent() bool {
	return j.parent != nil && !j.spec.GetDetached() && j.wait >= forQuota
}

// deadlocked reports whether a child waits for resources that only waiting parents hold, and is the youngest such
// child.
func (c *Core) deadlocked(j *job) bool {
	for _, other := range c.jobs {
		switch {
		case j.wait == forQuota && other.spec.GetTenant() != j.spec.GetTenant():
		case other.waitsUnderParent() && other.Order > j.Order:
			return false
		case len(other.demand) > 0 && len(other.activeWorkers()) > 0 &&
			!slices.ContainsFunc(other.children, (*job).waitsUnderParent):
			return false
		}
	}
	return true
}

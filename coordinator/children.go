package coordinator

import (
	"fmt"
	"slices"
)

// A job that a command submits is its child: it is stopped with its parent, and the parent is taken
// to wait for it unless it is detached.

// adopt links a job to the command that submitted it, if that is still live.
func (c *core) adopt(j *job) {
	if parent := c.jobs[j.spec.GetParent().GetJob()]; parent != nil && parent.Order == j.spec.GetParent().GetWorkspace().GetJob() {
		j.parent, parent.children = parent, append(parent.children, j)
	}
}

// stopChildren stops the jobs that a command submitted: all if it was asked to stop, and otherwise those
// that were not detached. It reports whether one of them has yet to end.
func (c *core) stopChildren(j *job) (waiting bool) {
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

// disown undoes the links of a job that has ended.
func (c *core) disown(j *job) {
	for _, child := range j.children {
		child.parent = nil
	}
	if parent := j.parent; parent != nil {
		parent.children = slices.DeleteFunc(parent.children, func(child *job) bool { return child == j })
		c.touch(parent)
	}
	j.parent, j.children = nil, nil
}

// heldAbove is what the command that waits for a job holds meanwhile, on a node or, for nil, on all.
func (j *job) heldAbove(n *node) (held amounts) {
	if j.parent != nil && !j.spec.GetDetached() {
		held = amounts{}
		held.add(j.parent.demand, int64(len(j.parent.where(func(p *proc) bool { return n == nil || p.node == n }))))
	}
	return held
}

func (j *job) waitsUnderParent() bool {
	return j.parent != nil && !j.spec.GetDetached() && j.wait >= forQuota
}

// deadlocked reports whether a child waits for what only waiting parents hold, and is the last such child.
func (c *core) deadlocked(j *job) bool {
	for _, other := range c.jobs {
		switch {
		case j.wait == forQuota && other.spec.GetTenant() != j.spec.GetTenant():
		case other.waitsUnderParent() && other.Order > j.Order:
			return false
		case len(other.demand) > 0 && len(other.members()) > 0 && !slices.ContainsFunc(other.children, (*job).waitsUnderParent):
			return false
		}
	}
	return true
}

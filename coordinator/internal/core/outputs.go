package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/proto"
)

func isOnHead(part *proto.OutputsPart) bool { return part.GetLeft() == "" }

// workspaceOwner returns the command whose workspace a worker runs in, or nil.
func (c *Core) workspaceOwner(workerID uint64) *job {
	w := c.workers[workerID]
	if w == nil {
		return nil
	} else if ownsWorkspace(w.job.spec) {
		return w.job
	}
	return c.parentWorkspaceOwner(w.job)
}

// parentWorkspaceOwner returns the command that submitted a job, even if that has ended since, or nil.
func (c *Core) parentWorkspaceOwner(j *job) *job {
	space := j.spec.GetParent().GetWorkspace()
	if owner := c.find(space.GetId()); owner != nil && owner.Order == space.GetJob() {
		return owner
	}
	return nil
}

// nodesWithOutputs returns the names of the nodes that have the only copy of some job's outputs.
func (c *Core) nodesWithOutputs() map[string]bool {
	names := map[string]bool{}
	for _, j := range slices.AppendSeq(slices.Clip(c.ended), maps.Values(c.jobs)) {
		for _, part := range j.Outputs {
			names[part.GetKeeper()] = true
		}
	}
	return names
}

// addOutputs records a part, and replaces any earlier one from the same worker.
func (c *Core) addOutputs(part *proto.OutputsPart) {
	j, w := c.workspaceOwner(part.GetWorker()), c.workers[part.GetWorker()]
	if j == nil {
		return
	}
	part.Rank = w.Rank
	part.Final = w.job == j && (j.Phase == ending || w.Finished) || j.Phase == ended
	if !isOnHead(part) {
		part.Left = fmt.Sprintf("its outputs were left on node %s, in %s", w.node.name(), part.GetLeft())
	}
	j.Outputs = slices.DeleteFunc(slices.Clone(j.Outputs), func(other *proto.OutputsPart) bool {
		return other.GetWorker() == part.GetWorker()
	})
	j.Outputs, j.OutputsFetched = append(j.Outputs, part), false
	c.storeJob(j.id, j)
	if j.Phase == ended { // a detached child has outlived it
		c.countUnfetched()
	}
}

// comparePrecedence puts the parts of the job's end first, by rank, and then the others, the latest first.
func comparePrecedence(a, b *proto.OutputsPart) int {
	switch {
	case a.GetFinal() && b.GetFinal():
		return cmp.Compare(a.GetRank(), b.GetRank())
	case a.GetFinal():
		return -1
	case b.GetFinal():
		return 1
	}
	return cmp.Compare(b.GetWorker(), a.GetWorker())
}

// recordLostOutputs records where a command's outputs are, if its node is lost before sending them and the command will
// not run again. Otherwise the outputs of an earlier generation would pass for the final ones.
func (c *Core) recordLostOutputs(w *worker) {
	j := w.job
	sent := slices.ContainsFunc(j.Outputs, func(part *proto.OutputsPart) bool { return part.GetWorker() == w.Id })
	if j.spec.GetCommand().GetWorkingDir() != "" && ownsWorkspace(j.spec) && w.Began &&
		(j.Phase == ending || w.Finished || j.Restarts >= j.spec.GetMaxRestarts()) && !sent {
		c.addOutputs(&proto.OutputsPart{
			Worker: w.Id, Left: "outputs/" + j.id +
				"-NUMBER of its state folder, once it has started again (the node was lost before it could send any)",
		})
	}
}

// OutputsOwner returns the id of the job that the outputs in a worker's workspace belong to.
func (c *Core) OutputsOwner(workerID uint64) (string, error) {
	j := c.workspaceOwner(workerID)
	if j == nil {
		return "", errorf(NotFound, "the head had given up worker %d", workerID)
	}
	return j.id, nil
}

// AddOutputs records a part of a job's outputs that the head has stored, or that a node says it has kept.
func (c *Core) AddOutputs(part *proto.OutputsPart) error {
	if _, err := c.OutputsOwner(part.GetWorker()); err != nil {
		return err
	}
	if !isOnHead(part) {
		part.Keeper = c.workers[part.GetWorker()].node.name()
	}
	c.addOutputs(part)
	return nil
}

// Outputs returns the parts of an ended command's outputs that the head has. If two parts have a file of the same name,
// the earlier part wins.
func (c *Core) Outputs(viewer, id string) ([]*proto.OutputsPart, error) {
	j, err := c.lookUp(viewer, id)
	if err != nil {
		return nil, err
	}
	var onHead []*proto.OutputsPart
	var onNodes []string
	for _, part := range j.Outputs {
		if isOnHead(part) {
			onHead = append(onHead, part)
		} else {
			onNodes = append(onNodes, part.GetLeft())
		}
	}
	switch child := c.childInWorkspace(j); {
	case j.spec.GetCommand().GetWorkingDir() == "":
		return nil, errorf(Invalid,
			"job %s has no uploaded working folder, so what it wrote is still where it wrote it", id)
	case j.Phase != ended:
		return nil, errorf(Invalid, "job %s is %s; its outputs are collected when it ends", id, j.state())
	case child != nil:
		return nil, errorf(Invalid,
			"job %s still runs in the working folder of job %s, whose outputs are collected when it ends", child.id, id)
	case len(onHead) == 0 && len(onNodes) > 0:
		return nil, errorf(Invalid, "the head has nothing of job %s: %s", id, strings.Join(onNodes, "; "))
	case len(onHead) == 0:
		return nil, errorf(Invalid, "no node has sent a file that job %s wrote or changed in its working folder", id)
	}
	slices.SortFunc(onHead, comparePrecedence)
	return onHead, nil
}

// childInWorkspace returns a job that has workers in the workspace of a command, or nil.
func (c *Core) childInWorkspace(owner *job) *job {
	for _, j := range c.jobs {
		if !ownsWorkspace(j.spec) && len(j.workers) > 0 && c.parentWorkspaceOwner(j) == owner {
			return j
		}
	}
	return nil
}

package coordinator

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// What is remembered of the jobs that have ended. The oldest go first.
const (
	maxEndedJobs = 10_000
	// maxEndedFolders bounds those whose checkpoints are in a folder of the head's own.
	maxEndedFolders = 1000
	// maxEndedLogBytes bounds their logs. A job outlasts its log.
	maxEndedLogBytes = 8 << 30
	// maxSpecBytes bounds their settings, which stay in memory, and likewise those of the live jobs.
	maxSpecBytes = 256 << 20
)

// remember adds a job that has ended, and makes room for it.
func (c *core) remember(j *job) {
	c.ended, c.endedByID[j.id] = append(c.ended, j), j
	folders, specBytes, logBytes := 0, 0, int64(0)
	var old []*job
	for i, e := range slices.Backward(c.ended) {
		hasFolder := e.Checkpoint != "" && e.spec.GetStoragePath() == ""
		if hasFolder {
			folders++
		}
		switch specBytes, logBytes = specBytes+e.specBytes, logBytes+e.LogBytes; {
		case len(c.ended)-i > maxEndedJobs || specBytes > maxSpecBytes || hasFolder && folders > maxEndedFolders:
			old = append(old, e)
		case logBytes > maxEndedLogBytes && e.LogBytes > 0:
			e.LogBytes, e.LogDropped = 0, true
			c.storeJob(e.id, e)
			c.act(action{job: e.id, dropLog: e.Order})
		}
	}
	for _, e := range old {
		c.forgetJob(e)
	}
}

func (c *core) forgetJob(j *job) {
	c.ended = slices.DeleteFunc(c.ended, func(other *job) bool { return other == j })
	delete(c.endedByID, j.id)
	c.storeJob(j.id, nil)
	c.act(action{job: j.id, dropLog: j.Order})
}

// delete forgets a job at its user's wish.
func (c *core) delete(j *job) error {
	if j.Phase != ended {
		return status.Errorf(codes.FailedPrecondition, "job %s is %s; only one that has ended can be deleted, so stop it first", j.id, j.state())
	}
	c.forgetJob(j)
	return nil
}

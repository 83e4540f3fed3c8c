package core

import (
	"cmp"
	"fmt"
	"slices"
)

// A jobIndex indexes the live jobs, so that neither a submission nor the scheduler has to visit them all.
type jobIndex struct {
	unqueued  map[string]*job
	queues    map[schedulingClass]*jobQueue
	writers   map[string]*job // by the folder that each has claimed
	ofTenant  map[string]int
	specBytes int
}

func newJobIndex() jobIndex {
	return jobIndex{
		unqueued: map[string]*job{}, queues: map[schedulingClass]*jobQueue{}, writers: map[string]*job{},
		ofTenant: map[string]int{},
	}
}

// A schedulingClass is everything that decides whether a queued job can be placed.
type schedulingClass struct {
	tenant, platform string
	demand, unfit    string
	minWorkers       int
	onHead, detached bool
	strict, apart    bool
	parent           *job
	priority         int32
	timeLimitMs      int64
}

// A jobQueue has the queued jobs of one scheduling class, by order. If one cannot be placed, none behind it can.
type jobQueue struct {
	class schedulingClass
	jobs  []*job
	// wait and why are those of the last job that the scheduler tried, which also hold for the jobs behind it.
	lastTried uint64 // that job's order
	wait      waitKind
	why       string
}

// position returns the index that a job of some order has in the queue, or would have.
func (q *jobQueue) position(order uint64) int {
	i, _ := slices.BinarySearchFunc(q.jobs, order, compareOrder)
	return i
}

func compareOrder(j *job, order uint64) int { return cmp.Compare(j.Order, order) }

// copyWaitReason gives a job that the scheduler skipped the reason of the last job that it tried.
func (q *jobQueue) copyWaitReason(j *job) {
	if q != nil && q.lastTried > 0 && j.Order > q.lastTried {
		j.setWait(q.wait, q.why)
	}
}

// add indexes a live job. A queued one must already be linked to its parent.
func (x *jobIndex) add(j *job) {
	x.specBytes += j.specBytes
	x.ofTenant[j.spec.GetTenant()]++
	x.update(j)
}

// update must be called when a job changes phase, claims its folder or is asked to stop.
func (x *jobIndex) update(j *job) {
	if path := j.spec.GetStoragePath(); j.Claimed && path != "" {
		x.writers[path] = j
	}
	x.dequeue(j)
	if j.Phase != queued || j.stopping() {
		x.unqueued[j.id] = j
		return
	}
	delete(x.unqueued, j.id)
	key := schedulingClass{
		tenant: j.spec.GetTenant(), platform: j.spec.GetPlatform(), demand: fmt.Sprint(j.demand),
		unfit:      fmt.Sprint(j.Unfit),
		minWorkers: j.minWorkers(), onHead: j.spec.GetCommand().GetOnHead(), detached: j.spec.GetDetached(),
		priority: j.priority(), timeLimitMs: j.spec.GetTimeLimitMs(),
		parent: j.parent, strict: j.spec.GetStrict(), apart: j.spec.GetStrict() && j.spec.GetSpread(),
	}
	if x.queues[key] == nil {
		x.queues[key] = &jobQueue{class: key}
	}
	j.queue = x.queues[key]
	j.queue.jobs = slices.Insert(j.queue.jobs, j.queue.position(j.Order), j)
}

func (x *jobIndex) dequeue(j *job) {
	q := j.queue
	j.queue = nil
	if q == nil {
		return
	}
	if i := q.position(j.Order); i == 0 { // the usual case, which copies nothing
		q.jobs[0], q.jobs = nil, q.jobs[1:]
	} else {
		q.jobs = slices.Delete(q.jobs, i, i+1)
	}
	if len(q.jobs) == 0 {
		delete(x.queues, q.class)
	}
}

// remove takes out a job that has ended.
func (x *jobIndex) remove(j *job) {
	delete(x.unqueued, j.id)
	if path := j.spec.GetStoragePath(); x.writers[path] == j {
		delete(x.writers, path)
	}
	tenant := j.spec.GetTenant()
	x.specBytes, x.ofTenant[tenant] = x.specBytes-j.specBytes, x.ofTenant[tenant]-1
	if x.ofTenant[tenant] == 0 {
		delete(x.ofTenant, tenant)
	}
}

package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
)

// A Tenant has the limits of one tenant. The zero value has none.
type Tenant struct {
	Quota       resource.Set // the most that its workers may hold at once, of each resource that it names
	MaxJobs     int          // the most live jobs that it may have, unless this is 0
	Weight      float64      // its share of the cluster, beside other tenants; 0 means 1
	MaxPriority int32        // of its jobs, if it has a token
	HasToken    bool         // so its jobs' messages must not name the jobs of other tenants
}

// lookUp returns a live or ended job that a viewer may see.
func (c *Core) lookUp(viewer, id string) (*job, error) {
	if j := c.find(id); j != nil && j.visibleTo(viewer) {
		return j, nil
	}
	return nil, NoSuchJob(id)
}

func (j *job) visibleTo(viewer string) bool { return viewer == "" || viewer == j.spec.GetTenant() }

// visible returns a viewer's live and ended jobs, in the order of submission.
func (c *Core) visible(viewer string) []*job {
	jobs := slices.AppendSeq(slices.Clone(c.ended), maps.Values(c.jobs))
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return !j.visibleTo(viewer) })
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.Order, b.Order) })
	return jobs
}

// nameFor returns how a message about job j refers to another job, whose id j's tenant may not be allowed to see.
func (c *Core) nameFor(j, other *job) string {
	if id := j.spec.GetTenant(); c.tenants[id].HasToken && !other.visibleTo(id) {
		return "another tenant's job"
	}
	return "job " + other.id
}

// quotaSlots returns how many of a job's workers fit into its tenant's quota, beside what is held.
func (c *Core) quotaSlots(j *job, held amounts) int {
	quota := c.tenants[j.spec.GetTenant()].Quota
	if len(quota) == 0 {
		return rules.MaxWorkers
	}
	limited := maps.Clone(j.demand)
	maps.DeleteFunc(limited, func(name string, _ int64) bool {
		_, named := quota[name]
		return !named
	})
	return slots(limited, amountsOf(quota), held)
}

func (c *Core) describeQuota(j *job, held amounts) string {
	id := j.spec.GetTenant()
	why := fmt.Sprintf("it needs %s, and the quota of tenant %s is %s", j.describeDemand(), id,
		c.tenants[id].Quota.Exact())
	if len(held) > 0 {
		why += fmt.Sprintf(", while it holds %v", held.set())
	}
	return why
}

package core

import (
	"fmt"
	"math"
	"strings"

	"github.com/gyre/gyre/internal/cluster/resource"
)

// A Provider describes the nodes that an autoscaler can add while jobs wait. The zero value adds none.
type Provider struct {
	Prefix    string // of the nodes' names
	MaxNodes  int
	Resources map[string]float64 // of each node
}

// providerSlots returns how many of a job's workers would fit on the nodes that the provider may still add.
func (c *Core) providerSlots(j *job, nodes []*node) int {
	more := c.provider.MaxNodes
	for _, n := range nodes {
		if n.State == alive && strings.HasPrefix(n.name(), c.provider.Prefix) {
			more--
		}
	}
	return max(more, 0) * j.usable(slots(j.demand, amountsOf(c.provider.Resources), nil), 0)
}

func (j *job) wantsNodes() bool { return j.wait >= forRoom && !j.spec.GetCommand().GetOnHead() }

// wantedNodes returns how many nodes the provider would have to add for all waiting jobs to run.
func (c *Core) wantedNodes() int {
	if c.provider.MaxNodes == 0 {
		return 0
	}
	shape := amountsOf(c.provider.Resources)
	nodes, reserved, wanted := byKey(c.nodes), map[*node]*job{}, 0.0
	for _, j := range byOrder(c.jobs) {
		each := j.usable(slots(j.demand, shape, nil), 0)
		// A wait of a moment, as while a node joins, is not worth a machine.
		if each == 0 || !j.wantsNodes() || j.waitFor < waitNoteDelay {
			continue
		}
		offers, free := c.offers(j, nodes, reserved)
		for _, o := range offers {
			reserved[o.node] = j
		}
		wanted += float64(max(0, j.minWorkers()-free-len(j.workersWhere((*worker).staying)))) / float64(each)
	}
	return int(math.Ceil(wanted - 1e-9))
}

// keepIdleNodesFor keeps the provider from removing idle nodes that a waiting job could use once more have come.
func (c *Core) keepIdleNodesFor(j *job) {
	if c.provider.MaxNodes == 0 || !j.wantsNodes() {
		return
	}
	for _, n := range c.nodes {
		if n.idleFor > 0 && j.slotsIfIdle(n) > 0 {
			n.idleFor = 0
		}
	}
}

// SetProviderFault records why the provider last failed or, for "", that it works. The jobs that wait for nodes are
// told.
func (c *Core) SetProviderFault(fault string) {
	c.providerFault = fault
	if fault != "" {
		c.noteWaitingJobs(fault)
	}
}

func (c *Core) noteWaitingJobs(text string) {
	for _, j := range byOrder(c.jobs) {
		if j.wait >= forRoom {
			c.note(j, text)
		}
	}
}

// correctProviderResources lowers the provider's declared resources to what one of its nodes really offers. Otherwise
// machines that are too small would be added forever.
func (c *Core) correctProviderResources(n *node) {
	if c.provider.MaxNodes == 0 || !strings.HasPrefix(n.name(), c.provider.Prefix) {
		return
	}
	least, declared, offered := resource.Set{}, resource.Set{}, resource.Set{}
	for name, amount := range c.provider.Resources {
		least[name] = min(amount, n.Info.GetResources()[name])
		if least[name] < amount {
			declared[name], offered[name] = amount, least[name]
		}
	}
	c.provider.Resources = least
	if len(declared) > 0 {
		c.providerShortfall = fmt.Sprintf("the provider declares %v, but its node %s offers %v", declared, n.name(),
			offered)
		c.noteWaitingJobs(c.providerShortfall)
	}
}

package httpapi

import (
	"time"

	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/proto"
)

// ClusterStatus is the JSON of `gyre status --json` and of GET /api/v1/ray/cluster/status.
type ClusterStatus struct {
	Address string       `json:"address"`
	Total   resource.Set `json:"total"` // over the nodes that are alive or draining
	Used    resource.Set `json:"used"`
	Nodes   []NodeStatus `json:"nodes"`
	Jobs    []JobStatus  `json:"jobs"`
	Usage   []Usage      `json:"usage"`
}

// Usage is what a tenant's workers have reserved so far.
type Usage struct {
	Tenant   string  `json:"tenant_id"`
	CPUHours float64 `json:"cpu_hours"`
	GPUHours float64 `json:"gpu_hours"`
}

// NodeStatus describes a node.
type NodeStatus struct {
	Name     string       `json:"name"`
	Host     string       `json:"host"`
	Head     bool         `json:"head"`
	Platform string       `json:"platform"`
	State    string       `json:"state"`
	Reason   string       `json:"reason,omitempty"`
	Workers  int32        `json:"workers"`
	Total    resource.Set `json:"total"`
	Used     resource.Set `json:"used"`
	GPUs     []GPUStatus  `json:"gpus,omitempty"`
}

// GPUStatus describes a GPU or a MIG slice.
type GPUStatus struct {
	UUID        string   `json:"uuid"`
	Name        string   `json:"name"`
	Card        string   `json:"mig_of,omitempty"`
	Memory      uint64   `json:"memory"`
	MemoryUsed  uint64   `json:"memory_used"`
	Utilization float64  `json:"utilization"`
	Reserved    float64  `json:"reserved"`
	NVLinks     []string `json:"nvlinks,omitempty"`
	Fault       string   `json:"fault,omitempty"`
}

// DescribeGPUs converts GPUs to their JSON form. reserved has each one's reserved fraction, and may be nil.
func DescribeGPUs(gpus []*proto.GPU, reserved []float64) (all []GPUStatus) {
	for i, g := range gpus {
		all = append(all, GPUStatus{
			g.GetUuid(), g.GetName(), g.GetCard(), g.GetMemoryTotal(), g.GetMemoryUsed(),
			float64(g.GetUtilization()) / 100, 0, g.GetNvlinks(), g.GetFault(),
		})
		if i < len(reserved) {
			all[i].Reserved = reserved[i]
		}
	}
	return all
}

// JobStatus describes a job.
type JobStatus struct {
	ID         string    `json:"job_id"`
	Function   string    `json:"function"`
	Entrypoint string    `json:"entrypoint,omitempty"`
	Tenant     string    `json:"tenant_id,omitempty"`
	Namespace  string    `json:"namespace,omitempty"`
	Priority   int32     `json:"priority,omitempty"`
	Status     string    `json:"status"`
	Reason     string    `json:"reason,omitempty"`
	MinWorkers int32     `json:"min_workers"`
	MaxWorkers int32     `json:"max_workers"`
	Nodes      []string  `json:"nodes"`
	Generation uint64    `json:"generation"`
	Step       int64     `json:"step"`
	TotalSteps int64     `json:"total_steps"`
	Checkpoint string    `json:"checkpoint,omitempty"`
	Submitted  time.Time `json:"submitted"`
	Ended      time.Time `json:"ended,omitzero"`
}

// DescribeCluster converts the status of the head at a host and port to its JSON form.
func DescribeCluster(address string, reply *proto.ClusterStatus) ClusterStatus {
	known := func() resource.Set { return resource.Set{resource.CPU: 0, resource.GPU: 0, resource.Memory: 0} }
	s := ClusterStatus{
		Address: protocol.URL(address, reply.GetHttps()), Total: known(), Used: known(), Nodes: []NodeStatus{},
		Jobs: []JobStatus{}, Usage: []Usage{},
	}
	for _, u := range reply.GetUsage() {
		hour := time.Hour.Seconds()
		s.Usage = append(s.Usage, Usage{u.GetTenant(), u.GetCpuSeconds() / hour, u.GetGpuSeconds() / hour})
	}
	for _, n := range reply.GetNodes() {
		info := n.GetInfo()
		node := NodeStatus{
			Name: info.GetName(), Host: info.GetHost(), Head: info.GetId() == rules.HeadNode,
			Platform: info.GetPlatform(),
			State:    rules.StateName(n.GetState()), Reason: n.GetReason(), Workers: n.GetWorkers(), Total: known(),
			Used: known(),
		}
		for name, amount := range info.GetResources() {
			node.Total[name], node.Used[name] = amount, n.GetUsed()[name]
			if n.GetState() <= proto.NodeState_NODE_STATE_DRAINING {
				s.Total[name], s.Used[name] = resource.Sum(s.Total[name], amount),
					resource.Sum(s.Used[name], node.Used[name])
			}
		}
		if n.GetState() <= proto.NodeState_NODE_STATE_DRAINING {
			node.GPUs = DescribeGPUs(info.GetGpus(), n.GetGpusReserved())
		}
		s.Nodes = append(s.Nodes, node)
	}
	for _, j := range reply.GetJobs() {
		job := JobStatus{
			ID: j.GetId(), Function: j.GetFunction(), Entrypoint: j.GetEntrypoint(), Tenant: j.GetTenant(),
			Namespace: j.GetNamespace(), Priority: j.GetPriority(),
			Status: j.GetState(), Reason: j.GetReason(),
			MinWorkers: j.GetMinWorkers(), MaxWorkers: j.GetMaxWorkers(), Nodes: append([]string{}, j.GetNodes()...),
			Generation: j.GetGeneration(),
			Step:       j.GetProgress().GetStep(), TotalSteps: j.GetProgress().GetTotalSteps(),
			Checkpoint: j.GetCheckpoint(),
			Submitted:  time.UnixMilli(j.GetSubmittedMs()).UTC(),
		}
		if j.GetEndedMs() != 0 {
			job.Ended = time.UnixMilli(j.GetEndedMs()).UTC()
		}
		s.Jobs = append(s.Jobs, job)
	}
	return s
}

func (s *server) nodes(c route.Call) []NodeStatus {
	return DescribeCluster(s.Address, &proto.ClusterStatus{Nodes: c.Status().GetNodes()}).Nodes
}

func (s *server) clusterStatus(c route.Call) error {
	return route.Reply(c, DescribeCluster(s.Address, c.Status()))
}

func (s *server) clusterResources(c route.Call) error {
	status, available := DescribeCluster(s.Address, c.Status()), resource.Set{}
	for name, total := range status.Total {
		available[name] = max(0, resource.Sum(total, -status.Used[name]))
	}
	return route.Reply(c, struct {
		Total     resource.Set `json:"total"`
		Used      resource.Set `json:"used"`
		Available resource.Set `json:"available"`
		Quota     resource.Set `json:"quota,omitempty"`
	}{status.Total, status.Used, available, s.Tenants[c.Tenant].Quota})
}

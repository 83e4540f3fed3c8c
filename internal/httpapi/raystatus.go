package httpapi

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/proto"
)

// A rayStatus is a cluster in the terms of Ray's autoscaler. Each node is a node type of its own, under its name.
type rayStatus struct {
	time                 time.Time
	usage                usage
	active, idle, failed []rayNode
	demands              []demand
}

type rayNode struct {
	id string
	NodeStatus
}

// A demand is a number of jobs that wait for the same resources.
type demand struct {
	each          resource.Set // for one worker
	workers, jobs int
	strategy      string
}

// isGroup reports whether Ray would show the demand as a placement group, since its workers must start together.
func (d demand) isGroup() bool { return d.workers > 1 }

// A pyFloat is written with a decimal point, so that Python reads and prints it as a float.
type pyFloat float64

func (f pyFloat) String() string {
	text := strconv.FormatFloat(float64(f), 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (f pyFloat) MarshalJSON() ([]byte, error) { return []byte(f.String()), nil }

// A usage has the used and the total amount of each resource.
type usage map[string][2]pyFloat

func usageOf(used, total resource.Set) usage {
	u := usage{}
	for name, amount := range total {
		if amount > 0 {
			u[name] = [2]pyFloat{pyFloat(used[name]), pyFloat(amount)}
		}
	}
	return u
}

func (s *server) rayStatus(c route.Call) rayStatus {
	nodes := c.Status().GetNodes()
	cluster := DescribeCluster(s.Address, &proto.ClusterStatus{Nodes: nodes})
	status := rayStatus{time: time.Now(), usage: usageOf(cluster.Used, cluster.Total), demands: demandsOf(c.Jobs())}
	for i, n := range nodes {
		switch node := (rayNode{rayNodeID(n.GetInfo()), cluster.Nodes[i]}); {
		case n.GetState() == proto.NodeState_NODE_STATE_DEAD:
			status.failed = append(status.failed, node)
		case n.GetState() == proto.NodeState_NODE_STATE_LEFT:
		case n.GetWorkers() > 0:
			status.active = append(status.active, node)
		default:
			status.idle = append(status.idle, node)
		}
	}
	return status
}

// demandsOf returns what the pending jobs lack in order to start, in the order of submission.
func demandsOf(all []coordinator.Job) (demands []demand) {
	indexOf := map[string]int{}
	for _, j := range all {
		if j.GetState() != string(jobs.Pending) {
			continue
		}
		d := demand{
			each: maps.Clone(j.Spec.GetResources()), strategy: "PACK",
			workers: int(j.GetMinWorkers()) - len(j.GetNodes()),
		}
		maps.DeleteFunc(d.each, func(_ string, amount float64) bool { return amount == 0 })
		if d.workers <= 0 || len(d.each) == 0 {
			continue
		} else if j.Spec.GetSpread() && d.isGroup() {
			d.strategy = "SPREAD"
		}
		shape := strconv.Itoa(d.workers) + d.strategy + d.each.Exact()
		if _, seen := indexOf[shape]; !seen {
			indexOf[shape], demands = len(demands), append(demands, d)
		}
		demands[indexOf[shape]].jobs++
	}
	return demands
}

func snakeCase(key string) string { return key }

func camelCase(key string) string {
	words := strings.Split(key, "_")
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	return strings.Join(words, "")
}

// report returns the status as the JSON object of Ray's autoscaler. The GCS and the HTTP route spell its keys
// differently. `ray status` fails on a key that it does not know.
func (s rayStatus) report(spell func(key string) string) map[string]any {
	singles, groups := []any{}, []any{}
	for _, d := range s.demands {
		bundle := map[string]pyFloat{}
		for name, amount := range d.each {
			bundle[name] = pyFloat(amount)
		}
		if d.isGroup() {
			group := map[string]any{"bundles": [][]any{{bundle, d.workers}}, "strategy": d.strategy}
			groups = append(groups, []any{group, d.jobs})
		} else {
			singles = append(singles, []any{bundle, d.jobs})
		}
	}
	usageByNode, names, failed := map[string]usage{}, map[string]string{}, [][]string{}
	for _, n := range slices.Concat(s.active, s.idle) {
		usageByNode[n.id], names[n.id] = usageOf(n.Used, n.Total), n.Name
	}
	for _, n := range s.failed {
		failed = append(failed, []string{n.Host, n.Name})
	}
	count := func(nodes []rayNode) map[string]int {
		counts := map[string]int{}
		for _, n := range nodes {
			counts[n.Name]++
		}
		return counts
	}
	none := []any{}
	return map[string]any{
		"time": pyFloat(s.time.UnixMilli()) / 1000,
		spell("load_metrics_report"): map[string]any{
			"usage": s.usage, spell("usage_by_node"): usageByNode, spell("node_types"): none,
			spell("resource_demand"): singles, spell("pg_demand"): groups, spell("request_demand"): none,
		},
		spell("autoscaler_report"): map[string]any{
			spell("active_nodes"): count(s.active), spell("idle_nodes"): count(s.idle), spell("failed_nodes"): failed,
			spell("pending_nodes"): none, spell("pending_launches"): count(nil), spell("node_type_mapping"): names,
		},
	}
}

// getRayStatus replies with the status as an object or, for ?format=1, as text.
func (s *server) getRayStatus(c route.Call) error {
	status := s.rayStatus(c)
	data := map[string]any{"clusterStatus": status.text()}
	if c.URL.Query().Get("format") != "1" {
		data = map[string]any{
			"clusterStatus": status.report(camelCase), "autoscalingStatus": data["clusterStatus"],
			"autoscalingError": nil,
		}
	}
	return replyData(c, data)
}

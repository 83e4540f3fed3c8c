package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/client"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/resource"
	"github.com/gyre/gyre/proto"
)

// shownEnded is the number of ended jobs that the table shows.
const shownEnded = 10

// clusterStatus is what `gyre status --json` promises.
type clusterStatus struct {
	Address string       `json:"address"`
	Total   resource.Set `json:"total"` // over the nodes that are alive or draining
	Used    resource.Set `json:"used"`
	Nodes   []nodeStatus `json:"nodes"`
	Jobs    []jobStatus  `json:"jobs"`
}

type nodeStatus struct {
	Name     string       `json:"name"`
	Host     string       `json:"host"`
	Head     bool         `json:"head"`
	Platform string       `json:"platform"`
	State    string       `json:"state"`
	Reason   string       `json:"reason,omitempty"`
	Workers  int32        `json:"workers"`
	Total    resource.Set `json:"total"`
	Used     resource.Set `json:"used"`
}

type jobStatus struct {
	ID         string    `json:"job_id"`
	Function   string    `json:"function"`
	Tenant     string    `json:"tenant_id,omitempty"`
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

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show a cluster's nodes, resources and jobs", Args: cobra.NoArgs}
	head := addHeadFlags(command)
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return head.call(command.Context(), func(c *client.Client) error {
			reply, err := c.Status(command.Context(), new(proto.Empty))
			if err != nil {
				return err
			}
			status := describeCluster(c.Address, reply)
			if *asJSON {
				return json.NewEncoder(os.Stdout).Encode(status)
			}
			_, err = os.Stdout.WriteString(status.String())
			return err
		})
	}
	return command
}

func describeCluster(address string, reply *proto.ClusterStatus) clusterStatus {
	known := func() resource.Set { return resource.Set{resource.CPU: 0, resource.GPU: 0, resource.Memory: 0} }
	s := clusterStatus{Address: "http://" + address, Total: known(), Used: known(), Nodes: []nodeStatus{}, Jobs: []jobStatus{}}
	for _, n := range reply.GetNodes() {
		info := n.GetInfo()
		node := nodeStatus{
			Name: info.GetName(), Host: info.GetHost(), Head: info.GetId() == protocol.HeadNode, Platform: info.GetPlatform(),
			State: protocol.StateName(n.GetState()), Reason: n.GetReason(), Workers: n.GetWorkers(), Total: known(), Used: known(),
		}
		for name, amount := range info.GetResources() {
			node.Total[name], node.Used[name] = amount, n.GetUsed()[name]
			if n.GetState() <= proto.NodeState_NODE_STATE_DRAINING {
				s.Total[name], s.Used[name] = resource.Sum(s.Total[name], amount), resource.Sum(s.Used[name], node.Used[name])
			}
		}
		s.Nodes = append(s.Nodes, node)
	}
	for _, j := range reply.GetJobs() {
		job := jobStatus{
			ID: j.GetId(), Function: j.GetFunction(), Tenant: j.GetTenant(), Status: j.GetState(), Reason: j.GetReason(),
			MinWorkers: j.GetMinWorkers(), MaxWorkers: j.GetMaxWorkers(), Nodes: append([]string{}, j.GetNodes()...), Generation: j.GetGeneration(),
			Step: j.GetProgress().GetStep(), TotalSteps: j.GetProgress().GetTotalSteps(), Checkpoint: j.GetCheckpoint(),
			Submitted: time.UnixMilli(j.GetSubmittedMs()).UTC(),
		}
		if j.GetEndedMs() != 0 {
			job.Ended = time.UnixMilli(j.GetEndedMs()).UTC()
		}
		s.Jobs = append(s.Jobs, job)
	}
	return s
}

func (s clusterStatus) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = strings.Join(strings.Fields(printable(cell)), " ")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	usage := func(used, total resource.Set) []string {
		share := func(name string) string {
			return resource.Amount(name, used[name]) + "/" + resource.Amount(name, total[name])
		}
		cells, others := []string{share(resource.CPU), share(resource.GPU), share(resource.Memory)}, []string{}
		for _, name := range slices.Sorted(maps.Keys(total)) {
			if name != resource.CPU && name != resource.GPU && name != resource.Memory {
				others = append(others, name+" "+share(name))
			}
		}
		return append(cells, strings.Join(others, ", "))
	}

	states := map[string]int{}
	for _, n := range s.Nodes {
		states[n.State]++
	}
	fmt.Fprintf(&text, "cluster at %s: %s alive, %d dead\n\n", s.Address, counted(int64(states["alive"]), "node"), states["dead"])
	row("NODE", "HOST", "STATE", "CPU", "GPU", "MEMORY", "OTHER", "NOTE")
	for _, n := range s.Nodes {
		if n.Head {
			n.Reason = strings.TrimSuffix("head; "+n.Reason, "; ")
		}
		row(slices.Concat([]string{n.Name, n.Host, n.State}, usage(n.Used, n.Total), []string{n.Reason})...)
	}
	row(slices.Concat([]string{"total", "", ""}, usage(s.Used, s.Total), []string{""})...)
	row()

	hidden := -shownEnded
	for _, j := range s.Jobs {
		if !j.Ended.IsZero() {
			hidden++
		}
	}
	if len(s.Jobs) == 0 {
		row("no jobs")
	} else {
		row("JOB", "STATUS", "WORKERS", "STEP", "TIME", "NOTE")
	}
	for _, j := range s.Jobs {
		if !j.Ended.IsZero() && hidden > 0 {
			hidden--
			continue
		}
		row(j.cells()...)
	}
	_ = table.Flush() // a Builder takes all
	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n")+"\n")
	}
	return strings.Join(lines, "")
}

func (j jobStatus) cells() []string {
	workers, step := fmt.Sprintf("%d of %d", len(j.Nodes), j.MaxWorkers), fmt.Sprint(j.Step)
	if j.MinWorkers < j.MaxWorkers {
		workers = fmt.Sprintf("%d of %d:%d", len(j.Nodes), j.MinWorkers, j.MaxWorkers)
	}
	if j.TotalSteps > 0 {
		step += fmt.Sprint("/", j.TotalSteps)
	}
	note := j.Reason
	if note == "" && len(j.Nodes) > 0 {
		note = "on " + strings.Join(slices.Compact(slices.Clone(j.Nodes)), ", ")
	}
	return []string{j.ID, j.Status, workers, step, formatDuration(max(0, cmp.Or(j.Ended, time.Now()).Sub(j.Submitted))), note}
}

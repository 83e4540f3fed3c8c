package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/httpapi"
	"github.com/gyre/gyre/proto"
)

// shownEnded is the number of ended jobs that the table shows.
const shownEnded = 10

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status", Short: "Show a cluster's nodes, resources and jobs", Args: cobra.NoArgs,
		Example: "  gyre status --address head:8265",
	}
	head := addHeadFlags(command)
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return head.call(command.Context(), func(c *client.Client) error {
			reply, err := c.Status(command.Context(), new(proto.Empty))
			if err != nil {
				return err
			}
			status := httpapi.DescribeCluster(c.Address, reply)
			if *asJSON {
				return json.NewEncoder(os.Stdout).Encode(status)
			}
			_, err = os.Stdout.WriteString(statusText(status))
			return err
		})
	}
	return command
}

func statusText(s httpapi.ClusterStatus) string {
	var text table
	row := text.row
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
	heading := fmt.Sprintf("cluster at %s: %s alive, %d dead\n\n", s.Address, counted(int64(states["alive"]), "node"),
		states["dead"])
	row("NODE", "HOST", "STATE", "CPU", "GPU", "MEMORY", "OTHER", "NOTE")
	for _, n := range s.Nodes {
		if n.Head {
			n.Reason = strings.TrimSuffix("head; "+n.Reason, "; ")
		}
		row(slices.Concat([]string{n.Name, n.Host, n.State}, usage(n.Used, n.Total), []string{n.Reason})...)
	}
	row(slices.Concat([]string{"total", "", ""}, usage(s.Used, s.Total), []string{""})...)
	row()
	gpuRows(&text, s.Nodes...)
	usageRows(&text, s.Usage)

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
		row(jobCells(j)...)
	}
	return heading + text.String()
}

// usageRows adds a table of what the tenants have used, if any job has named one.
func usageRows(text *table, usage []httpapi.Usage) {
	if !slices.ContainsFunc(usage, func(u httpapi.Usage) bool { return u.Tenant != "" }) {
		return
	}
	text.row("TENANT", "CPU HOURS", "GPU HOURS")
	for _, u := range usage {
		text.row(cmp.Or(u.Tenant, "(none)"), fmt.Sprintf("%.2f", u.CPUHours), fmt.Sprintf("%.2f", u.GPUHours))
	}
	text.row()
}

// gpuRows adds a table of the nodes' GPUs, if they have found any.
func gpuRows(text *table, nodes ...httpapi.NodeStatus) {
	if !slices.ContainsFunc(nodes, func(n httpapi.NodeStatus) bool { return len(n.GPUs) > 0 }) {
		return
	}
	text.row("NODE", "GPU", "UUID", "NAME", "RESERVED", "MEMORY", "BUSY", "NOTE")
	for _, n := range nodes {
		for i, g := range n.GPUs {
			var notes, links []string
			for place, other := range n.GPUs {
				if slices.Contains(g.NVLinks, other.UUID) {
					links = append(links, fmt.Sprint(place))
				}
			}
			for _, note := range [][2]string{
				{"taken out: ", g.Fault}, {"a slice of ", g.Card}, {"NVLink to ", strings.Join(links, ",")},
			} {
				if note[1] != "" {
					notes = append(notes, note[0]+note[1])
				}
			}
			text.row(n.Name, fmt.Sprint(i), g.UUID, g.Name, fmt.Sprint(g.Reserved),
				resource.Size(float64(g.MemoryUsed))+"/"+resource.Size(float64(g.Memory)),
				fmt.Sprintf("%.0f%%", 100*g.Utilization), strings.Join(notes, "; "))
		}
	}
	text.row()
}

func jobCells(j httpapi.JobStatus) []string {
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
	return []string{
		j.ID, j.Status, workers, step, formatDuration(max(0, cmp.Or(j.Ended, time.Now()).Sub(j.Submitted))), note,
	}
}

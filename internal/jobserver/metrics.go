package jobserver

import (
	"fmt"
	"io"
	"strings"
)

// metrics has the GPUs of the live nodes, in Prometheus's text format.
func (s *server) metrics(c call) error {
	var text strings.Builder
	nodes, escape := DescribeCluster(s.Address, c.Status()).Nodes, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, m := range []struct {
		name, help string
		value      func(GPUStatus) float64
	}{
		{"healthy", "1, or 0 if it has been taken out.", func(g GPUStatus) float64 { return map[bool]float64{true: 1}[g.Fault == ""] }},
		{"memory_bytes", "Its memory.", func(g GPUStatus) float64 { return float64(g.Memory) }},
		{"memory_used_bytes", "What all processes use of that.", func(g GPUStatus) float64 { return float64(g.MemoryUsed) }},
		{"utilization_ratio", "The share of the time in which it ran a kernel.", func(g GPUStatus) float64 { return g.Utilization }},
		{"reserved_ratio", "The share of it that workers hold.", func(g GPUStatus) float64 { return g.Reserved }},
	} {
		fmt.Fprintf(&text, "# HELP gyre_gpu_%s %s\n# TYPE gyre_gpu_%[1]s gauge\n", m.name, m.help)
		for _, n := range nodes {
			for _, g := range n.GPUs {
				fmt.Fprintf(&text, "gyre_gpu_%s{node=\"%s\",uuid=\"%s\",name=\"%s\"} %g\n", m.name, escape(n.Name), escape(g.UUID), escape(g.Name), m.value(g))
			}
		}
	}
	c.w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := io.WriteString(c.w, text.String())
	return err
}

package httpapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/cluster/resource"
)

// text returns the status for people. It has the headings of `ray status`, which scripts look for.
func (s rayStatus) text() string {
	var b strings.Builder
	title := "======== Autoscaler status: " + s.time.Format(time.DateTime) + " ========"
	rule := strings.Repeat("-", len(title))
	list := func(heading string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"(none)"}
		}
		fmt.Fprintf(&b, "%s:\n %s\n", heading, strings.Join(lines, "\n "))
	}
	names := func(nodes []rayNode) (lines []string) {
		for _, n := range nodes {
			lines = append(lines, "1 "+n.Name)
		}
		return lines
	}
	var failures, amounts, demands []string
	for _, n := range s.failed {
		failures = append(failures, fmt.Sprintf("%s (ip: %s): %s", n.Name, n.Host, n.Reason))
	}
	for _, name := range slices.Sorted(maps.Keys(s.usage)) {
		if used, total := s.usage[name][0], s.usage[name][1]; name == resource.Memory {
			amounts = append(amounts, resource.Size(float64(used))+"/"+resource.Size(float64(total))+" "+name)
		} else {
			amounts = append(amounts, used.String()+"/"+total.String()+" "+name)
		}
	}
	for _, d := range s.demands {
		demands = append(demands, fmt.Sprintf("{%v} * %d (%s): %d pending", d.each, d.workers, d.strategy, d.jobs))
	}
	fmt.Fprintf(&b, "%s\nNode status\n%s\n", title, rule)
	list("Active", names(s.active))
	list("Idle", names(s.idle))
	list("Recent failures", failures)
	fmt.Fprintf(&b, "\nResources\n%s\n", rule)
	list("Total Usage", amounts)
	list("Pending Demands", demands)
	return b.String()
}

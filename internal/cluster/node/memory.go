package node

import (
	"context"
	"fmt"
	"time"

	"github.com/gyre/gyre/internal/base/retry"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/sys/proctree"
	"github.com/gyre/gyre/internal/sys/sysmem"
)

const memoryInterval = 250 * time.Millisecond

// watchMemory returns a channel that says so once a worker and its processes use more memory than it asked for. A
// supervisor's own does not count.
func (p process) watchMemory(ctx context.Context, pid int) <-chan string {
	if p.memory == 0 {
		return nil
	}
	excess := make(chan string, 1)
	go func() {
		for retry.Sleep(ctx, memoryInterval) {
			pids := proctree.Below(pid)
			if !p.boot.GetSupervisor() {
				pids = append(pids, pid)
			}
			if used := sysmem.Exceeds(p.memory, pids); used > 0 {
				excess <- fmt.Sprintf("was killed for using %s of memory, more than the %s that it asked for",
					resource.Size(float64(used)), resource.Size(float64(p.memory)))
				return
			}
		}
	}()
	return excess
}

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

// watchMemory returns a channel that says so once the processes of a supervisor's command use more memory than it asked
// for. A function's request is its model's budget, which leaves out the runtime and the data.
func (p process) watchMemory(ctx context.Context, pid int) <-chan string {
	if p.memory == 0 || !p.boot.GetSupervisor() {
		return nil
	}
	excess := make(chan string, 1)
	go func() {
		for retry.Sleep(ctx, memoryInterval) {
			if used := sysmem.Exceeds(p.memory, proctree.Below(pid)); used > 0 {
				excess <- fmt.Sprintf("was killed for using %s of memory, more than the %s that it asked for",
					resource.Size(float64(used)), resource.Size(float64(p.memory)))
				return
			}
		}
	}()
	return excess
}

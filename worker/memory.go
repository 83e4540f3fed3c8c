package worker

import (
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/sys/sysmem"
)

// Memory returns the bytes that this worker has: the "memory" of the job's resources, or else an equal share of its
// machine's among the job's workers there. It is 0 if the system does not tell.
func (w *Worker) Memory() int64 {
	if asked := w.begin.GetJob().GetResources()[resource.Memory]; asked > 0 {
		return int64(asked)
	} else if sysmem.Free(-1) < 0 {
		return 0
	}
	return sysmem.Total() / int64(w.LocalWorldSize())
}

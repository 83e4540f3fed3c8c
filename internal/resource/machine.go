package resource

import (
	"runtime"

	"github.com/gyre/gyre/internal/sysmem"
)

// Machine is what this process may use, within its control group's limits.
func Machine() Set {
	return Set{CPU: float64(runtime.GOMAXPROCS(0)), Memory: float64(sysmem.Total())}
}

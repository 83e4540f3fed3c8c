package sysmem

import (
	"os"
	"runtime/debug"
)

// CollectEagerly keeps a process's garbage to a tenth of its heap, unless GOGC is set. That is cheap for a worker, since
// nearly none of its memory holds pointers.
func CollectEagerly() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(10)
	}
}

package worker

import (
	"os"
	"syscall"
)

// childAttributes put a worker in its own process group, out of the way of the terminal's signals,
// which are the host's to handle. The death signal ends even one that is too frozen to read its pipe.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// nameProcess replaces "exe", after /proc/self/exe, in ps and top.
func nameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

//go:build !linux

package worker

import (
	"os"
	"syscall"
)

func selfPath() (string, error) { return os.Executable() }

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func nameProcess(string) {}

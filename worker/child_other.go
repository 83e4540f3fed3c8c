//go:build !linux

package worker

import "syscall"

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func nameProcess(string) {}
